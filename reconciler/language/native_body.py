"""Bodies in native syntax."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from reconciler.language.body import Attribute, Block, Body, Content
from reconciler.language.diagnostics import Diagnostic, Range, SourceFile, suggest
from reconciler.language.expressions import NativeExpression
from reconciler.language.syntax.nodes import Argument, Items, Section


class NativeBody:
    __slots__ = ("_file", "_items")

    def __init__(self, items: Items, file: SourceFile) -> None:
        self._items = items
        self._file = file

    @property
    def range(self) -> Range:
        return Range(self._file, self._items.start, self._items.end)

    def content(self, attributes: Collection[str], blocks: Mapping[str, int]) -> Content:
        found, rest = self._take(attributes, blocks)
        if not rest.arguments and not rest.sections:
            return found
        problems = [
            *found.problems,
            *(self._stray_argument(argument, attributes, blocks) for argument in rest.arguments),
            *(self._stray_block(section, attributes, blocks) for section in rest.sections),
        ]
        return Content(found.attributes, found.blocks, problems)

    def split(self, attributes: Collection[str], blocks: Mapping[str, int]) -> tuple[Content, Body]:
        found, rest = self._take(attributes, blocks)
        return found, NativeBody(rest, self._file)

    def attributes(self) -> Content:
        names = {argument.name for argument in self._items.arguments}
        detail = 'Only arguments are allowed here. Is an "=" missing?'
        problems = [
            Diagnostic("Unexpected block", detail, self._place(section))
            for section in self._items.sections
        ]
        return Content(self._take(names, {})[0].attributes, (), problems)

    def _take(self, names: Collection[str], types: Mapping[str, int]) -> tuple[Content, Items]:
        file, items = self._file, self._items
        attributes, blocks, problems = {}, [], []
        rest = Items(items.start, items.end, [], [])
        for argument in items.arguments:
            if argument.name in names:
                expression = NativeExpression(argument.value, file)
                where = Range(file, argument.start, argument.end)
                attributes[argument.name] = Attribute(argument.name, expression, where)
            else:
                rest.arguments.append(argument)
        for section in items.sections:
            labels = types.get(section.type)
            if labels is None:
                rest.sections.append(section)
            elif labels == len(section.labels):
                body, where = NativeBody(section.body, file), self._place(section)
                blocks.append(Block(section.type, section.labels, body, where))
            else:
                problems.append(self._wrong_labels(section, labels))
        return Content(attributes, blocks, problems), rest

    def _place(self, item: Argument | Section) -> Range:
        return Range(self._file, item.start, item.end)

    def _wrong_labels(self, section: Section, wanted: int) -> Diagnostic:
        given = len(section.labels)
        summary = f"{'Missing' if given < wanted else 'Extraneous'} label for {section.type}"
        count = {0: "no labels", 1: "one label"}.get(wanted, f"{wanted} labels")
        detail = f'A "{section.type}" block takes {count}, and this one has {given}.'
        return Diagnostic(summary, detail, self._place(section))

    def _stray_argument(
        self, argument: Argument, attributes: Collection[str], blocks: Collection[str]
    ) -> Diagnostic:
        name = argument.name
        hint = ' It is a block: remove the "=".' if name in blocks else suggest(name, attributes)
        detail = f'An argument named "{name}" is not expected here.{hint}'
        return Diagnostic("Unsupported argument", detail, self._place(argument))

    def _stray_block(
        self, section: Section, attributes: Collection[str], blocks: Collection[str]
    ) -> Diagnostic:
        name = section.type
        hint = ' It is an argument: add an "=".' if name in attributes else suggest(name, blocks)
        detail = f'Blocks of type "{name}" are not expected here.{hint}'
        return Diagnostic("Unsupported block type", detail, self._place(section))
