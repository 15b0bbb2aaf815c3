"""Damages one file of a working project at a time, and runs the commands on it.

    python -m tests.hardening.fuzz SEED ROUNDS [FOLDER TO KEEP]

Prints each distinct exception that is not a refusal, and exits with 1 if there was one. Commands
run in this process, a hundred times faster than each in its own. No replacement names a path
outside the project, a host or a program, so a damaged file can do no harm.
"""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from reconciler.cli.app import run_command_line
from tests.rigs.command import PROGRAM
from tests.rigs.git import write_files

MAIN = """
terraform {
  required_version = ">= 1.0"
  required_providers { null = { source = "hashicorp/null" } }
}
provider "null" { alias = "other" }
variable "names" {
  type    = map(object({ size = optional(number, 1), tags = set(string) }))
  default = { a = { tags = ["x"] } }
  validation {
    condition     = length(var.names) > 0
    error_message = "None"
  }
}
variable "secret" { sensitive = true }
locals { sizes = [for name, one in var.names : "${name}-${one.size}" if one.size > 0] }
resource "terraform_data" "a" {
  for_each         = var.names
  input            = { size = each.value.size, secret = var.secret }
  triggers_replace = local.sizes
  lifecycle {
    create_before_destroy = true
    ignore_changes        = [input["size"]]
    postcondition {
      condition     = self.id != ""
      error_message = "Empty"
    }
  }
}
resource "null_resource" "b" {
  count      = 2
  provider   = null.other
  triggers   = { a = terraform_data.a["a"].id }
  depends_on = [module.m]
  lifecycle { replace_triggered_by = [terraform_data.a["a"].output] }
  provisioner "local-exec" {
    when        = destroy
    on_failure  = continue
    command     = "true"
    environment = { A = self.triggers.a }
  }
}
data "null_data_source" "d" { inputs = { a = null_resource.b[0].id } }
module "m" {
  source   = "./m"
  for_each = toset(local.sizes)
  given    = each.key
}
moved {
  from = null_resource.old
  to   = null_resource.b
}
removed {
  from = null_resource.gone
  lifecycle { destroy = false }
}
import {
  to = terraform_data.imported
  id = "x"
}
resource "terraform_data" "imported" {}
check "c" {
  assert {
    condition     = data.null_data_source.d.outputs.a != ""
    error_message = "Empty"
  }
}
output "all" { value = [null_resource.b[*].id, module.m] }
"""
MODULE = {
    "variable": {"given": {"type": "string", "nullable": False}},
    "resource": {
        "null_resource": {
            "c": {
                "count": 1,
                "triggers": {"a": "${var.given}"},
                "lifecycle": {"ignore_changes": ["triggers"]},
                "provisioner": [{"local-exec": {"command": "true", "when": "destroy"}}],
            }
        }
    },
    "output": {"id": {"value": "${null_resource.c[0].id}", "depends_on": ["null_resource.c"]}},
}
POLICY = {
    "max_destroy": 1,
    "rules": [{"resources": ["null_resource.*"], "actions": ["create"], "then": "hold"}],
    "windows": [{"kind": "deny", "cron": "0 1 * * *", "duration": "1h", "time_zone": "UTC"}],
}
STACK = {"name": "a", "source": "s", "path": ".", "variables": {"secret": "x"}, "policy": POLICY}
STACK |= {"var_files": ["terraform.tfvars"], "env": {"A": "x"}, "drift": {"interval": "1m"}}
STACK |= {"depends_on": [], "workspace": "default", "providers": {"null": "builtin"}}
FILES = {
    "main.tf": MAIN,
    "m/main.tf.json": json.dumps(MODULE),
    "terraform.tfvars": 'secret = "hidden"\nnames = { a = { size = 2, tags = [] } }\n',
    "settings.yaml": yaml.safe_dump({"sources": {"s": {"directory": "."}}, "stacks": [STACK]}),
}
KILLS = """resource "null_resource" "kills" {
  provisioner "local-exec" { command = "kill -9 $PPID" }
}"""
APPLY, DESTROY = ["apply", "-auto-approve"], ["destroy", "-auto-approve"]
BY_SETTINGS = ["plan", "--config", "settings.yaml", "--stack", "a"]
USUAL = [["validate"], ["plan", "-out=new"], ["show", "-json", "new"], ["show"], ["show", "-json"]]
USUAL += [["output"], ["state", "list"], ["graph"], APPLY, DESTROY]
COMMANDS = {
    "saved": [["show", "saved"], ["show", "-json", "saved"], ["apply", "saved"]],
    "settings.yaml": [BY_SETTINGS],
    "main.tf": [BY_SETTINGS, *USUAL],
}
DATA = [
    None,
    True,
    0,
    -1,
    1.5,
    2**63,
    10**30,
    "",
    "x",
    "é\0",
    "\ud800",
    "${",
    "[",
    "a.b",
    "module.x",
]
DATA += [[], {}, [None], [[]], ["x", "x"], {"x": None}, {"type": "x", "value": 1}, "x" * 300]
WORDS = 'null true 0 -1 1.5 1e99 "" "x" [] {} [null] [[]] self each count var local module data all'
WORDS += " path.module var.secret uuid() [uuid()] toset([]) sensitive([]) module.m null_resource.b"
TOKEN = re.compile(r'"[^"\n]*"|\w+|\S')


def damaged_data(data, chance):
    places, due = [], [data]
    while due:
        holder = due.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            due += [holder[key]] if isinstance(holder[key], dict | list) else []
    (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(chance.choice([*DATA, *[other[other_key]] * 6])))
    return data


def damaged_code(text, chance):
    lines = text.split("\n")
    at = chance.choice([n for n, line in enumerate(lines) if line and "command" not in line])
    way, word = chance.random(), chance.choice(WORDS.split())
    if way < 0.45 and "=" in lines[at] and lines[at].count("{") == lines[at].count("}"):
        closing = " }" if "{" in lines[at].partition("=")[0] else ""
        lines[at] = f"{lines[at].partition('=')[0]}= {word}{closing}"
    elif way < 0.8:
        old = chance.choice(list(TOKEN.finditer(lines[at])))
        new = chance.choice([word, chance.choice(re.findall(r"\w+", text))])
        lines[at] = lines[at][: old.start()] + new + lines[at][old.end() :]
    else:
        lines[at] = chance.choice(["", f"{lines[at]}\n{chance.choice(lines)}"])
    return "\n".join(lines)


def damaged(path, chance):
    content = path.read_bytes()
    if path.suffix in (".tf", ".tfvars"):
        return damaged_code(content.decode(), chance).encode()
    if path.suffix == ".yaml":
        return json.dumps(damaged_data(yaml.safe_load(content), chance)).encode()
    if content.startswith(b"{") and content.count(b"\n{") == 0 and chance.random() < 0.9:
        return json.dumps(damaged_data(json.loads(content), chance)).encode()
    at = chance.randrange(len(content))
    return content[:at] + chance.choice([b"", chance.randbytes(1) + content[at + 1 :]])


def run(arguments):
    sys.argv = ["reconciler", *arguments]
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        return run_command_line()


def prepare(root):
    """One project at rest with a saved plan, and one whose apply was killed."""
    write_files(root / "work", FILES)
    os.chdir(root / "work")
    assert run(APPLY) == run(BY_SETTINGS) == 0
    write_files(".", {"terraform.tfvars": FILES["terraform.tfvars"].replace("2", "3")})
    assert run(["plan", "-out=saved"]) == 0
    shutil.copytree(".", root / "rest")
    write_files(".", {"kills.tf": KILLS})
    assert subprocess.run([PROGRAM, *APPLY], capture_output=True).returncode == -signal.SIGKILL
    os.unlink("kills.tf")
    shutil.copytree(".", root / "killed")


def fuzz(root, chance, rounds):
    prepare(root)
    faults = set()
    for _ in range(rounds):
        os.chdir(root)
        shutil.rmtree("work")
        shutil.copytree(chance.choice(["rest", "killed"]), "work")
        os.chdir("work")
        files = sorted(path for path in Path().rglob("*") if path.is_file() and path.stat().st_size)
        path = chance.choice([*files, *map(Path, ["main.tf", "terraform.tfstate"] * 3)])
        path.write_bytes(content := damaged(path, chance))
        if path.suffix not in (".tf", ".tfvars", ".yaml") and chance.random() < 0.3:
            write_files(".", {"main.tf": 'variable "secret" {}'})
        for command in COMMANDS.get(path.name, USUAL):
            try:
                run(command)
            except Exception as fault:
                place = traceback.extract_tb(fault.__traceback__)[-1][:2]
                if place not in faults:
                    faults.add(place)
                    shutil.copytree(".", kept := root / f"fault-{len(faults)}")
                    (kept / path).write_bytes(content)
                    told = "".join(traceback.format_exception(fault, limit=-5))
                    print(f"{kept.name}: {command} after damage to {path}\n{told}", flush=True)
    return faults


def main(seed, rounds, keep=None):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(keep or temporary)
        only_mirror = f'provider_installation {{\nfilesystem_mirror {{ path = "{root}/none" }}\n}}'
        write_files(root, {"clirc": only_mirror})
        os.environ["TF_CLI_CONFIG_FILE"] = str(root / "clirc")
        os.environ["RECONCILER_CACHE_DIR"] = str(root / "cache")
        os.environ["RECONCILER_DATA_DIR"] = str(root / "data")
        faults = fuzz(root, random.Random(int(seed)), int(rounds))
        os.chdir("/")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
