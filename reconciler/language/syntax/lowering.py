"""What each rule of the grammar becomes. A function is named after its rule, and takes the
values of the rule's symbols: a token for a terminal, else what that rule's function returned.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from reconciler.language.numbers import parse_number
from reconciler.language.strings import nfc
from reconciler.language.syntax import nodes
from reconciler.language.syntax.nodes import Argument, Node, Section, Step, SyntaxProblem, Term
from reconciler.language.syntax.scanner import Token
from reconciler.language.syntax.templates import Interpolation, Part, assemble

RULES: dict[str, Callable[..., Any]] = {}
_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])
_Loop = tuple[str, str, Term]


def _rule(*names: str) -> Callable[[_Lowering], _Lowering]:
    def register(lower: _Lowering) -> _Lowering:
        RULES.update(dict.fromkeys(names, lower))
        return lower

    return register


def _terms(values: tuple[Any, ...] | list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, Node)]


def gather(first: Any, *rest: Any) -> list[Any]:
    """Collects the items of a rule that lark generates for a `*` in the grammar."""
    values = first if isinstance(first, list) else [first]
    values += rest
    return values


RULES["empty"] = list
RULES["single"] = lambda value: [value]
RULES["first"] = lambda value, _: value
RULES["append"] = lambda values, value, _=None: gather(values, value)
RULES["append_last"] = lambda values, _, value: gather(values, value)
RULES["binary_term"] = lambda operator, operand: (operator[1], operand)
RULES["object_elem"] = lambda key, _, value: (key, value)
RULES["for_cond"] = lambda _, condition: [condition]
RULES["qualified"] = lambda space, _, name: ("NAME", f"{space[1]}::{name[1]}", space[2], name[3])


def items(start: int, end: int, found: list[Argument | Section]) -> nodes.Items:
    arguments: dict[str, Argument] = {}
    sections = []
    for item in found:
        if isinstance(item, Section):
            sections.append(item)
        elif arguments.setdefault(item.name, item) is not item:
            detail = "This argument is already set earlier in the same block. Remove one."
            raise SyntaxProblem("Attribute redefined", detail, item.start, item.end, item.name)
    return nodes.Items(start, end, list(arguments.values()), sections)


@_rule("attribute")
def _attribute(name: Token, _: Token, value: Term) -> Argument:
    return Argument(name[2], name[3], name[1], value)


@_rule("block")
def _block(header: list[Any], left: Token, _: Any, body: list[Any], right: Token) -> Section:
    name, *labels = header
    end = name[3]
    for position, label in enumerate(labels):
        if isinstance(label, nodes.Text):
            labels[position], end = label.value, label.end
        elif isinstance(label, Node):
            detail = "A block's label must be fixed text, with no interpolation or directive."
            raise SyntaxProblem("Invalid block label", detail, label.start, label.end)
        else:
            labels[position], end = label[1], label[3]
    return Section(name[2], end, name[1], tuple(labels), items(left[2], right[3], body))


@_rule("line_block")
def _line_block(header: list[Any], left: Token, *rest: Any) -> Section:
    return _block(header, left, None, list(rest[:-1]), rest[-1])


@_rule("numeral")
def numeral(token: Token) -> Term:
    _, digits, start, end = token
    try:
        parse_number(digits)
    except ValueError as problem:
        raise SyntaxProblem("Invalid number", f"{str(problem).capitalize()}.", start, end) from None
    return nodes.Numeral(start, end, digits)


@_rule("variable")
def _variable(token: Token) -> Term:
    kind = nodes.Keyword if token[1] in ("true", "false", "null") else nodes.Name
    return kind(token[2], token[3], token[1])


@_rule("plain_string")
def _plain_string(token: Token) -> Term:
    return nodes.Text(token[2], token[3], nfc(token[1][1:-1]))


@_rule("string", "heredoc_template")
def _string(left: Token, parts: list[Part], right: Token) -> Term:
    return assemble(parts, left[2], right[3], left[1])


@_rule("interpolation", "template_if_start", "template_else", "template_endif")
@_rule("template_for_start", "template_endfor")
def _insertion(*values: Any) -> Interpolation:
    tokens = [value for value in values if not isinstance(value, Node)]
    words = [token[1] for token in tokens if token[0] in ("IF", "ELSE", "ENDIF", "FOR", "ENDFOR")]
    return Interpolation(
        start=tokens[0][2],
        end=tokens[-1][3],
        keyword=words[0] if words else "",
        term=next(iter(_terms(values)), None),
        names=[token[1] for token in tokens if token[0] == "NAME"],
        strips_before=isinstance(values[1], tuple) and values[1][1] == "~",
        strips_after=isinstance(values[-2], tuple) and values[-2][1] == "~",
    )


@_rule("group")
def _group(left: Token, inner: Term, right: Token) -> Term:
    return nodes.Group(left[2], right[3], inner)


@_rule("unary_op")
def _unary(operator: Token, operand: Term) -> Term:
    return nodes.Unary(operator[2], operand.end, operator[1], operand)


@_rule("binary_op")
def _binary(left: Term, rest: tuple[str, Term]) -> Term:
    operator, right = rest
    if not isinstance(left, nodes.Operation):
        return nodes.Operation(left.start, right.end, [left, right], [operator])
    left.operands.append(right)
    left.operators.append(operator)
    left.end = right.end
    return left


@_rule("conditional")
def _conditional(condition: Term, _: Token, if_true: Term, __: Token, if_false: Term) -> Term:
    return nodes.Conditional(condition.start, if_false.end, condition, if_true, if_false)


@_rule("get_attr")
def _get_attribute(dot: Token, name: Token) -> Step:
    return nodes.GetAttribute(dot[2], name[3], nfc(name[1]))


@_rule("braces_index")
def _index(left: Token, key: Term, right: Token) -> Step:
    return nodes.GetIndex(left[2], right[3], key)


@_rule("short_index")
def _dotted_index(dot: Token, digits: Token) -> Step:
    return nodes.GetIndex(dot[2], digits[3], numeral(digits), dotted=True)


@_rule("attr_splat", "full_splat")
def _splat(*tokens: Token) -> Step:
    return nodes.Splat(tokens[0][2], tokens[-1][3], full=tokens[0][1] == "[")


@_rule("step")
def _step(source: Term, step: Step) -> Term:
    if not isinstance(source, nodes.Traversal):
        return nodes.Traversal(source.start, step.end, source, [step])
    if isinstance(step, nodes.Splat) and not step.full:
        earlier = next((s for s in reversed(source.steps) if not nodes.is_dotted(s)), None)
        if isinstance(earlier, nodes.Splat) and not earlier.full:
            detail = "One .* cannot follow another. Use [*] for both."
            raise SyntaxProblem("Nested splat expression not allowed", detail, step.start, step.end)
    source.steps.append(step)
    source.end = step.end
    return source


@_rule("function_call")
def _call(name: Token, _: Token, *rest: Any) -> Term:
    arguments = rest[0] if len(rest) > 1 else []
    expand = len(rest) == 3 and rest[1][1] == "..."
    return nodes.Call(name[2], rest[-1][3], name[1], arguments, expand)


@_rule("tuple")
def _tuple(left: Token, *rest: Any) -> Term:
    return nodes.TupleLiteral(left[2], rest[-1][3], _terms(gather(*rest)))


@_rule("object")
def _object(left: Token, pairs: list[tuple[Term, Term]], *rest: Any) -> Term:
    pairs += rest[:-1]
    keys, values = [key for key, _ in pairs], [value for _, value in pairs]
    return nodes.ObjectLiteral(left[2], rest[-1][3], keys, values)


@_rule("for_intro")
def _loop(*values: Any) -> _Loop:
    return values[1][1] if len(values) == 7 else "", values[-4][1], values[-2]


@_rule("for_tuple_expr")
def _for_tuple(left: Token, loop: _Loop, item: Term, *rest: Any) -> nodes.For:
    condition = next((value[0] for value in rest if isinstance(value, list)), None)
    return nodes.For(left[2], rest[-1][3], *loop, item, condition=condition)


@_rule("for_object_expr")
def _for_object(left: Token, loop: _Loop, key: Term, _: Token, item: Term, *rest: Any) -> Term:
    made = _for_tuple(left, loop, item, *rest)
    made.key, made.grouped = key, rest[0][0] == "ELLIPSIS"
    return made
