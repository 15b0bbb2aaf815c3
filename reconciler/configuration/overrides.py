"""Override files. Their blocks are laid over the originals before either is read."""

from __future__ import annotations

from collections.abc import Iterator

from reconciler.configuration.blocks.bodies import OverriddenBlock
from reconciler.configuration.problems import Problems
from reconciler.language.body import Block
from reconciler.language.diagnostics import Range
from reconciler.language.static import as_list

OVERRIDABLE = frozenset(
    {"resource", "data", "ephemeral", "variable", "output", "module", "provider"}
)
"""The types of block that are merged with the one of the same name."""

_FIXED_BLOCKS = {
    "variable": {"validation": 0},
    "output": {"precondition": 0},
    "resource": {"lifecycle": 0},
    "data": {"lifecycle": 0},
    "ephemeral": {"lifecycle": 0},
    "module": {"lifecycle": 0},
}


def is_override(file_name: str) -> bool:
    stem = file_name.rpartition("/")[2].removesuffix(".json").rpartition(".")[0]
    return stem == "override" or stem.endswith("_override")


def overridden(base: Block, override: Block, problems: Problems) -> Block:
    for name, where in _fixed_parts(override):
        detail = f'An override file cannot change "{name}". Set it at {base.range}.'
        problems.error("Unsupported override", detail, where)
    return Block(base.type, base.labels, OverriddenBlock(base.body, override.body), base.range)


def _fixed_parts(override: Block) -> Iterator[tuple[str, Range]]:
    """Yields what OpenTofu refuses in an override, or silently ignores."""
    content, _ = override.body.split(("depends_on",), _FIXED_BLOCKS.get(override.type, {}))
    parts = [content]
    for block in content.blocks:
        if block.type == "lifecycle":
            conditions = {"precondition": 0, "postcondition": 0}
            parts.append(block.body.split(("replace_triggered_by", "enabled"), conditions)[0])
    for part in parts:
        yield from [(b.type, b.range) for b in part.blocks if b.type != "lifecycle"]
        yield from [
            (a.name, a.range)
            for a in part.attributes.values()
            if a.name == "enabled" or as_list(a.expression)
        ]
