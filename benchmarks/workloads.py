"""Generated stacks. Each takes its number of objects and an edition; a new edition changes one."""

import json


def _names(count):
    """`range` stops at 1,024, so the list is built from two."""
    rows = max(count // 50, 1)
    return (
        f'flatten([for a in range({rows}) : [for b in range({count // rows}) : "n${{a}}-${{b}}"]])'
    )


def instances(size, edition):
    """`for_each` over `null_resource` and `local_file`, one referring to the other."""
    return {
        "main.tf": f"""
locals {{
  names    = toset({_names(size // 2)})
  editions = {{ n0-0 = {edition} }}
}}

resource "null_resource" "node" {{
  for_each = local.names
  triggers = {{ name = each.key }}
}}

resource "local_file" "note" {{
  for_each = local.names
  filename = "out/${{each.key}}.txt"
  content  = join(" ", [
    null_resource.node[each.key].triggers.name, lookup(local.editions, each.key, 0)
  ])
}}
"""
    }


def blocks(size, edition):
    """Separate `terraform_data` blocks, twenty to a file, in chains of five."""
    files = {}
    for number in range(size):
        parent = f"terraform_data.r{number - 1}.output.name" if number % 5 else '"none"'
        files.setdefault(f"part{number // 20:04}.tf", []).append(f"""
resource "terraform_data" "r{number}" {{
  input = {{
    name    = "object-{number}"
    parent  = {parent}
    edition = {edition if number == 4 else 0}
  }}
}}
""")
    return {name: "".join(texts) for name, texts in files.items()}


SERVICE = """
variable "name" { type = string }
variable "position" { type = number }
variable "settings" {
  type = object({
    edition = number
    ports   = optional(list(number), [80, 443, 8080])
    labels  = optional(map(string), {})
  })
}

locals {
  slug    = lower(replace(var.name, "/[^a-z0-9]+/", "_"))
  network = cidrsubnet("10.0.0.0/8", 16, var.position)
  hosts = {
    for i, port in var.settings.ports : "${local.slug}-${port}" => cidrhost(local.network, i + 10)
  }
  labels = merge(
    { managed = "true", tier = var.position % 2 == 0 ? "web" : "worker" }, var.settings.labels
  )
  summary = join(",", [for k in sort(keys(local.labels)) : format("%s=%s", k, local.labels[k])])
  digest  = substr(sha256(jsonencode([local.hosts, local.summary])), 0, 12)
}

resource "terraform_data" "service" {
  input = {
    hosts   = local.hosts
    labels  = local.summary
    digest  = local.digest
    edition = var.settings.edition
  }
}

output "digest" { value = local.digest }
"""


def modules(size, edition):
    """Instances of a module that is mostly expressions."""
    return {
        "service/main.tf": SERVICE,
        "main.tf": f"""
module "service" {{
  source   = "./service"
  for_each = {{ for position, name in {_names(size)} : name => position }}
  name     = each.key
  position = each.value
  settings = {{
    edition = each.value == 0 ? {edition} : 0
    labels  = {{ owner = "team-${{each.value % 7}}" }}
  }}
}}

output "digests" {{ value = sha1(join("", [for service in module.service : service.digest])) }}
""",
    }


def commands(size, edition):
    """`null_resource` with a `local-exec`."""
    return {
        "main.tf": f"""
resource "null_resource" "job" {{
  count    = {size}
  triggers = {{ edition = count.index == 0 ? {edition} : 0 }}

  provisioner "local-exec" {{
    command = "echo ${{count.index}} ${{self.triggers.edition}} >> ran.log"
  }}
}}
"""
    }


WORKLOADS = {"a": instances, "b": blocks, "c": modules, "d": commands}


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def result(state_file, folder):
    """All that an apply left, but for the ids that providers draw at random."""
    state = json.loads(state_file.read_bytes())
    objects = {
        (each.get("module"), each["type"], each["name"], instance.get("index_key")): {
            name: value for name, value in instance["attributes"].items() if name != "id"
        }
        for each in state["resources"]
        for instance in each["instances"]
    }
    written = [*folder.glob("out/*"), *folder.glob("ran.log")]
    files = {path.name: sorted(path.read_text().splitlines()) for path in written}
    return objects, state["outputs"], files
