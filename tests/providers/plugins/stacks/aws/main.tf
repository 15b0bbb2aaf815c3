provider "aws" {
  s3_use_path_style = true
}

variable "instance_type" { default = "t3.micro" }
variable "healthy" { default = 1 }
variable "ami" {}

# A group that is replaced with its launch configuration, the new one first.

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}

resource "aws_lb_target_group" "web" {
  name     = "web"
  port     = 80
  protocol = "HTTP"
  vpc_id   = aws_vpc.main.id
}

resource "aws_launch_configuration" "web" {
  name_prefix   = "web-"
  image_id      = var.ami
  instance_type = var.instance_type

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_autoscaling_group" "web" {
  name                      = aws_launch_configuration.web.name
  launch_configuration      = aws_launch_configuration.web.name
  vpc_zone_identifier       = [aws_subnet.main.id]
  target_group_arns         = [aws_lb_target_group.web.arn]
  min_size                  = 1
  max_size                  = 1
  min_elb_capacity          = var.healthy
  wait_for_capacity_timeout = "3s"
  force_delete              = true

  dynamic "tag" {
    for_each = { Name = "web", Group = aws_launch_configuration.web.name }
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }

  timeouts {
    delete = "2m"
  }

  lifecycle {
    create_before_destroy = true
  }
}

# A scaling target that is replaced with its service.

resource "aws_ecs_cluster" "main" {
  name = "main"
}

resource "aws_ecs_task_definition" "app" {
  family                = "app"
  container_definitions = jsonencode([{ name = "app", image = "app", memory = 64 }])
}

resource "aws_ecs_service" "app" {
  name            = "app"
  cluster         = aws_ecs_cluster.main.id
  task_definition = aws_ecs_task_definition.app.arn
}

resource "aws_appautoscaling_target" "app" {
  service_namespace  = "ecs"
  scalable_dimension = "ecs:service:DesiredCount"
  resource_id        = "service/${aws_ecs_cluster.main.name}/${aws_ecs_service.app.name}"
  min_capacity       = 0
  max_capacity       = 2

  lifecycle {
    replace_triggered_by = [aws_ecs_service.app.id]
  }
}

# A role from a policy document, and a bucket.

data "aws_iam_policy_document" "assume" {
  statement {
    actions = ["sts:AssumeRole"]
    principals {
      type        = "Service"
      identifiers = ["ec2.amazonaws.com", "ecs.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "app" {
  name               = "app"
  assume_role_policy = data.aws_iam_policy_document.assume.json
}

resource "aws_s3_bucket" "files" {
  bucket = "files"
}

output "group" {
  value = aws_autoscaling_group.web.name
}
