# Two nginx servers in a network of their own. One installs nginx itself at first boot, and the
# other has it installed over SSH. Everything here is built in, so nothing is downloaded.
#
#   ssh-keygen -t ed25519 -N '' -f ~/.ssh/nginx
#   reconciler apply -var key_file=~/.ssh/nginx -var ssh_from=203.0.113.7/32

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "region" {
  type    = string
  default = "us-east-1"
}

variable "key_file" {
  description = "A private SSH key, with its public half beside it as KEY_FILE.pub."
  type        = string
}

variable "ssh_from" {
  description = "The addresses from which this is applied, as a CIDR block."
  type        = string
}

variable "image" {
  description = "By default, Canonical's Ubuntu 24.04."
  type        = object({ owner = string, name = string })
  default = {
    owner = "099720109477"
    name  = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*"
  }
}

provider "aws" {
  region = var.region
  default_tags {
    tags = { Project = "nginx-example" }
  }
}

data "aws_ami" "ubuntu" {
  most_recent = true
  owners      = [var.image.owner]
  filter {
    name   = "name"
    values = [var.image.name]
  }
}

resource "aws_key_pair" "admin" {
  key_name_prefix = "nginx-"
  public_key      = file(pathexpand("${var.key_file}.pub"))
}

# If the script fails, nothing here does: look in /var/log/cloud-init-output.log on the server.
resource "aws_instance" "with_user_data" {
  ami                    = data.aws_ami.ubuntu.id
  instance_type          = "t3.micro"
  subnet_id              = aws_route_table_association.public.subnet_id
  vpc_security_group_ids = [aws_security_group.web.id]
  tags                   = { Name = "nginx-user-data" }

  # It runs at first boot only, so a new script needs a new server.
  user_data_replace_on_change = true
  user_data                   = <<-SCRIPT
    #!/bin/sh
    set -e
    apt-get update
    apt-get install -y nginx
  SCRIPT

  metadata_options {
    http_tokens = "required"
  }

  lifecycle {
    # Other tools may tag the server. Without `ami`, each new image would ask to replace it.
    ignore_changes = [tags, ami]
    precondition {
      condition     = data.aws_ami.ubuntu.architecture == "x86_64"
      error_message = "A t3 instance needs an x86_64 image."
    }
  }
}

# If a command fails, the apply fails and the server is tainted.
resource "aws_instance" "with_remote_exec" {
  ami                    = data.aws_ami.ubuntu.id
  instance_type          = "t3.micro"
  key_name               = aws_key_pair.admin.key_name
  subnet_id              = aws_route_table_association.public.subnet_id
  vpc_security_group_ids = [aws_security_group.web.id]
  tags                   = { Name = "nginx-remote-exec" }

  metadata_options {
    http_tokens = "required"
  }

  connection {
    host        = self.public_ip
    user        = "ubuntu"
    private_key = file(pathexpand(var.key_file))
  }

  provisioner "remote-exec" {
    inline = [
      "set -e",
      "cloud-init status --wait || true",
      "sudo apt-get update",
      "sudo apt-get install -y nginx",
    ]
  }

  lifecycle {
    ignore_changes = [tags, ami]
    precondition {
      condition     = data.aws_ami.ubuntu.architecture == "x86_64"
      error_message = "A t3 instance needs an x86_64 image."
    }
  }
}

output "urls" {
  value = {
    user_data   = "http://${aws_instance.with_user_data.public_ip}"
    remote_exec = "http://${aws_instance.with_remote_exec.public_ip}"
  }
}
