"""Places a small graph in columns, each block to the right of what it needs.

A line that skips a column takes a thin lane of its own there, so that it never runs behind a box.
Columns are then sorted by where their neighbours lie, which removes most crossings.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import TypeAlias

from msgspec import Struct

BOX_HEIGHT = 44
_COLUMN_GAP, _GAP, _LANE, _MARGIN = 48, 12, 2, 10
_SWEEPS = 4
_Place: TypeAlias = tuple[str, int]
"""A block and a column. In a later column, it stands for the lane of the block's lines."""


class Box(Struct, frozen=True):
    block: str
    x: int
    y: int


class Diagram(Struct, frozen=True):
    width: int
    height: int
    boxes: list[Box]
    lines: list[str]
    """The dependencies, as SVG paths."""


def lay_out(needs: Mapping[str, Sequence[str]], box_width: int) -> Diagram:
    """Places the blocks. Each block in `needs` must come after those that it needs."""
    column = _columns(needs)
    hops = dict.fromkeys(
        hop
        for block, needed in needs.items()
        for other in needed
        for hop in pairwise(
            [*[(other, at) for at in range(column[other], column[block])], (block, column[block])]
        )
    )
    columns: list[list[_Place]] = [[] for _ in range(max(column.values(), default=0) + 1)]
    for place in dict.fromkeys([*((b, column[b]) for b in needs), *(end for _, end in hops)]):
        columns[place[1]].append(place)
    heights = {p: BOX_HEIGHT if column[p[0]] == p[1] else _LANE for ps in columns for p in ps}
    middle, height = _untangle(columns, list(hops), heights)
    left = [_MARGIN + at * (box_width + _COLUMN_GAP) for at in range(len(columns))]
    boxes = [Box(b, left[column[b]], middle[b, column[b]] - BOX_HEIGHT // 2) for b in needs]
    lines = []
    for start, end in hops:
        x0, x1, y0, y1 = left[start[1]] + box_width, left[end[1]], middle[start], middle[end]
        bend, onward = (x0 + x1) // 2, f"h{box_width}" if heights[end] == _LANE else ""
        lines.append(f"M{x0} {y0}C{bend} {y0} {bend} {y1} {x1} {y1}{onward}")
    return Diagram(left[-1] + box_width + _MARGIN, height, boxes, lines)


def _columns(needs: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Puts blocks as far left as possible, but one that needs nothing next to its first user."""
    column: dict[str, int] = {}
    first_use: dict[str, int] = {}
    for block, needed in needs.items():
        column[block] = at = max((column[other] + 1 for other in needed), default=0)
        first_use.update({other: min(at, first_use.get(other, at)) for other in needed})
    return column | {block: at - 1 for block, at in first_use.items() if not needs[block]}


def _untangle(
    columns: list[list[_Place]], hops: list[tuple[_Place, _Place]], heights: Mapping[_Place, int]
) -> tuple[dict[_Place, int], int]:
    before: dict[_Place, list[_Place]] = defaultdict(list)
    after: dict[_Place, list[_Place]] = defaultdict(list)
    for start, end in hops:
        after[start].append(end)
        before[end].append(start)
    needed = [sum(heights[place] + _GAP for place in places) - _GAP for places in columns]
    middle: dict[_Place, int] = {}

    def settle(at: int, neighbours: Mapping[_Place, list[_Place]]) -> None:
        """Places each block as near to its neighbours as the room for the others allows."""
        wish = {
            place: fmean([middle[n] for n in neighbours.get(place, ())] or [middle.get(place, 0)])
            for place in columns[at]
        }
        columns[at].sort(key=wish.__getitem__)
        top, latest = _MARGIN, _MARGIN + max(needed) - needed[at]
        for place in columns[at]:
            alike = [heights[other] + _GAP for other in wish if wish[other] == wish[place]]
            top = min(max(top, round(wish[place] - (sum(alike) - _GAP) / 2)), latest)
            middle[place] = top + heights[place] // 2
            top, latest = top + heights[place] + _GAP, latest + heights[place] + _GAP

    for at in range(len(columns)):
        settle(at, {})
    for _ in range(_SWEEPS):
        for at in range(len(columns)):
            settle(at, before)
        for at in reversed(range(len(columns))):
            settle(at, after)
    return middle, max(needed) + 2 * _MARGIN
