"""Reads expressions for their shape, without evaluating them, in both syntaxes."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from reconciler.language.addresses import quote
from reconciler.language.body import Expression
from reconciler.language.constraints import Constraint, ConstraintReader
from reconciler.language.diagnostics import DiagnosticError, Range
from reconciler.language.evaluation.references import require_constant
from reconciler.language.expressions import JsonExpression, NativeExpression, syntax_errors_in
from reconciler.language.scope import NO_SCOPE
from reconciler.language.syntax import nodes
from reconciler.language.values import Value


class Index(Struct, frozen=True):
    """A step in brackets."""

    key: Expression


def as_keyword(expression: Expression) -> str | None:
    """Returns the name if the expression is a bare one, `true`, `false` and `null` included."""
    node = _as_code(expression).node
    return node.name if isinstance(node, nodes.Name | nodes.Keyword) else None


def as_traversal(expression: Expression) -> tuple[str | Index, ...] | None:
    code = _as_code(expression)
    node = code.node
    if isinstance(node, nodes.Name):
        return (node.name,)
    if not isinstance(node, nodes.Traversal) or not isinstance(node.source, nodes.Name):
        return None
    steps: list[str | Index] = [node.source.name]
    for step in node.steps:
        if isinstance(step, nodes.Splat):
            return None
        if isinstance(step, nodes.GetAttribute):
            steps.append(step.name)
        else:
            steps.append(Index(NativeExpression(step.key, code.file)))
    return tuple(steps)


def as_list(expression: Expression) -> Sequence[Expression] | None:
    own = _own(expression)
    if not isinstance(own.node, nodes.TupleLiteral):
        return None
    return [type(own)(item, own.file) for item in own.node.items]


def as_pairs(expression: Expression) -> Sequence[tuple[Expression, Expression]] | None:
    """A key that is a bare name is a keyword and a traversal, and evaluates to its own text."""
    own = _own(expression)
    if not isinstance(own.node, nodes.ObjectLiteral):
        return None
    key_class = JsonExpression if isinstance(own, JsonExpression) else _Key
    pairs = zip(own.node.keys, own.node.items, strict=True)
    return [(key_class(key, own.file), type(own)(item, own.file)) for key, item in pairs]


def as_string_literal(expression: Expression) -> str | None:
    node = _own(expression).node
    return node.value if isinstance(node, nodes.Text) else None


def constant(expression: Expression) -> Value:
    """The value of an expression with no references or calls. JSON strings are plain text."""
    own = _own(expression)
    if isinstance(own, JsonExpression):
        own = NativeExpression(own.node, own.file)
    require_constant(own.references, own.calls, own.range)
    return own.evaluate(NO_SCOPE)


def parse_constraint(expression: Expression) -> Constraint:
    """Reads the `type` of a variable. Raises DiagnosticError."""
    code = _as_code(expression)
    return ConstraintReader(
        lambda node: Range(code.file, node.start, node.end),
        lambda node: constant(NativeExpression(node, code.file)),
    ).read(code.node)


def native_source(expression: Expression) -> str:
    """Returns source text that `parse_expression` reads back with the same meaning."""
    if isinstance(expression, JsonExpression):
        return _from_json(expression.node, expression)
    text = expression.range.text
    return f"{text}\n" if "<<" in text and "\n" in text else text


class _Key(NativeExpression):
    __slots__ = ()

    @property
    def term(self) -> nodes.Term:
        return nodes.key_term(self.node)


def _own(expression: Expression) -> NativeExpression:
    assert isinstance(expression, NativeExpression)
    return expression


def _as_code(expression: Expression) -> NativeExpression:
    """JSON writes names, addresses and types as strings of native syntax."""
    own = _own(expression)
    if not isinstance(own, JsonExpression) or not isinstance(own.node, nodes.Text):
        return own
    from reconciler.language.syntax.parser import parse_term

    try:
        with syntax_errors_in(own.file):
            return NativeExpression(parse_term(own.node.value, own.node.start + 1), own.file)
    except DiagnosticError:
        return own


def _from_json(node: nodes.Term, whole: JsonExpression) -> str:
    if isinstance(node, nodes.TupleLiteral):
        return f"[{', '.join([_from_json(item, whole) for item in node.items])}]"
    if isinstance(node, nodes.ObjectLiteral):
        pairs = zip(node.keys, node.items, strict=True)
        inside = [f"{_from_json(key, whole)} = {_from_json(item, whole)}" for key, item in pairs]
        return f"{{{', '.join(inside)}}}"
    if isinstance(node, nodes.Text):
        term = JsonExpression(node, whole.file).term
        return f'"{_requoted(term, node, top=True)}"'
    return whole.file.text[node.start : node.end]


def _requoted(term: nodes.Term, string: nodes.Text, top: bool = False) -> str:
    """A template from a JSON string, as the inside of a quoted one."""

    def code(node: nodes.Term) -> str:
        text = string.value[node.start - string.start - 1 : node.end - string.start - 1]
        return f"{text}\n" if "\n" in text else text

    if isinstance(term, nodes.Text):
        # A last $ or % would escape a sequence that follows it.
        text = quote(term.value)[1:-1]
        return f"{text[:-1]}\\u{ord(text[-1]):04x}" if text.endswith(("$", "%")) else text
    if isinstance(term, nodes.Template):
        inside = "".join([_requoted(part, string) for part in term.parts])
        # A lone interpolation would keep its type, where this template gives a string.
        return inside + '${""}' if top and inside.startswith("${") else inside
    if isinstance(term, nodes.Repetition):
        loop = term.loop
        names = ", ".join(filter(None, (loop.key_name, loop.value_name)))
        body = _requoted(loop.item, string)
        return f"%{{for {names} in {code(loop.collection)}}}{body}%{{endfor}}"
    if isinstance(term, nodes.Conditional) and code(term).startswith("%{"):
        yes, no = _requoted(term.if_true, string), _requoted(term.if_false, string)
        return f"%{{if {code(term.condition)}}}{yes}%{{else}}{no}%{{endif}}"
    return f"${{{code(term.inner if top and isinstance(term, nodes.Group) else term)}}}"
