"""Bodies in JSON syntax, where only the reader's expectations tell an argument from a block."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from reconciler.language.body import Attribute, Block, Body, Content
from reconciler.language.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Range,
    SourceFile,
    suggest,
)
from reconciler.language.expressions import JsonExpression
from reconciler.language.syntax.nodes import Keyword, Node, ObjectLiteral, Term, Text, TupleLiteral

_COMMENT = "//"


class JsonBody:
    __slots__ = ("_file", "_node", "_taken")

    def __init__(self, node: Term, file: SourceFile, taken: frozenset[str] = frozenset()) -> None:
        self._node = node
        self._file = file
        self._taken = taken

    @staticmethod
    def of_file(node: Term, file: SourceFile) -> JsonBody:
        body = JsonBody(node, file)
        if not isinstance(node, ObjectLiteral | TupleLiteral):
            raise DiagnosticError(body._not_an_object(node))
        return body

    @property
    def range(self) -> Range:
        return self._place(self._node)

    def content(self, attributes: Collection[str], blocks: Mapping[str, int]) -> Content:
        found = self._take(attributes, blocks)
        problems = list(found.problems)
        for key, _ in self._own_properties([]):
            if key.value not in attributes and key.value not in blocks:
                near = suggest(key.value, [*attributes, *blocks])
                detail = f'No argument or block type is named "{key.value}".{near}'
                problems.append(Diagnostic("Unsupported argument", detail, self._place(key)))
        return Content(found.attributes, found.blocks, problems)

    def split(self, attributes: Collection[str], blocks: Mapping[str, int]) -> tuple[Content, Body]:
        rest = JsonBody(self._node, self._file, self._taken.union(attributes, blocks))
        return self._take(attributes, blocks), rest

    def attributes(self) -> Content:
        return self._take({key.value for key, _ in self._own_properties([])}, {})

    def _take(self, names: Collection[str], types: Mapping[str, int]) -> Content:
        attributes: dict[str, Attribute] = {}
        blocks: list[Block] = []
        problems: list[Diagnostic] = []
        for key, value in self._own_properties(problems):
            name, where = key.value, self._place(key)
            if name in attributes:
                detail = f"This argument is already set at {attributes[name].range}. Remove one."
                problems.append(Diagnostic("Attribute redefined", detail, where))
            elif name in names:
                attributes[name] = Attribute(name, JsonExpression(value, self._file), where)
            elif name in types:
                blocks += self._blocks(name, types[name], (), key, value, problems)
        return Content(attributes, blocks, problems)

    def _blocks(
        self,
        kind: str,
        wanted: int,
        labels: tuple[str, ...],
        header: Text,
        value: Term,
        problems: list[Diagnostic],
    ) -> Iterator[Block]:
        if len(labels) < wanted:
            properties = list(self._properties(value, problems))
            if not properties and isinstance(value, ObjectLiteral | TupleLiteral):
                detail = f'A "{kind}" block needs a property whose name is its label.'
                problems.append(Diagnostic("Missing block label", detail, self._place(value)))
            for key, inner in properties:
                yield from self._blocks(kind, wanted, (*labels, key.value), key, inner, problems)
        elif isinstance(value, ObjectLiteral | TupleLiteral):
            for body in value.items if isinstance(value, TupleLiteral) else [value]:
                yield Block(kind, labels, JsonBody(body, self._file), self._place(header))
        elif not _is_null(value):
            problems.append(self._not_an_object(value))

    def _own_properties(self, problems: list[Diagnostic]) -> Iterator[tuple[Text, Term]]:
        for key, value in self._properties(self._node, problems):
            if key.value != _COMMENT and key.value not in self._taken:
                yield key, value

    def _properties(self, node: Term, problems: list[Diagnostic]) -> Iterator[tuple[Text, Term]]:
        """Yields the properties of an object, or of each object in an array."""
        for part in node.items if isinstance(node, TupleLiteral) else [node]:
            if isinstance(part, ObjectLiteral):
                for key, value in zip(part.keys, part.items, strict=True):
                    assert isinstance(key, Text)
                    yield key, value
            elif not _is_null(node):
                problems.append(self._not_an_object(part))

    def _not_an_object(self, node: Node) -> Diagnostic:
        detail = "A JSON object, or an array of objects, is required here."
        return Diagnostic("Incorrect JSON value type", detail, self._place(node))

    def _place(self, node: Node) -> Range:
        return Range(self._file, node.start, node.end)


def _is_null(node: Term) -> bool:
    return isinstance(node, Keyword) and node.name == "null"
