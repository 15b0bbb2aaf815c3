"""The built-in `hashicorp/aws`: EC2 servers and their network, as provider 6 has them."""
