"""`{dir}`, `{file}`, `{1}`, `{2}` and so on, by which one entry describes many stacks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{)?(?P<name>dir|file|[0-9]+)\}(?(escaped)\})")


def placeholders_in(text: str) -> set[str]:
    """Returns the names of the placeholders in the text, without their braces."""
    return {found["name"] for found in _PLACEHOLDER.finditer(text) if not found["escaped"]}


def fill(text: str, values: Mapping[str, str]) -> str:
    """`{{1}}` stands for the text `{1}`. Braces around a name that has no value are left alone."""

    def replacement(found: re.Match[str]) -> str:
        if found["name"] not in values:
            return found[0]
        return found[0][1:-1] if found["escaped"] else values[found["name"]]

    return _PLACEHOLDER.sub(replacement, text)


def fill_all(text: str, value: str) -> str:
    """Gives every placeholder the same value."""
    return fill(text, dict.fromkeys(placeholders_in(text), value))


def fill_nested(data: Any, values: Mapping[str, str]) -> Any:
    """Fills the texts in a variable's value, at any depth."""
    if isinstance(data, dict):
        return {key: fill_nested(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [fill_nested(item, values) for item in data]
    return fill(data, values) if isinstance(data, str) else data
