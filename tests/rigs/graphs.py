"""A seeded generator of small configurations, and of edits to them."""

import json
import random
from dataclasses import dataclass, field

KINDS = ("terraform_data", "terraform_data", "terraform_data", "null_resource", "local_file")
REPEATS = (None, None, None, 0, 1, 2, 3, ("a",), ("a", "b"), ("b", "c"), True, False)


@dataclass
class Block:
    name: str
    kind: str
    rank: float
    """A block refers only to those of lower rank, which keeps the graph free of cycles."""
    repeat: object = None
    version: int = 0
    setting: int = 0
    uses: list = field(default_factory=list)
    flags: set = field(default_factory=set)
    former: str = ""

    @property
    def address(self):
        return f"{self.kind}.{self.name}"


FLAGS = {
    "create_before_destroy": 0.2,
    "ignore_changes": 0.1,
    "sensitive": 0.1,
    "creation_fails": 0.06,
    "teardown_fails": 0.04,
    "teardown": 0.3,
    "postcondition": 0.08,
    "read_back": 0.15,
    "output": 0.3,
}
WAYS = ("id", "id", "setting", "local", "depends_on", "trigger", "trigger_id")


class Graph:
    """A root module and a child module, with blocks that refer to one another."""

    def __init__(self, seed, kinds=KINDS):
        self.random = random.Random(seed)
        self.kinds = kinds
        self.made = 0
        self.modules = {"": [], "child": []}
        self.call = Block("child", "module", 0.5, self.random.choice(REPEATS))
        self.note = 0
        for _ in range(self.random.randint(2, 7)):
            self._add()

    def edit(self):
        for block in (*self.modules[""], *self.modules["child"]):
            block.former = ""
        edits = (self._add, self._delete, self._rename, self._flag, self._relink, self._repeat)
        edits += (self._bump, self._bump, self._adjust, self._change_call, self._change_note)
        for _ in range(self.random.randint(1, 4)):
            blocks = self.random.choice([each for each in self.modules.values() if each] or [[]])
            edit = self.random.choice(edits) if blocks else self._add
            edit(blocks, blocks and self.random.choice(blocks))

    def write(self, folder):
        (folder / "child").mkdir(parents=True, exist_ok=True)
        (folder / "note.txt").write_text(f"note {self.note}")
        below = [block for block in self.modules[""] if block.rank < self.call.rank]
        given = _ids(below[0]) if below else '"none"'
        call = f'module "child" {{\nsource = "./child"\ngiven = {given}\n'
        call += f'tag = "{_key(self.call)}"\n{_repetition(self.call, [])}}}\n'
        secret = 'variable "secret" {\ndefault = "hunter2"\nsensitive = true\n}\n'
        root = secret + 'locals {\ntag = "root"\nouter = jsonencode(module.child)\n}\n' + call
        child = secret + 'variable "given" {}\nvariable "tag" {}\n'
        child += 'locals {\ntag = "child${var.tag}"\nouter = var.given\n}\n'
        (folder / "main.tf").write_text(root + self._blocks(""))
        (folder / "child/main.tf").write_text(child + self._blocks("child"))

    def _blocks(self, module):
        return "".join(self._block(module, block) for block in self.modules[module])

    def _block(self, module, block):
        lower = [other for other in self.modules[module] if other.rank < block.rank]
        replacing, settings, waits, triggers, extra = [block.version], [block.setting], [], [], ""
        for position, (choice, way) in enumerate(block.uses):
            if choice < 0.2 and (module or block.rank > self.call.rank):
                (replacing if way == "id" else settings).append("local.outer")
            elif lower:
                other = lower[int(choice * len(lower))]
                if way == "local":
                    extra += f"locals {{\n{block.name}_{position} = {_ids(other)}\n}}\n"
                    replacing.append(f"local.{block.name}_{position}")
                elif way in ("id", "setting"):
                    (replacing if way == "id" else settings).append(_ids(other))
                elif way == "depends_on":
                    waits.append(other.address)
                elif other.repeat is None:
                    triggers.append(other.address + (".id" if way == "trigger_id" else ""))
        settings += ["var.secret"] if "sensitive" in block.flags else []
        settings += ['file("note.txt")'] if block.setting % 3 == 2 else []
        replace, setting = (
            f"jsonencode([{', '.join(map(str, x))}])" for x in (replacing, settings)
        )
        label = f"${{local.tag}}-{block.name}-{_key(block)}"
        arguments, ignored = {
            "terraform_data": (f"triggers_replace = {replace}\ninput = {setting}", "input"),
            "null_resource": (f"triggers = {{r = {replace}, s = {setting}}}", 'triggers["s"]'),
            "local_file": (
                f'filename = "out/{label}-{block.version}"\n'
                f'content = "${{{replace}}}${{{setting}}}"',
                "content",
            ),
        }[block.kind]
        lifecycle = [f"replace_triggered_by = [{', '.join(triggers)}]"] if triggers else []
        lifecycle += [text for flag, text in _lifecycle(ignored).items() if flag in block.flags]
        text = f'resource "{block.kind}" "{block.name}" {{\n{arguments}\n'
        text += f"depends_on = [{', '.join(waits)}]\n{_repetition(block, lifecycle)}"
        return text + _provisioners(block) + "}\n" + extra + _companions(block)

    def _add(self, *_):
        self.made += 1
        block = Block(f"r{self.made}", self.random.choice(self.kinds), self.random.random())
        block.repeat = self.random.choice(REPEATS)
        block.flags = {flag for flag, chance in FLAGS.items() if self.random.random() < chance}
        self._relink(None, block)
        self.modules[self.random.choice(("", "", "child"))].append(block)

    def _relink(self, _, block):
        count = self.random.choice((0, 1, 1, 2, 3))
        block.uses = [(self.random.random(), self.random.choice(WAYS)) for _ in range(count)]

    def _delete(self, blocks, block):
        blocks.remove(block)

    def _rename(self, _, block):
        self.made += 1
        if self.random.random() < 0.8:
            block.former = block.former or block.address
        block.name = f"r{self.made}"

    def _flag(self, _, block):
        block.flags ^= {self.random.choice(list(FLAGS))}
        block.flags -= {self.random.choice(("creation_fails", "teardown_fails"))}

    def _repeat(self, _, block):
        block.repeat = self.random.choice(REPEATS)

    def _bump(self, _, block):
        block.version += 1

    def _adjust(self, _, block):
        block.setting += 1

    def _change_call(self, *_):
        self.call.repeat = self.random.choice(REPEATS)

    def _change_note(self, *_):
        self.note += 1


def _lifecycle(ignored):
    return {
        "create_before_destroy": "create_before_destroy = true",
        "ignore_changes": f"ignore_changes = [{ignored}]",
        "postcondition": 'postcondition {\ncondition = self.id != ""\nerror_message = "No id."\n}',
    }


def _repetition(block, lifecycle):
    repeat, text = block.repeat, ""
    if isinstance(repeat, bool):
        lifecycle = [*lifecycle, f"enabled = {json.dumps(repeat)}"]
    elif isinstance(repeat, int):
        text = f"count = {repeat}\n"
    elif repeat:
        text = f"for_each = toset({json.dumps(repeat)})\n"
    return text + ("lifecycle {\n" + "\n".join(lifecycle) + "\n}\n" if lifecycle else "")


def _key(block):
    if isinstance(block.repeat, tuple):
        return "${each.key}"
    return "${count.index}" if type(block.repeat) is int else ""


def _ids(block):
    if isinstance(block.repeat, tuple):
        return f"[for each in {block.address} : each.id]"
    return f"{block.address}.id" if block.repeat is None else f"{block.address}[*].id"


def _provisioners(block):
    commands = {
        "creation_fails": ("create", "false"),
        "teardown": ("destroy", f"echo {block.name} ${{self.id}} >> trace.log"),
        "teardown_fails": ("destroy", "false"),
    }
    return "".join(
        f'provisioner "local-exec" {{\nwhen = {when}\ncommand = "{command}"\n}}\n'
        for flag, (when, command) in commands.items()
        if flag in block.flags
    )


def _companions(block):
    text = f"moved {{\nfrom = {block.former}\nto = {block.address}\n}}\n" if block.former else ""
    if "output" in block.flags:
        text += f'output "{block.name}" {{\nvalue = {_ids(block)}\n}}\n'
    if "read_back" in block.flags:
        text += f'data "local_file" "{block.name}" {{\nfilename = "note.txt"\n'
        text += f"depends_on = [{block.address}]\n}}\n"
    return text
