"""`variable`, `locals` and `output` blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from reconciler.configuration.blocks.arguments import Arguments, attributes_of, check_name
from reconciler.configuration.blocks.calls import CALL_ARGUMENTS, CALL_BLOCKS
from reconciler.configuration.model import Output, Variable
from reconciler.configuration.problems import Problems
from reconciler.language.body import Attribute, Block, Expression, Reference
from reconciler.language.constraints import Constraint
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import Range, error
from reconciler.language.scope import Scope
from reconciler.language.static import constant, parse_constraint
from reconciler.language.values import Null, Value

_COMMON = ("type", "description", "sensitive", "deprecated", "ephemeral")
_VARIABLE = (*_COMMON, "default", "nullable", "const")
_OUTPUT = (*_COMMON, "value", "depends_on")


def read_variable(block: Block, problems: Problems) -> Variable:
    (name,) = block.labels
    check_name(name, "variable", block.range, problems)
    if name in CALL_ARGUMENTS or name in CALL_BLOCKS:
        detail = f'"{name}" has a meaning of its own in module blocks. Choose another name.'
        problems.error("Invalid variable name", detail, block.range)
    arguments = Arguments.of(block, _VARIABLE, {"validation": 0}, problems)
    constraint = _constraint(arguments)
    nullable = arguments.flag("nullable") is not False
    validations = arguments.conditions("validation")
    for validation in validations:
        references = validation.condition.references
        if references and all(reference.subject != f"var.{name}" for reference in references):
            detail = f"The condition must refer to var.{name}."
            problems.error("Invalid variable validation condition", detail, validation.range)
    return Variable(
        range=block.range,
        name=name,
        constraint=constraint,
        default=_default(arguments, constraint, nullable),
        description=arguments.text("description"),
        sensitive=bool(arguments.flag("sensitive")),
        ephemeral=bool(arguments.flag("ephemeral")),
        nullable=nullable,
        const=arguments.flag("const"),
        deprecated=arguments.text("deprecated"),
        validations=validations,
    )


def _constraint(arguments: Arguments) -> Constraint | None:
    if (expression := arguments.expression("type")) is not None:
        with arguments.problems:
            return parse_constraint(expression)
    return None


def _default(arguments: Arguments, constraint: Constraint | None, nullable: bool) -> Value | None:
    if (expression := arguments.expression("default")) is not None:
        summary = "Invalid default value for variable"
        with arguments.problems:
            value = _conform(constant(expression), constraint, summary, expression.range)
            if isinstance(value, Null) and not nullable:
                raise error(
                    summary, "The default cannot be null with nullable = false.", expression.range
                )
            return value
    return None


def _conform(value: Value, constraint: Constraint | None, summary: str, where: Range) -> Value:
    try:
        return constraint.apply(value) if constraint else value
    except ConversionError as mismatch:
        raise error(
            summary, f"The default does not match the declared type: {mismatch}.", where
        ) from None


def read_locals(block: Block, problems: Problems) -> Mapping[str, Attribute]:
    attributes = attributes_of(block.body, problems)
    for name, attribute in attributes.items():
        check_name(name, "local value", attribute.range, problems)
    return attributes


def read_output(block: Block, problems: Problems) -> Output:
    (name,) = block.labels
    check_name(name, "output", block.range, problems)
    arguments = Arguments.of(block, _OUTPUT, {"precondition": 0}, problems)
    value, constraint = arguments.required("value"), _constraint(arguments)
    return Output(
        range=block.range,
        name=name,
        value=_TypedOutput(value, constraint) if constraint else value,
        description=arguments.text("description"),
        sensitive=bool(arguments.flag("sensitive")),
        ephemeral=bool(arguments.flag("ephemeral")),
        deprecated=arguments.text("deprecated"),
        depends_on=arguments.depends_on(),
        preconditions=arguments.conditions("precondition"),
    )


class _TypedOutput(Struct, frozen=True, eq=False):
    """The value of an output that declares a `type`."""

    value: Expression
    constraint: Constraint

    @property
    def range(self) -> Range:
        return self.value.range

    @property
    def references(self) -> Sequence[Reference]:
        return self.value.references

    @property
    def calls(self) -> frozenset[str]:
        return self.value.calls

    def evaluate(self, scope: Scope) -> Value:
        value = self.value.evaluate(scope)
        return _conform(value, self.constraint, "Invalid output value", self.range)
