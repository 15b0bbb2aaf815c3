"""Values written as the language's own literals, as `output` and `console` show them."""

from __future__ import annotations

from decimal import Decimal

from reconciler.engine.secrets import MASK
from reconciler.language.addresses import quote
from reconciler.language.numbers import number_text
from reconciler.language.types import COLLECTIONS, PRIMITIVES
from reconciler.language.values import List, Map, Null, Sensitive, Set, Unknown, Value
from reconciler.reports.lines import printable

UNKNOWN_TEXT = "(known after apply)"
_CONVERSIONS: dict[type, str] = {List: "tolist", Set: "toset", Map: "tomap"}


def scalar_text(value: Value) -> str:
    """Anything but a container, on one line."""
    if isinstance(value, str):
        return printable(quote(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | Decimal):
        return number_text(value)
    if isinstance(value, Sensitive):
        return MASK
    return UNKNOWN_TEXT if isinstance(value, Unknown) else "null"


def value_text(value: Value, indent: str = "") -> str:
    """The value with its type made visible, over as many lines as it needs."""
    inner = indent + "  "
    if isinstance(value, dict):
        items = [
            f"{inner}{scalar_text(k)} = {value_text(value[k], inner)}\n" for k in sorted(value)
        ]
        text = f"{{\n{''.join(items)}{indent}}}" if items else "{}"
    elif isinstance(value, list):
        items = [f"{inner}{value_text(item, inner)},\n" for item in value]
        text = f"[\n{''.join(items)}{indent}]" if items else "[]"
    elif isinstance(value, str) and "\n" in value:
        return _heredoc(value, indent)
    else:
        return _null_text(value) if isinstance(value, Null) else scalar_text(value)
    conversion = _CONVERSIONS.get(type(value))
    return f"{conversion}({text})" if conversion else text


def _null_text(null: Null) -> str:
    kind = null.type.kind
    if kind in PRIMITIVES:
        return f"to{kind}(null)"
    if kind in COLLECTIONS:
        return f"to{kind}(null) /* of {null.type.element} */"
    return "null" if kind == "dynamic" else f"null /* {kind} */"


def _heredoc(text: str, indent: str) -> str:
    lines = [printable(line) for line in text.split("\n")]
    taken = {line.strip() for line in lines}
    marker = "EOT"
    while marker in taken:
        marker += "_"
    body = "".join([f"{indent}{line}\n" for line in lines])
    return f"<<{'-' if indent else ''}{marker}\n{body}{indent}{marker}"
