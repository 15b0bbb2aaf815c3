"""Tells from the syntax how many bits of precision Terraform gives an operand.

Most numbers have 512, but counts have 64 and the results of `pow` and `log` 53, and a quotient has
no more than its wider operand. Values are plain numbers and do not carry this, so it is lost once
a number passes through a name.
"""

from __future__ import annotations

from reconciler.language.numbers import DOUBLE_PRECISION, PRECISION
from reconciler.language.syntax import nodes

COUNT_PRECISION = 64
_BY_FUNCTION = {
    **dict.fromkeys(("length", "index"), COUNT_PRECISION),
    **dict.fromkeys(("pow", "log"), DOUBLE_PRECISION),
}


def bits_of(term: nodes.Term) -> int:
    match term:
        case nodes.Call():
            return _BY_FUNCTION.get(term.name.removeprefix("core::"), PRECISION)
        case nodes.Traversal(source=nodes.Name(name="count")):
            return COUNT_PRECISION
        case nodes.Group(inner=inner) | nodes.Unary(operand=inner):
            return bits_of(inner)
        case nodes.Operation() if "*" not in term.operators:
            return max(map(bits_of, term.operands))
    return PRECISION
