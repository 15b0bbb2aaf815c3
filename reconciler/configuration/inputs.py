"""Values for variables: where they come from, which one wins, and what they become.

Any of them may be a secret. So their syntax trees stay out of the cache on disk, and an error gives
a position and never the text.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct, structs

from reconciler.configuration.model import Module, Variable
from reconciler.configuration.problems import Problems
from reconciler.configuration.static_symbols import StaticSymbols
from reconciler.language.body import Expression
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Range,
    SourceFile,
    error,
    suggest,
)
from reconciler.language.parsing import parse_expression, parse_file, read_source
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.static import constant
from reconciler.language.types import PRIMITIVES
from reconciler.language.values import NULL, Null, Value, has_sensitive, unmark, unmark_deep
from reconciler.system.file_names import is_automatic_variable_file


class Assignment(Struct, frozen=True):
    """`--var NAME=TEXT`. The variable's type says whether the text is literal or an expression."""

    name: str
    text: str
    may_be_undeclared: bool = False
    """A secret has to be in place before the commit that declares its variable."""


class VariableFile(Struct, frozen=True):
    path: Path
    """Relative to the root module, unless it is absolute."""


class VariableText(Struct, frozen=True):
    """The content of a variable file that is not on disk as such, for example once decrypted."""

    name: str
    """The file's name. The content is read as JSON if this ends in `.json`."""
    text: str


class VariableValue(Struct, frozen=True):
    name: str
    value: Value


Input: TypeAlias = Assignment | VariableFile | VariableText | VariableValue


class VariableSources(Struct, frozen=True):
    """All that may give a root module's variables their values. Later inputs win."""

    directory: Path
    environment: Mapping[str, str]
    inputs: Sequence[Input]


_PREFIX = "TF_VAR_"
_DROPPINGS = (".#", "._")


class _Offer(Struct, frozen=True):
    """A candidate value for a variable. Text is parsed only if no later candidate replaces it."""

    where: Range
    value: Value | None = None


def root_values(
    module: Module,
    sources: VariableSources,
    ask: Callable[[Variable], str] | None = None,
    defaults: Mapping[str, Value] | None = None,
) -> tuple[dict[str, Value], list[Diagnostic]]:
    """The value of every variable of the root module, unmarked, and the warnings.

    `defaults` are for the variables that have none of their own.
    """
    problems = Problems()
    offers = _offers(module, sources, problems)
    problems.settle()
    values = {}
    for name, variable in module.variables.items():
        offer = offers.get(name)
        if defaults and variable.default is None:
            variable = structs.replace(variable, default=defaults.get(name))
        if offer is None and variable.default is None and ask is not None:
            offer = _text_offer(f"the answer for var.{name}", ask(variable))
        elif offer is not None and variable.deprecated:
            problems.warn(f'The variable "{name}" is deprecated', variable.deprecated, offer.where)
        with problems:
            values[name] = _accept(variable, offer)
    return values, problems.settle()


def remaining_values(
    module: Module, names: Iterable[str], sources: VariableSources
) -> dict[str, Value]:
    """Reads some variables of a module whose folder is gone. One that went with it is null."""
    offers = _offers(module, sources, Problems())
    values: dict[str, Value] = dict.fromkeys(names, NULL)
    for name in values:
        if name in offers or module.variables[name].default is not None:
            values[name] = _accept(module.variables[name], offers.get(name))
    return values


def outside_variables(
    module: Module, sources: VariableSources, source_root: Path | None
) -> set[str]:
    """The variables set by the environment, an assignment, or a file outside the source."""

    def is_outside(offer: _Offer) -> bool:
        file = Path(os.path.normpath(sources.directory / offer.where.file.name))
        return offer.value is None or not file.is_relative_to(source_root or file)

    offers = _offers(module, sources, Problems())
    return {name for name, offer in offers.items() if is_outside(offer)}


def given_variables(module: Module, sources: VariableSources) -> set[str]:
    """The variables that are not left to their defaults."""
    return set(_offers(module, sources, Problems()))


def unset_variables(module: Module, sources: VariableSources) -> list[str]:
    """The required variables that have no value."""
    offers = given_variables(module, sources)
    required = (name for name, variable in module.variables.items() if variable.default is None)
    return [name for name in required if name not in offers]


def prepare(variable: Variable, value: Value | None, where: Range) -> Value:
    """What the variable holds when given `value`, or nothing. It adds no mark of its own."""
    if value is not None and variable.constraint is not None:
        try:
            value = variable.constraint.apply(value)
        except ConversionError as mismatch:
            # The path to the mismatch is made of the value's keys.
            hidden = mismatch.path and (variable.sensitive or has_sensitive(value))
            reason = f"a {variable.constraint.type} is required" if hidden else mismatch
            detail = f"The value does not match the type declared at {variable.range}: {reason}."
            raise error(f'Invalid value for variable "{variable.name}"', detail, where) from None
    if value is not None and (variable.nullable or not isinstance(unmark(value), Null)):
        return value
    if variable.default is not None:
        return variable.default
    if value is not None:
        detail = f"It cannot be null: {variable.range} has nullable = false and no default."
        raise error(f'Invalid value for variable "{variable.name}"', detail, where)
    raise error(
        f'No value for required variable "{variable.name}"',
        f"It has no default. Set it with --var, a variable file or {_PREFIX}{variable.name}.",
        where,
    )


def static_scope(module: Module, sources: VariableSources, workspace: str) -> Scope:
    """For `backend` blocks and module sources. A sensitive variable carries its mark."""

    @cache
    def offers() -> Mapping[str, _Offer]:
        problems = Problems()
        found = _offers(module, sources, problems)
        problems.settle()
        return found

    def value_of(variable: Variable) -> Value:
        return _accept(variable, offers().get(variable.name))

    environment = EvalEnvironment(sources.directory, sources.environment)
    return StaticSymbols(module, ".", workspace, environment, value_of).scope


def given_values(module: Module, directory: Path, inputs: Sequence[Input]) -> dict[str, Value]:
    """Returns the values of the declared variables that these inputs set."""
    offers = {name: offer for item in inputs for name, offer in _read(item, directory).items()}
    declared = module.variables
    return {name: _accept(declared[name], offers[name]) for name in offers if name in declared}


def _offers(module: Module, sources: VariableSources, problems: Problems) -> dict[str, _Offer]:
    """Returns the candidate with the highest precedence for each variable."""
    directory, environment = sources.directory, sources.environment
    offers = {
        name: _text_offer(_PREFIX + name, environment[_PREFIX + name])
        for name in module.variables
        if _PREFIX + name in environment
    }
    for item in (*_automatic_files(directory), *sources.inputs):
        in_file = isinstance(item, VariableFile | VariableText)
        with problems:
            for name, offer in _read(item, directory).items():
                offers[name] = offer
                if name not in module.variables:
                    near = suggest(name, module.variables)
                    detail = f'The root module has no variable "{name}".{near}'
                    is_early = isinstance(item, Assignment) and item.may_be_undeclared
                    report = problems.warn if in_file or is_early else problems.error
                    report(
                        "Value for undeclared variable", detail, offer.where if in_file else None
                    )
    return offers


def _automatic_files(directory: Path) -> Iterator[VariableFile]:
    try:
        names = os.listdir(directory)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as fault:
        raise error("Cannot look for variable files", f"{directory}: {fault.strerror}.") from None
    found = [n for n in names if is_automatic_variable_file(n) and not n.startswith(_DROPPINGS)]
    for name in sorted(found, key=lambda name: (".auto." in name, name)):
        yield VariableFile(Path(name))


def _read(item: Input, directory: Path) -> Mapping[str, _Offer]:
    match item:
        case Assignment(name, text):
            return {name: _text_offer(f"--var {name}", text)}
        case VariableValue(name, value):
            origin = SourceFile(f"the setting for var.{name}", "", secret=True)
            return {name: _Offer(Range(origin, 0, 0), unmark_deep(value))}
        case VariableText(name, text):
            return _file_offers(SourceFile(name, text, secret=True))
        case VariableFile(path):
            return _file_offers(read_source(directory / path, str(path), secret=True))


def _text_offer(origin: str, text: str) -> _Offer:
    return _Offer(Range(SourceFile(origin, text, secret=True), 0, len(text)))


@lru_cache(maxsize=1024)
def _file_offers(file: SourceFile) -> Mapping[str, _Offer]:
    content = parse_file(file).attributes()
    problems = Problems()
    for problem in content.problems:
        detail = (
            "A variable file may hold only NAME = VALUE lines. Variables are declared in .tf files."
        )
        problems.error("Invalid variable file", detail, problem.range)
    offers = {}
    for name, attribute in content.attributes.items():
        with problems:
            offers[name] = _Offer(attribute.range, _literal(attribute.expression))
    problems.settle()
    return offers


def _literal(expression: Expression) -> Value:
    try:
        return constant(expression)
    except DiagnosticError as failure:
        # Its message would name the words that were meant as a string.
        where = failure.diagnostics[0].range or expression.range
        detail = (
            f"The value at column {where.column} is not a valid constant. "
            "Strings need quotes, and references and functions are not allowed here."
        )
        raise error("Invalid value for variable", detail, where) from None


def _accept(variable: Variable, offer: _Offer | None) -> Value:
    if offer is None:
        return prepare(variable, None, variable.range)
    value = offer.value
    if value is None:
        value = text = offer.where.file.text
        if not text.isascii() and text.encode(errors="replace").decode() != text:
            raise error("Invalid value for variable", "It is not valid UTF-8.", offer.where)
        if variable.constraint and variable.constraint.type.kind not in PRIMITIVES:
            value = _literal(parse_expression(offer.where.file))
    return prepare(variable, value, offer.where)
