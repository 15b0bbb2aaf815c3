"""Finds the paths of a working tree that a state names absolutely, as a bind mount does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from reconciler.language.addresses import Mode
from reconciler.state.model import State, rewritten

_WORD_END = re.compile(r"""[\s:,;'"]""")


def paths_named_in(state: State, searched: State | None, root: str) -> set[str]:
    """Leaves out the objects that are in `searched` too. The paths need not exist."""
    known = searched.objects if searched else {}
    values: list[object] = [output.value for output in state.outputs.values()]
    for key in rewritten(state.objects, known):
        if key.address.mode is Mode.MANAGED:
            values.append(state.objects[key].attributes)
    rests = [rest for text in _strings(values) for rest in text.split(root)[1:]]
    paths = {path for rest in rests for path in (rest, _WORD_END.split(rest)[0])}
    return {path for path in paths if path[:1] in ("", "/")}


def _strings(pending: list[object]) -> Iterator[str]:
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, Mapping):
            pending += value.values()
