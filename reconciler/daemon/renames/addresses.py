"""A stack's addresses, cut down to the blocks of its root module: `aws_vpc.main`, `module.db`.

At that level a state can be compared with a configuration that has never been planned. The old
name of a renamed stack cannot wait for the new name's plan, which may fail or be paused.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from reconciler.configuration.blocks.refactoring import read_moved
from reconciler.configuration.problems import Problems
from reconciler.daemon.stacks.layout import Location
from reconciler.daemon.views import Inventory
from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file

_BLOCKS = {"resource": 2, "module": 1, "moved": 0}


def stored_blocks(inventory: Inventory) -> frozenset[str]:
    steps = (resource.block.split(".") for resource in inventory.resources)
    return frozenset(".".join(names[:2]) for names in steps if names[0] != "data")


@lru_cache(maxsize=1024)
def declared_blocks(location: Location) -> frozenset[str] | None:
    """Includes what `moved` blocks take over. None if a file cannot be read."""
    found: set[str] = set()
    for name, content in location.source.configuration(location.revision, location.folder).items():
        if content is None or (blocks := _blocks_in(name, content)) is None:
            return None
        found |= blocks
    return frozenset(found)


def _blocks_in(name: str, content: bytes) -> set[str] | None:
    found = set()
    names: tuple[object, ...]
    with suppress(DiagnosticError, UnicodeDecodeError):
        body = parse_file(SourceFile(name, content.decode("utf-8-sig")))
        for block in body.split((), _BLOCKS)[0].blocks:
            if block.type == "moved":
                old = read_moved(block, Problems()).source
                names = ("module", old.module[0].name) if old.module else (old.resource or ())[1:]
            else:
                names = block.labels if block.type == "resource" else ("module", *block.labels)
            found.add(".".join(map(str, names)))
        return found
    return None
