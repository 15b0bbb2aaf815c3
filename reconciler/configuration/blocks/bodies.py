"""Two bodies that read as one. What is in them is known only once a schema is applied."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from reconciler.language.body import Block, Body, Content
from reconciler.language.diagnostics import Diagnostic, Range
from reconciler.language.static import as_keyword, as_list, as_pairs


class JoinedBody:
    """Joins a block with its `_` block. Neither overrides the other."""

    def __init__(self, first: Body, second: Body) -> None:
        self._first = first
        self._second = second

    @property
    def range(self) -> Range:
        return self._first.range

    def content(self, attributes: Collection[str], blocks: Mapping[str, int]) -> Content:
        return self._combine(
            self._first.content(attributes, blocks), self._second.content(attributes, blocks)
        )

    def split(self, attributes: Collection[str], blocks: Mapping[str, int]) -> tuple[Content, Body]:
        first, first_rest = self._first.split(attributes, blocks)
        second, second_rest = self._second.split(attributes, blocks)
        return self._combine(first, second), self._rest(first_rest, second_rest)

    def attributes(self) -> Content:
        return self._combine(self._first.attributes(), self._second.attributes())

    def _rest(self, first: Body, second: Body) -> Body:
        return type(self)(first, second)

    def _combine(self, first: Content, second: Content) -> Content:
        repeats = [
            Diagnostic(
                "Duplicate argument",
                f'"{name}" is already set at {first.attributes[name].range}.',
                a.range,
            )
            for name, a in second.attributes.items()
            if name in first.attributes
        ]
        return Content(
            {**first.attributes, **second.attributes},
            [*first.blocks, *second.blocks],
            [*first.problems, *second.problems, *repeats],
        )


class OverriddenBody(JoinedBody):
    """The second body's arguments win, and its blocks replace all of the first's of their type."""

    def _combine(self, first: Content, second: Content) -> Content:
        replaced = {_generated_type(block) for block in second.blocks}
        kept = [block for block in first.blocks if _generated_type(block) not in replaced]
        return Content(
            {**first.attributes, **second.attributes},
            [*kept, *second.blocks],
            [*first.problems, *second.problems],
        )


class OverriddenBlock(OverriddenBody):
    """The body of a top-level block, whose `lifecycle` and `_` are merged and not replaced."""

    def _rest(self, first: Body, second: Body) -> Body:
        return OverriddenBody(first, second)

    def _combine(self, first: Content, second: Content) -> Content:
        bases = {block.type: block for block in first.blocks if block.type in _MERGED}
        blocks = [
            Block(new.type, (), _MERGED[new.type](bases[new.type].body, new.body), new.range)
            if new.type in bases
            else new
            for new in second.blocks
        ]
        merged = Content(second.attributes, blocks, second.problems)
        return super()._combine(first, _effective(first, merged))


class _OverriddenLifecycle(OverriddenBody):
    def _combine(self, first: Content, second: Content) -> Content:
        return super()._combine(first, _effective(first, second))


def _effective(base: Content, override: Content) -> Content:
    """As in OpenTofu, an override neither empties a list of names nor narrows `all`."""
    attributes = dict(override.attributes)
    for name in _LISTS_OF_NAMES & attributes.keys() & base.attributes.keys():
        old, new = base.attributes[name].expression, attributes[name].expression
        written = [items for items in (as_list(new), as_pairs(new)) if items is not None]
        if as_keyword(old) == "all" or (written and not written[0]):
            del attributes[name]
    return Content(attributes, override.blocks, override.problems)


_LISTS_OF_NAMES = frozenset({"depends_on", "providers", "ignore_changes", "replace_triggered_by"})
_MERGED = {"lifecycle": _OverriddenLifecycle, "_": OverriddenBody}


def _generated_type(block: Block) -> str:
    return block.labels[0] if block.type == "dynamic" and block.labels else block.type
