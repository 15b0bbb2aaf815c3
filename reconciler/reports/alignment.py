"""Decides which element of an old collection is shown against which of the new one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias

from reconciler.language.values import Null, Sensitive, Value, has_unknown

Pair: TypeAlias = "tuple[int | None, int | None]"
"""Positions in the old and the new collection. None on the side where the element is missing."""


def align_sets(before: Sequence[Value], after: Sequence[Value]) -> list[Pair]:
    unmatched: dict[Hashable, int] = {
        index if has_unknown(item) else _identity(item): index for index, item in enumerate(after)
    }
    pairs: list[Pair] = [(i, unmatched.pop(_identity(item), None)) for i, item in enumerate(before)]
    return pairs + [(None, index) for index in unmatched.values()]


def align_by_position(before: Sequence[Value], after: Sequence[Value]) -> list[Pair]:
    return list(zip_longest(range(len(before)), range(len(after))))


def align_lists(before: Sequence[Value], after: Sequence[Value]) -> list[Pair]:
    """Finds insertions and removals. An object that gives way to an object counts as edited."""
    pairs: list[Pair] = []
    for equal, old, new in _runs([*map(_identity, before)], [*map(_identity, after)]):
        edited = 0
        for i, j in zip(old, new, strict=False):
            if not (equal or _comparable(before[i], after[j])):
                break
            pairs.append((i, j))
            edited += 1
        pairs += [(i, None) for i in old[edited:]]
        pairs += [(None, j) for j in new[edited:]]
    return pairs


def _comparable(old: Value, new: Value) -> bool:
    """A secret's predecessor is probably one too, and is hidden only if the two are paired."""
    if isinstance(old, Sensitive) or isinstance(new, Sensitive):
        return True
    return isinstance(old, dict) and isinstance(new, dict)


def _runs(old: list[Hashable], new: list[Hashable]) -> Iterator[tuple[bool, range, range]]:
    """Splits two sequences into the stretches that are equal and those between them."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    yield True, range(head), range(head)
    if head in (old_end, new_end):
        yield False, range(head, old_end), range(head, new_end)
    else:
        from difflib import SequenceMatcher

        matcher = SequenceMatcher(None, old[head:old_end], new[head:new_end])
        for tag, i, i_end, j, j_end in matcher.get_opcodes():
            yield tag == "equal", range(head + i, head + i_end), range(head + j, head + j_end)
    yield True, range(old_end, len(old)), range(new_end, len(new))


def _identity(value: Value) -> Hashable:
    if isinstance(value, dict):
        return frozenset([(key, _identity(item)) for key, item in value.items()])
    if isinstance(value, list):
        return tuple(map(_identity, value))
    if isinstance(value, Sensitive):
        return Sensitive, _identity(value.value)
    # Python takes true for 1.
    return None if isinstance(value, Null) else (isinstance(value, bool), value)
