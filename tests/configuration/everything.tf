terraform {
  required_version = ">= 1.5, < 2"
  required_providers {
    null  = "~> 3.0"
    cloud = { source = "Registry.Terraform.io/Acme/cloud", version = ">= 1" }
  }
  backend "local" { path = "${var.name}.tfstate" }
  provider_meta "cloud" { team = "core" }
}

provider "cloud" {
  alias  = "west"
  region = "west"
}

variable "name" {
  type    = string
  default = 7
  validation {
    condition     = var.name != ""
    error_message = "Empty."
  }
}

locals {
  doubled = "${var.name}${var.name}"
}

resource "cloud_server" "web" {
  count      = 2
  provider   = cloud.west
  depends_on = [data.cloud_image.base, module.app[0].url, terraform_data.marker["a"]]
  size       = "small"
  _ {
    count = "escaped"
  }
  lifecycle {
    create_before_destroy = true
    ignore_changes        = [tags["owner"], disk[0].size]
    replace_triggered_by  = [terraform_data.marker[count.index].output]
    postcondition {
      condition     = self.size != ""
      error_message = "No size."
    }
  }
  connection {
    host = self.address
  }
  provisioner "local-exec" {
    when       = destroy
    on_failure = continue
    command    = "echo ${count.index} ${path.module}"
  }
}

data "cloud_image" "base" {
  lifecycle {
    enabled = var.name != ""
  }
}

module "app" {
  source    = "./app"
  providers = { null = null }
}

output "id" {
  value     = cloud_server.web[0].id
  sensitive = true
}

check "up" {
  data "http" "home" {
    url = "http://localhost"
  }
  assert {
    condition     = data.http.home.status_code == 200
    error_message = "Down."
  }
}

moved {
  from = module.old["a"].cloud_server.web
  to   = cloud_server.web[1]
}

removed {
  from = cloud_server.gone
  lifecycle {
    destroy = true
  }
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${self.id}"
  }
}

import {
  for_each = { 0 = "a" }
  to       = cloud_server.web[each.key]
  id       = each.value
}
