"""The arguments that are read while loading: constants, keywords, names and references.

A reader notes a mistake and returns a harmless value, so that the rest of the block is checked too.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from reconciler.configuration.blocks.bodies import JoinedBody
from reconciler.configuration.blocks.traversals import dependency, provider_instance
from reconciler.configuration.model import Condition, ProviderName
from reconciler.configuration.problems import Problems
from reconciler.language.body import Attribute, Block, Body, Content, Expression, Reference
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import Range, error, suggest
from reconciler.language.static import (
    as_keyword,
    as_list,
    as_string_literal,
    constant,
)
from reconciler.language.types import BOOL, STRING, Type
from reconciler.language.values import Null, Value


class Arguments:
    """The content of one block."""

    __slots__ = ("attributes", "blocks", "problems", "range")

    def __init__(self, content: Content, where: Range, problems: Problems) -> None:
        self.attributes = content.attributes
        self.blocks = content.blocks
        self.range = where
        self.problems = problems
        problems.extend(content.problems)

    @staticmethod
    def of(
        block: Block, attributes: Collection[str], blocks: Mapping[str, int], problems: Problems
    ) -> Arguments:
        return Arguments(block.body.content(attributes, blocks), block.range, problems)

    @staticmethod
    def split(
        block: Block, attributes: Collection[str], blocks: Mapping[str, int], problems: Problems
    ) -> tuple[Arguments, Body]:
        """The meta-arguments, and the rest joined with the `_` block that escapes their names."""
        content, rest = block.body.split(attributes, blocks)
        arguments = Arguments(content, block.range, problems)
        if content.blocks and (escape := arguments.single("_")):
            rest = JoinedBody(rest, escape.body)
        return arguments, rest

    def expression(self, name: str) -> Expression | None:
        attribute = self.attributes.get(name)
        return attribute.expression if attribute else None

    def required(self, name: str) -> Expression:
        """Raises if the argument is missing, since a block cannot be built without it."""
        if name not in self.attributes:
            raise error("Missing required argument", f'"{name}" is required here.', self.range)
        return self.attributes[name].expression

    def text(self, name: str) -> str:
        return str(self._constant(name, STRING) or "")

    def flag(self, name: str) -> bool | None:
        value = self._constant(name, BOOL)
        return None if value is None else bool(value)

    def _constant(self, name: str, kind: Type) -> Value | None:
        if name in self.attributes:
            with self.problems:
                return constant_of(self.attributes[name].expression, kind, name)
        return None

    def keyword(self, name: str, choices: Sequence[str]) -> str:
        """The first choice is the default."""
        expression = self.expression(name)
        if expression is None:
            return choices[0]
        word = as_keyword(expression)
        if word is None and (word := as_string_literal(expression)) in choices:
            detail = f"Remove the quotes: {name} = {word}."
            self.problems.warn("Quoted keywords are deprecated", detail, expression.range)
        if word is not None and word in choices:
            return word
        detail = f'"{name}" takes the keyword {" or ".join(choices)}.{suggest(word or "", choices)}'
        self.problems.error(f'Invalid "{name}" keyword', detail, expression.range)
        return choices[0]

    def items(self, name: str) -> Sequence[Expression]:
        expression = self.expression(name)
        items = () if expression is None else as_list(expression)
        if expression is not None and items is None:
            detail = f'"{name}" must be a list in brackets, as in [a, b].'
            self.problems.error(f"Invalid {name}", detail, expression.range)
        return items or ()

    def depends_on(self) -> Sequence[Reference]:
        references = []
        for item in self.items("depends_on"):
            with self.problems:
                references.append(dependency(item, self.problems))
        return references

    def provider(self) -> tuple[ProviderName | None, Expression | None]:
        """The name, and the key of the instance."""
        if "provider" in self.attributes:
            with self.problems:
                return provider_instance(self.attributes["provider"].expression, self.problems)
        return None, None

    def every(self, block_type: str) -> list[Block]:
        return [block for block in self.blocks if block.type == block_type]

    def single(self, block_type: str) -> Block | None:
        found = self.every(block_type)
        for extra in found[1:]:
            detail = (
                f"Only one such block is allowed, and there is already one at {found[0].range}."
            )
            self.problems.error(f"Duplicate {block_type} block", detail, extra.range)
        return found[0] if found else None

    def conditions(self, block_type: str) -> Sequence[Condition]:
        conditions = []
        for block in self.every(block_type):
            with self.problems:
                conditions.append(_condition(block, self.problems))
        return conditions

    def refuse_reserved(self, names: Collection[str]) -> None:
        used: list[tuple[str, Attribute | Block]] = [*self.attributes.items()]
        for name, item in used + [(block.type, block) for block in self.blocks]:
            if name in names:
                detail = f'"{name}" has no meaning in this block, and the language reserves it.'
                self.problems.error("Reserved name", detail, item.range)


def attributes_of(body: Body, problems: Problems) -> Mapping[str, Attribute]:
    """Reads a body that may hold arguments of any name, and no blocks."""
    return Arguments(body.attributes(), body.range, problems).attributes


def constant_of(expression: Expression, kind: Type, name: str) -> Value:
    try:
        value = convert(constant(expression), kind)
    except ConversionError:
        value = Null()
    if isinstance(value, Null):
        raise error("Unsuitable value", f'"{name}" takes a {kind}.', expression.range)
    return value


def check_name(name: str, kind: str, where: Range, problems: Problems) -> None:
    if name.startswith("-") or not name.replace("-", "_").isidentifier():
        problems.error(
            f"Invalid {kind} name",
            f'"{name}" must start with a letter or underscore, '
            "and hold only letters, digits, underscores and dashes.",
            where,
        )


def _condition(block: Block, problems: Problems) -> Condition:
    arguments = Arguments.of(block, ("condition", "error_message"), {}, problems)
    condition = arguments.required("condition")
    if not condition.references:
        detail = "The condition refers to nothing in the configuration, so it checks nothing."
        problems.error(f"Invalid {block.type} expression", detail, condition.range)
    message = arguments.required("error_message")
    return Condition(range=block.range, condition=condition, error_message=message)
