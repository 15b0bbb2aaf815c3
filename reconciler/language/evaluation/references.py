"""The names and functions that an expression uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from reconciler.language.body import REPETITION_NAMES, Expression, Reference
from reconciler.language.diagnostics import Range, SourceFile, error
from reconciler.language.numbers import parse_number
from reconciler.language.syntax import nodes
from reconciler.language.syntax.nodes import GetAttribute, GetIndex, Name, Step, Term

_MakeExpression: TypeAlias = Callable[[Term, SourceFile], Expression]
_NAMES_AFTER = {"self": 0, "data": 2, "ephemeral": 2, "resource": 2}
"""How many names complete a subject, where that is not one."""
_NOTHING: tuple[Sequence[Reference], frozenset[str]] = ((), frozenset())


def subject_of(root: str, steps: Sequence[Step]) -> tuple[str, int]:
    """The key in `Scope.symbols`, and how many steps the value found there already stands for."""
    needed = _NAMES_AFTER.get(root, 1)
    names = [step.name for step in steps[:needed] if type(step) is GetAttribute]
    if len(names) < needed:
        return root, 0
    if root == "module":
        after = 2 if len(steps) > 1 and constant_key(steps[1]) is not None else 1
        names += [step.name for step in steps[after : after + 1] if type(step) is GetAttribute]
    return ".".join(names if root == "resource" else [root, *names]), needed


def constant_key(step: Step) -> str | int | None:
    """The key of an index that is a plain string or a whole number."""
    if type(step) is GetIndex:
        if type(step.key) is nodes.Text:
            return step.key.value
        if type(step.key) is nodes.Numeral and type(key := parse_number(step.key.digits)) is int:
            return key
    return None


def require_constant(references: Sequence[Reference], calls: frozenset[str], where: Range) -> None:
    if references:
        detail = "Only a fixed value is allowed here. If this is text, put it in quotes."
        raise error("Variables not allowed", detail, references[0].range)
    if calls:
        raise error("Function calls not allowed", "Only a fixed value is allowed here.", where)


def find_uses(
    term: Term, file: SourceFile, expression: _MakeExpression | None = None
) -> tuple[Sequence[Reference], frozenset[str]]:
    """`expression` makes each `Reference.index`."""
    if type(term) in (nodes.Text, nodes.Numeral, nodes.Keyword):
        return _NOTHING
    references, calls = [], set()
    waiting: list[tuple[Term, frozenset[str]]] = [(term, frozenset())]
    looked_up: dict[int, Term] = {}
    """By the identity of the first argument of a `lookup`: its key."""
    while waiting:
        node, bound = waiting.pop()
        if type(node) is Name:
            if node.name not in bound:
                references.append(_reference(node, (), file, None, None))
        elif type(node) is nodes.Traversal:
            waiting += [(s.key, bound) for s in reversed(node.steps) if type(s) is GetIndex]
            if type(node.source) is not Name:
                waiting.append((node.source, bound))
            elif node.source.name not in bound:
                make = expression if REPETITION_NAMES.isdisjoint(bound) else None
                key = looked_up.get(id(node)) if looked_up else None
                references.append(_reference(node.source, node.steps, file, make, key))
        elif type(node) is nodes.For:
            inside = bound | {node.key_name, node.value_name}
            waiting += [(part, inside) for part in (node.condition, node.item, node.key) if part]
            waiting.append((node.collection, bound))
        elif type(node) is not nodes.Text:
            if type(node) is nodes.Call:
                calls.add(name := node.name.removeprefix("core::"))
                if name == "lookup" and len(node.arguments) > 1 and not node.expand:
                    looked_up[id(node.arguments[0])] = node.arguments[1]
            waiting += [(part, bound) for part in reversed(_parts(node))]
    return references, frozenset(calls)


def _parts(node: Term) -> Sequence[Term]:
    match node:
        case nodes.Template():
            return node.parts
        case nodes.ObjectLiteral():
            return [*(key for key in node.keys if type(key) is not Name), *node.items]
        case nodes.Call():
            # The second argument of `convert` is a type.
            is_cast = node.name in ("convert", "core::convert")
            return node.arguments[:1] if is_cast else node.arguments
        case nodes.TupleLiteral():
            return node.items
        case nodes.Operation():
            return node.operands
        case nodes.Conditional():
            return node.condition, node.if_true, node.if_false
        case nodes.Group(inner=part) | nodes.Unary(operand=part) | nodes.Repetition(loop=part):
            return (part,)
    return ()


def _reference(
    root: Name,
    steps: Sequence[Step],
    file: SourceFile,
    expression: _MakeExpression | None,
    index_key: Term | None,
) -> Reference:
    """`index_key` is the key that is looked up in the value of the whole traversal."""
    constant: list[str | int] = [root.name]
    end = root.end
    for step in steps:
        key = step.name if type(step) is GetAttribute else constant_key(step)
        if key is None:
            index_key = step.key if type(step) is GetIndex else None
            break
        constant.append(key)
        end = step.end
    subject = subject_of(root.name, steps)[0]
    if root.name == "resource" and subject != root.name:
        del constant[0]
    index = expression(index_key, file) if expression and index_key is not None else None
    return Reference(subject, tuple(constant), Range(file, root.start, end), index)
