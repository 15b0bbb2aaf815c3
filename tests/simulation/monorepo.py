"""What the simulated people have in their repository, and the Terraform files that say it.

Every environment draws on the same few block names and may call one shared module, so addresses
recur from stack to stack. An object's `name` attribute, its label, says what it is for whatever its
address is: `prod/app.db/0`.
"""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise

from tests.simulation.git import Link
from tests.simulation.kernel import EPOCH

ENVIRONMENTS = ("dev", "prod", "stage")
MODULE = "app"
TYPES = {
    "tag": "terraform_data",
    "db": "cloud_database",
    "job": "terraform_data",
    "vm": "cloud_server",
    "hook": "terraform_data",
}
"""A block may refer only to those before it."""
DEADLINE = 350
"""The simulated second after which the expression `deadline` has its second value."""
_DEADLINE = f"{datetime.fromtimestamp(EPOCH + DEADLINE, UTC):%Y-%m-%dT%H:%M:%SZ}"
EXPRESSIONS = {
    "var": "var.setting",
    "file": 'file("${path.module}/../../shared/file.txt")',
    "link": "local.linked",
    "asset": "data.cloud_file.asset.value",
    "data": "data.cloud_lookup.data.value",
    "secret": "var.password",
    "upstream": "data.terraform_remote_state.dev.outputs.published",
    "clock": "timestamp()",
    "uuid": "uuid()",
    "stamped": '"${data.cloud_lookup.data.value}@${timestamp()}"',
    "plantime": "plantimestamp()",
    "deadline": f'timecmp(plantimestamp(), "{_DEADLINE}") > 0 ? "late" : "early"',
}
"""Besides these, a value is a literal, `id:BLOCK` or `size:BLOCK`."""
_ADDRESS = re.compile(r"(module\.app\.)?\w+\.([a-z]+)\d*(?:\[(\d+)\])?")


@dataclass(frozen=True)
class Block:
    name: str
    image: str = "a"
    """A new value replaces the object."""
    size: str = "a"
    """A new value updates it in place."""
    count: str = ""
    """Empty, a number, or `data`."""
    trigger: str = ""
    protect: bool = False
    teardown: bool = False
    setup: bool = False
    create_first: bool = False
    alias: int = 0
    """Renaming the block changes this suffix of its name."""
    moved_from: tuple = ()

    def address(self, alias=None):
        return f"{TYPES[self.name]}.{self.name}{(self.alias if alias is None else alias) or ''}"


@dataclass(frozen=True)
class Folder:
    name: str
    blocks: dict = field(default_factory=dict)
    calls_module: bool = False
    is_broken: bool = False
    published: str = "a"

    def ordered(self):
        """The blocks, without their references to blocks that are missing or come later."""
        seen = {}
        for block in filter(None, map(self.blocks.get, TYPES)):
            values = {"image": block.image, "size": block.size}
            lost = {k: "a" for k, v in values.items() if ":" in v and v.split(":")[1] not in seen}
            trigger = block.trigger if block.trigger in seen else ""
            seen[block.name] = replace(block, trigger=trigger, **lost)
        return seen


@dataclass(frozen=True)
class Tree:
    """The repository at one commit."""

    folders: dict = field(default_factory=lambda: {MODULE: Folder(MODULE)})
    """By environment, and the module's."""
    shared: dict = field(default_factory=lambda: dict.fromkeys(("file", "link", "asset"), "a"))
    readme: int = 0

    def with_folder(self, place, **changes):
        folder = replace(self.folders.get(place) or Folder(f"{place}0"), **changes)
        return replace(self, folders={**self.folders, place: folder})

    def without_folder(self, place):
        return replace(self, folders={p: each for p, each in self.folders.items() if p != place})

    def folders_of(self, stack):
        """The stack's folder and the module if it calls that, by the prefix of their labels."""
        environment = environment_of(stack)
        root = self.folders.get(environment)
        if root is None or root.name != stack:
            return {}
        called = {f"{environment}/{MODULE}.": self.folders[MODULE]} if root.calls_module else {}
        return {f"{environment}/": root, **called}

    def text_of(self, stack, states):
        """Some edits of a folder leave its file as it was, such as a reference to no block."""
        folders = self.folders_of(stack).values()
        return [_render(environment_of(folder.name), folder, states) for folder in folders]

    def stacks(self):
        return [folder.name for place, folder in self.folders.items() if place != MODULE]

    def files(self, states):
        """`states` is the folder that the stacks' backends name, if they have any."""
        files = {
            "README.md": f"Edition {self.readme}\n",
            "shared/file.txt": self.shared["file"],
            "shared/asset.txt": self.shared["asset"],
            "shared/common.tf": f'locals {{\n  linked = "{self.shared["link"]}"\n}}\n',
        }
        for place, folder in self.folders.items():
            path = (
                f"modules/{MODULE}"
                if place == MODULE
                else f"{place}/{folder.name.removeprefix(place)}"
            )
            files[f"{path}/main.tf"] = text = _render(place, folder, states)
            if EXPRESSIONS["link"] in text:
                files[f"{path}/common.tf"] = Link("../../shared/common.tf")
        return files


def environment_of(name):
    """Of a label, or of a stack. The folder `dev/0` has the stack `dev0`, until it is renamed."""
    return name.partition("/")[0].rstrip("0123456789")


def label_of(stack, address):
    """None for a data source and for a deposed object."""
    if not (parts := _ADDRESS.fullmatch(address)):
        return None
    return f"{environment_of(stack)}/{f'{MODULE}.' if parts[1] else ''}{parts[2]}/{parts[3] or 0}"


def _render(place, folder, states):
    blocks = folder.ordered()
    prefix = f"${{var.env}}/{MODULE}." if place == MODULE else f"{place}/"
    parts = [_resource(block, blocks, prefix) for block in blocks.values()]
    if folder.calls_module:
        arguments = f'env = "{place}"\n  setting = var.setting\n  password = var.password'
        parts.append(f'module "app" {{\n  source = "../../modules/app"\n  {arguments}\n}}')
    used = "".join(parts)
    declarations = {
        "cloud_lookup.data": 'data "cloud_lookup" "data" { key = "data" }',
        "cloud_lookup.count": 'data "cloud_lookup" "count" { key = "count" }',
        "cloud_file": 'data "cloud_file" "asset" { path = "../../shared/asset.txt" }',
        "terraform_remote_state": (
            'data "terraform_remote_state" "dev" {\n  backend = "local"\n'
            f'  config = {{ path = "{states}/dev.tfstate" }}\n}}'
        ),
    }
    parts += [text for name, text in declarations.items() if name in used]
    parts += ['variable "setting" {}', 'variable "password" { sensitive = true }']
    if place == MODULE:
        parts.append('variable "env" {}')
    elif states:
        backend = f'backend "local" {{ path = "{states}/{place}.tfstate" }}'
        parts.append(f"terraform {{\n  {backend}\n}}")
        parts += [f'output "published" {{ value = "{folder.published}" }}'] * (place == "dev")
    return "\n".join([*parts, "resource {" if folder.is_broken else ""])


def _resource(block, blocks, prefix):
    label = f'"{prefix}{block.name}/{"${count.index}" if block.count else 0}"'
    image, size = _expression(block.image, blocks), _expression(block.size, blocks)
    lines = [f"name = {label}", f"image = {image}", f"size = {size}"]
    if TYPES[block.name] == "terraform_data":
        lines = [f"input = {{ name = {label}, size = {size} }}", f"triggers_replace = {image}"]
    if block.count:
        number = "tonumber(data.cloud_lookup.count.value)" if block.count == "data" else block.count
        lines.append(f"count = {number}")
    lifecycle = ["prevent_destroy = true"] * block.protect
    lifecycle += ["create_before_destroy = true"] * block.create_first
    if block.trigger:
        lifecycle.append(f"replace_triggered_by = [{blocks[block.trigger].address()}]")
    lines += ["lifecycle {", *lifecycle, "}"] * bool(lifecycle)
    lines += ['provisioner "local-exec" { command = "setup ${self.id}" }'] * block.setup
    if block.teardown:
        lines += ['provisioner "local-exec" {', "when = destroy"]
        lines += ['command = "teardown ${self.id}"', "}"]
    kind, name = block.address().split(".")
    text = "\n  ".join([f'resource "{kind}" "{name}" {{', *lines]) + "\n}"
    chain = [*block.moved_from, block.alias]
    for old, new in pairwise(chain):
        text += f"\nmoved {{\n  from = {block.address(old)}\n  to = {block.address(new)}\n}}"
    return text


def _expression(value, blocks):
    if ":" not in value:
        return EXPRESSIONS.get(value, f'"{value}"')
    attribute, name = value.split(":")
    if attribute == "size" and TYPES[name] == "terraform_data":
        attribute = "input.size"
    if blocks[name].count:
        return f'join(",", {blocks[name].address()}[*].{attribute})'
    return f"{blocks[name].address()}.{attribute}"
