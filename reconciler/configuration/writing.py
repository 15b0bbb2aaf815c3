"""Writes an object as a `resource` block, laid out as `tofu fmt` would."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import TypeAlias

from reconciler.configuration.decoding import blocks_for
from reconciler.configuration.model import ProviderName
from reconciler.language.addresses import quote
from reconciler.language.numbers import number_text
from reconciler.language.schema import AttributeSchema, BlockSchema, NestedSchema, Nesting
from reconciler.language.values import Null, Value

NamePath: TypeAlias = tuple[str, ...]
"""The names that lead to an attribute, without the keys of the blocks on the way."""
Filter: TypeAlias = Callable[[NamePath, Value], bool]
_Argument: TypeAlias = tuple[str, list[str]]
_BARE_KEY = re.compile(r"(?!(for|null|true|false)\Z)[A-Za-z_][A-Za-z0-9_-]*")
_HIDDEN = "null # sensitive"


def resource_text(
    type_name: str, name: str, provider: ProviderName | None, body: Sequence[str]
) -> str:
    head = [f"provider = {provider}", *([""] if body else [])] if provider else []
    return "\n".join(_enclosed(f'resource "{type_name}" "{name}" {{', [*head, *body], "}")) + "\n"


def ignoring(names: Sequence[str]) -> list[str]:
    lines = ["# Set the sensitive arguments above, then delete this block."]
    return ["", *_enclosed("lifecycle {", [*lines, f"ignore_changes = [{', '.join(names)}]"], "}")]


class BodyWriter:
    """Writes the required arguments, and the optional ones that `keep` accepts."""

    def __init__(self, keep: Filter) -> None:
        self._keep = keep
        self.optional: dict[NamePath, Value] = {}
        """The optional arguments and block types that were written."""
        self.hidden: list[NamePath] = []
        """The sensitive arguments, whose values are never written."""

    def lines(self, schema: BlockSchema, value: Value, path: NamePath = ()) -> list[str]:
        assert isinstance(value, dict)
        arguments: list[_Argument] = []
        blocks = dict(schema.blocks)
        for name, attribute in sorted(schema.attributes.items()):
            item = value[name]
            if not self._is_written(attribute, item, (*path, name)):
                continue
            if attribute.sensitive:
                self.hidden.append((*path, name))
                arguments.append((name, [_HIDDEN]))
            elif attribute.nested:
                arguments.append((name, self._nested(attribute.nested, item, (*path, name))))
            elif item and (as_blocks := blocks_for(attribute)):
                blocks[name] = as_blocks
            else:
                arguments.append((name, _literal(item)))
        lines = _aligned(arguments)
        for name, nested in sorted(blocks.items()):
            members = list(_members(nested, value[name]))
            if members and name in schema.blocks and not nested.min_items:
                if not self._keep((*path, name), value[name]):
                    continue
                self.optional[*path, name] = value[name]
            for label, item in members:
                head = name if label is None else f"{name} {quote(label)}"
                inner = self.lines(nested.block, item, (*path, name))
                lines += [*([""] if lines else []), *_enclosed(f"{head} {{", inner, "}")]
        return lines

    def _is_written(self, attribute: AttributeSchema, value: Value, path: NamePath) -> bool:
        if attribute.required:
            return True
        if not attribute.optional or isinstance(value, Null) or not self._keep(path, value):
            return False
        if attribute.computed and (attribute.sensitive or attribute.deprecated):
            return False
        self.optional[path] = value
        return True

    def _nested(self, nested: NestedSchema, value: Value, path: NamePath) -> list[str]:
        if isinstance(value, Null):
            return ["null"]
        members = [
            (label, _enclosed("{", self.lines(nested.block, item, path), "}"))
            for label, item in _members(nested, value)
        ]
        if nested.nesting is Nesting.MAP:
            return _mapping([(str(label), lines) for label, lines in members])
        if nested.nesting in (Nesting.LIST, Nesting.SET):
            return _sequence([lines for _, lines in members])
        return members[0][1]


def _members(nested: NestedSchema, value: Value) -> Iterator[tuple[str | None, Value]]:
    if isinstance(value, list):
        yield from ((None, item) for item in value)
    elif isinstance(value, dict):
        yield from sorted(value.items()) if nested.nesting is Nesting.MAP else [(None, value)]


def _literal(value: Value) -> list[str]:
    if isinstance(value, dict):
        return _mapping([(key, _literal(item)) for key, item in sorted(value.items())])
    if isinstance(value, list):
        return _sequence([_literal(item) for item in value])
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, str):
        return [quote(value)]
    return [number_text(value) if isinstance(value, int | Decimal) else "null"]


def _mapping(items: Sequence[_Argument]) -> list[str]:
    keyed = [(key if _BARE_KEY.fullmatch(key) else quote(key), lines) for key, lines in items]
    return _enclosed("{", _aligned(keyed), "}")


def _sequence(items: Sequence[list[str]]) -> list[str]:
    if all(len(lines) == 1 for lines in items):
        return [f"[{', '.join(lines[0] for lines in items)}]"]
    return _enclosed("[", [line for *rest, last in items for line in (*rest, f"{last},")], "]")


def _aligned(arguments: Sequence[_Argument]) -> list[str]:
    """The equals signs of neighbouring one-line arguments line up."""
    found: list[str] = []
    for is_short, group in groupby(arguments, lambda argument: len(argument[1]) == 1):
        members = list(group)
        width = max(len(name) for name, _ in members) if is_short else 0
        for name, (first, *rest) in members:
            found += [f"{name:<{width}} = {first}", *rest]
    return found


def _enclosed(opening: str, lines: Sequence[str], closing: str) -> list[str]:
    if not lines:
        return [opening + closing]
    return [opening, *(f"  {line}" if line else "" for line in lines), closing]
