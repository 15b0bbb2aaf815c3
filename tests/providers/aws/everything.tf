# Every built-in type. `edition` changes what updates in place, `generation` what replaces.

variable "edition" { default = 0 }
variable "generation" { default = 0 }
variable "public_keys" { type = list(string) }

provider "aws" {
  allowed_account_ids = ["123456789012"]
  default_tags {
    tags = { team = "team-${var.edition}" }
  }
  ignore_tags {
    key_prefixes = ["scanner:"]
  }
}

locals {
  later = var.edition > 0
  net   = "10.${var.generation}"
  tags  = local.later ? { Name = "second", added = "" } : { Name = "first", dropped = "yes" }
}

data "aws_caller_identity" "me" {}

data "aws_availability_zones" "some" {
  state         = "available"
  exclude_names = ["us-east-1a"]
}

data "aws_ami" "base" {
  most_recent = true
  owners      = ["self"]
  name_regex  = "^base-\\d+$"
}

data "aws_vpc" "default" {
  default = true
}

data "aws_subnets" "default" {
  filter {
    name   = "vpc-id"
    values = [data.aws_vpc.default.id]
  }
}

resource "aws_vpc" "main" {
  cidr_block           = "${local.net}.0.0/16"
  enable_dns_hostnames = local.later
  tags                 = local.tags
}

resource "aws_subnet" "main" {
  vpc_id                  = aws_vpc.main.id
  cidr_block              = "${local.net}.1.0/24"
  availability_zone       = data.aws_availability_zones.some.names[0]
  map_public_ip_on_launch = !local.later
  tags                    = local.tags
}

resource "terraform_data" "generation" {
  input = var.generation
}

resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
  tags   = local.tags
  lifecycle {
    replace_triggered_by = [terraform_data.generation]
  }
}

resource "aws_route_table" "main" {
  vpc_id = aws_vpc.main.id
  route {
    cidr_block = local.later ? "198.51.100.0/24" : "0.0.0.0/0"
    gateway_id = aws_internet_gateway.main.id
  }
  route {
    ipv6_cidr_block = "::/0"
    gateway_id      = aws_internet_gateway.main.id
  }
}

resource "aws_route_table" "spare" {
  vpc_id = aws_vpc.main.id
}

resource "aws_route_table_association" "main" {
  subnet_id      = aws_subnet.main.id
  route_table_id = local.later ? aws_route_table.spare.id : aws_route_table.main.id
}

resource "aws_key_pair" "main" {
  key_name_prefix = "deploy-"
  public_key      = "${var.public_keys[var.generation]}\n"
  tags            = local.tags
}

resource "aws_security_group" "closed" {
  vpc_id = aws_vpc.main.id
}

resource "aws_security_group" "web" {
  name   = "web"
  vpc_id = aws_vpc.main.id
  dynamic "ingress" {
    for_each = local.later ? [443, 8443] : [80, 443]
    content {
      description = "edition ${var.edition}"
      protocol    = "6"
      from_port   = ingress.value
      to_port     = ingress.value
      cidr_blocks = ["192.0.2.0/24", "10.0.0.0/8"]
    }
  }
  ingress {
    protocol  = "tcp"
    from_port = 22
    to_port   = 22
    self      = true
  }
  ingress {
    protocol        = "tcp"
    from_port       = 22
    to_port         = 22
    security_groups = [aws_security_group.closed.id]
  }
  egress {
    protocol         = "all"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }
}

resource "aws_instance" "web" {
  ami                         = data.aws_ami.base.id
  instance_type               = local.later ? "t3.small" : "t3.micro"
  key_name                    = aws_key_pair.main.key_name
  subnet_id                   = aws_subnet.main.id
  private_ip                  = "${local.net}.1.10"
  associate_public_ip_address = true
  vpc_security_group_ids      = [local.later ? aws_security_group.closed.id : aws_security_group.web.id]
  iam_instance_profile        = "profile-${var.edition}"
  source_dest_check           = local.later
  disable_api_termination     = false
  user_data                   = "#!/bin/sh\necho édition ${var.edition}\n"
  tags                        = local.tags
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1 + var.edition
  }
  root_block_device {
    volume_size           = 10 + var.edition
    volume_type           = "gp2"
    encrypted             = true
    delete_on_termination = !local.later
    tags                  = local.tags
  }
  timeouts {
    delete = "1m"
  }
}

resource "aws_instance" "plain" {
  ami                         = data.aws_ami.base.id
  instance_type               = "m5.large"
  user_data_base64            = ["H4sIAA==", "H4sIAQ=="][var.generation]
  user_data_replace_on_change = true
  volume_tags                 = local.tags
}
