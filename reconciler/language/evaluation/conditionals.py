"""The conditional operator. Both branches are evaluated: together they give the type and mark."""

from __future__ import annotations

from reconciler.language.convert import ConversionError, convert, unify
from reconciler.language.diagnostics import Range
from reconciler.language.evaluation.failures import Compiler, Failure, Run, attempt
from reconciler.language.evaluation.literals import required
from reconciler.language.scope import Scope
from reconciler.language.syntax import nodes
from reconciler.language.types import BOOL, COLLECTIONS, DYNAMIC, NUMBER, Kind, Type, described
from reconciler.language.unknowns import bounded, length_bounds, never_null, number_bounds
from reconciler.language.values import (
    Null,
    Unknown,
    Value,
    has_sensitive,
    marks_of,
    type_of,
    unmark,
    with_marks,
)

_INCONSISTENT = "Inconsistent conditional result types"
_PRIMITIVE_CLASSES = (str, int, bool)


def compile_conditional(compiler: Compiler, node: nodes.Conditional) -> Run:
    condition = compiler.compile(node.condition)
    if_true, if_false = compiler.compile(node.if_true), compiler.compile(node.if_false)
    where, condition_place = compiler.place(node), compiler.place(node.condition)

    def run(scope: Scope) -> Value:
        test, failed = attempt(condition, scope)
        yes, yes_failed = attempt(if_true, scope)
        no, no_failed = attempt(if_false, scope)
        usual = type(test) is bool and not (failed or (yes_failed if test else no_failed))
        if usual and type(yes) is type(no) and type(yes) in _PRIMITIVE_CLASSES:
            return yes if test else no
        try:
            type_ = _result_type(yes, no, where)
        except Failure as failure:
            # The mismatch may be only a result of the other error.
            raise (failed or failure).giving(failure.partial) from None
        try:
            known = unmark(test)
            if not isinstance(known, Unknown | bool):
                known = required(known, BOOL, "Invalid condition", condition_place)
            if isinstance(known, Unknown):
                result = _either(unmark(yes), unmark(no), type_)
            else:
                failed = failed or (yes_failed if known else no_failed)
                result = _chosen(yes if known else no, type_, where)
        except Failure as failure:
            raise (failed or failure).giving(Unknown(type_)) from None
        result = with_marks(marks_of(test) | marks_of(yes) | marks_of(no), result)
        if failed:
            raise failed.giving(result)
        return result

    return run


def _result_type(yes: Value, no: Value, where: Range) -> Type:
    a, b = type_of(yes), type_of(no)
    if a is DYNAMIC or b is DYNAMIC:
        if a is DYNAMIC and isinstance(yes, Null):
            return b
        return a if b is DYNAMIC and isinstance(no, Null) else DYNAMIC
    found = unify((a, b))
    if found is None:
        hidden = has_sensitive(yes) or has_sensitive(no)
        raise Failure(_INCONSISTENT, lambda: _mismatch(a, b, hidden), where)
    return found


def _mismatch(a: Type, b: Type, hide_names: bool) -> str:
    if a.kind is b.kind is Kind.OBJECT and not hide_names:
        if lone := sorted(a.attributes.keys() ^ b.attributes.keys()):
            return f'Only one of the two results has the attribute "{lone[0]}".'
        for name, inner in a.attributes.items():
            if unify((inner, b.attributes[name])) is None:
                return f'At attribute "{name}": {_mismatch(inner, b.attributes[name], False)}'
    if a.kind is b.kind and a.kind not in COLLECTIONS:
        return f"The two results are {a.kind}s whose elements have no common type."
    return f"The true result is {described(a)} and the false one is {described(b)}."


def _chosen(value: Value, type_: Type, where: Range) -> Value:
    try:
        return convert(value, type_)
    except ConversionError as problem:
        raise Failure(_INCONSISTENT, f"The result has the wrong type: {problem}.", where) from None


def _either(yes: Value, no: Value, type_: Type) -> Value:
    """Returns what is known of the result whichever branch is taken."""
    if isinstance(yes, Null) and isinstance(no, Null):
        return Null(type_)
    not_null = never_null(yes) and never_null(no) and type_ is not DYNAMIC
    alike = type_of(yes) is type_of(no)
    if not alike or not (type_ is NUMBER or type_.kind in COLLECTIONS):
        return Unknown(type_, not_null)
    bounds = number_bounds if type_ is NUMBER else length_bounds
    lows, highs = zip(
        *[bounds(Unknown(type_) if isinstance(side, Null) else side) for side in (yes, no)],
        strict=True,
    )
    return bounded(type_, not_null, min(lows), max(highs))
