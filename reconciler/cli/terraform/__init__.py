"""The commands that Terraform has too."""
