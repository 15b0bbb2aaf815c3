"""Function calls, and the three that take expressions and not values: try, can and convert."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from operator import is_

from msgspec import structs

from reconciler.language import functions
from reconciler.language.constraints import ConstraintReader
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import DiagnosticError, Range, suggest
from reconciler.language.evaluation.failures import Compiler, Failure, Run, constant
from reconciler.language.evaluation.references import find_uses, require_constant
from reconciler.language.functions.signature import FunctionError
from reconciler.language.scope import NO_SCOPE, Scope
from reconciler.language.syntax import nodes
from reconciler.language.types import BOOL, DYNAMIC, Kind
from reconciler.language.values import (
    LARGE,
    UNKNOWN,
    Unknown,
    Value,
    has_ephemeral,
    has_sensitive,
    has_unknown,
    marks_of,
    type_of,
    unmark,
    with_marks,
)

_CONTAINERS = (list, dict)
_Invoke = Callable[[list[Value], Scope], Value]


def compile_call(compiler: Compiler, node: nodes.Call) -> Run:
    name, where = node.name.removeprefix("core::"), compiler.place(node)
    if name == "convert":
        return _convert(compiler, node)
    arguments = [compiler.compile(argument) for argument in node.arguments]
    if name in ("try", "can"):
        return _guard(name, arguments, node.expand, where)
    if name in functions.IMPURE or name not in functions.NAMES:
        compiler.depends_on_scope()
    is_provided = name.startswith("provider::")
    invoke = _provider_function(name, where) if is_provided else _built_in(name, where)
    expand, place = node.expand, compiler.place

    def run(scope: Scope) -> Value:
        try:
            if invoke is None:
                raise Failure("Call to unknown function", lambda: _no_function(name), where)
            values = []
            for argument in arguments:
                values.append(argument(scope))
            if expand and not _expand_last(values, place(node.arguments[-1])):
                return UNKNOWN
            return invoke(values, scope)
        except Failure as failure:
            raise failure.giving(UNKNOWN) from None
        except FunctionError as problem:
            position = problem.position
            blamed = node if position is None else node.arguments[min(position, len(arguments) - 1)]
            raise _explained(problem, name, values, place(blamed)) from None
        except DiagnosticError as problem:
            raise DiagnosticError(*[d.at(where) for d in problem.diagnostics]) from None

    return run


def _built_in(name: str, where: Range) -> _Invoke | None:
    if name not in functions.NAMES:
        return None
    call: _Invoke = functions.find(name).call
    if name in functions.CLOCK or name.startswith("template"):
        call = _positioned(name, call, where)
    if name.startswith("file") or name == "templatefile":
        return _reading(call, 2 if name == "fileset" else 1)
    if name in functions.IMPURE:
        return call
    last: tuple[list[Value], Value] = [], UNKNOWN

    def invoke(values: list[Value], scope: Scope) -> Value:
        """Remembers one result, so that `keys(large)` is not worked out for each instance."""
        nonlocal last
        if not values or not isinstance(values[0], _CONTAINERS) or len(values[0]) < LARGE:
            return call(values, scope)
        given, result = last
        if len(given) != len(values) or not all(map(is_, given, values)):
            result = call(values, scope)
            last = values, result
        return result

    return invoke


def _reading(call: _Invoke, path_arguments: int) -> _Invoke:
    """The paths that functions read are stored, so an ephemeral one is left out of them."""

    def invoke(values: list[Value], scope: Scope) -> Value:
        if any(map(has_ephemeral, values[:path_arguments])):
            environment = structs.replace(scope.environment, paths_read=set())
            scope = structs.replace(scope, environment=environment)
        return call(values, scope)

    return invoke


def _positioned(name: str, call: _Invoke, where: Range) -> _Invoke:
    """Tells a function that may keep a value, or a template that may call one, where it is."""
    place = os.path.basename(where.file.name), where.start

    def invoke(values: list[Value], scope: Scope) -> Value:
        environment = scope.environment
        if name in functions.CLOCK:
            environment.clock_calls.add(name)
        if environment.kept and any(map(has_ephemeral, values)):
            # Nothing that is derived from an ephemeral value may be stored.
            scope = structs.replace(scope, environment=structs.replace(environment, kept=None))
        return call(values, scope.nested(place))

    return invoke


def _no_function(name: str) -> str:
    if name in ("list", "map"):
        return (
            f"{name}() is no longer available. Write the value in brackets or braces, and wrap it "
            f"in to{name}() if its type matters."
        )
    return f'There is no function named "{name}".{suggest(name, functions.NAMES)}'


def _explained(problem: FunctionError, name: str, values: list[Value], where: Range) -> Failure:
    def detail() -> str:
        hidden = any(map(has_sensitive, values))
        return f"In {name}(): {problem.reason}{'' if hidden else problem.details}."

    return Failure(problem.summary, detail, where)


def _expand_last(values: list[Value], where: Range) -> bool:
    """Replaces the last value by its elements. False if they are not yet known."""
    last = values.pop()
    items = unmark(last)
    if isinstance(items, list):
        values += [with_marks(marks_of(last), item) for item in items]
        return True
    kinds = (Kind.LIST, Kind.SET, Kind.TUPLE)
    if isinstance(items, Unknown) and (items.type is DYNAMIC or type_of(items).kind in kinds):
        return False
    detail = 'The argument before "..." must be a list, set or tuple, and not null.'
    raise Failure("Invalid expanding argument value", detail, where)


def _provider_function(name: str, where: Range) -> _Invoke:
    provider, _, function = name.removeprefix("provider::").rpartition("::")

    def invoke(values: list[Value], scope: Scope) -> Value:
        if scope.call_provider is None or not provider:
            detail = (
                f"{name} is not available here. Call a provider's function as "
                "provider::NAME::FUNCTION."
            )
            raise Failure("Call to unknown function", detail, where)
        try:
            return scope.call_provider(provider, function, values)
        except DiagnosticError as problem:
            first = problem.diagnostics[0]
            hidden = any(map(has_sensitive, values))
            detail = f"{name} failed on a sensitive argument." if hidden else first.detail
            raise Failure(first.summary, detail, first.range or where) from None

    return invoke


def _guard(name: str, arguments: Sequence[Run], expand: bool, where: Range) -> Run:
    """Compiles `try` or `can`. A result with an unknown in it may yet fail, so it is unknown."""
    is_try = name == "try"

    def run(scope: Scope) -> Value:
        if not arguments or (len(arguments) > 1 and not is_try):
            wanted = "at least one argument" if is_try else "one argument"
            raise Failure("Wrong number of function arguments", f"{name}() takes {wanted}.", where)
        failures = []
        for argument in _expanded(arguments, scope, where) if expand else arguments:
            try:
                value = argument(scope)
            except Failure as failure:
                failures.append(failure.with_traceback(None))
                continue
            if has_unknown(value):
                return UNKNOWN if is_try else Unknown(BOOL)
            return value if is_try else True
        if not is_try:
            return False
        raise Failure("Error in function call", lambda: _none_succeeded(failures), where)

    return run


def _expanded(arguments: Sequence[Run], scope: Scope, where: Range) -> list[Run]:
    values = [arguments[-1](scope)]
    if not _expand_last(values, where):
        values = [UNKNOWN]
    return [*arguments[:-1], *map(constant, values)]


def _none_succeeded(failures: Sequence[Failure]) -> str:
    reasons = [f"\n- {d.summary}: {d.detail}" for f in failures for d in f.diagnostics()[:1]]
    return "In try(): no expression succeeded." + "".join(reasons)


def _convert(compiler: Compiler, node: nodes.Call) -> Run:
    def default(term: nodes.Term) -> Value:
        require_constant(*find_uses(term, compiler.file), compiler.place(term))
        return compiler.compile(term)(NO_SCOPE)

    where = compiler.place(node)
    if len(node.arguments) != 2 or node.expand:
        detail = "convert() takes a value and a type, as in convert(x, list(string))."
        raise DiagnosticError(*Failure("Invalid function call", detail, where).diagnostics())
    argument = compiler.compile(node.arguments[0])
    constraint = ConstraintReader(compiler.place, default).read(node.arguments[1])

    def run(scope: Scope) -> Value:
        try:
            return constraint.apply(argument(scope))
        except ConversionError as problem:
            raise Failure("Invalid function argument", f"In convert(): {problem}.", where) from None

    return run
