"""Reading a block's arguments, where null and absent mean the same."""

from __future__ import annotations

from collections.abc import Sequence

from reconciler.language.diagnostics import Diagnostic
from reconciler.language.values import NULL, Null, Object, Unknown, unmark


def text(config: Object, name: str) -> str:
    value = config.get(name)
    return value if isinstance(value, str) else ""


def texts(config: Object, name: str) -> list[str]:
    value = config.get(name)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def exactly_one(config: Object, provisioner: str, names: Sequence[str]) -> Sequence[Diagnostic]:
    """Requires exactly one of the arguments. An unknown one passes, since it may be null."""
    values = {name: unmark(config.get(name, NULL)) for name in names}
    possible = [name for name, value in values.items() if not isinstance(value, Null)]
    certain = [name for name in possible if not isinstance(values[name], Unknown)]
    if possible and len(certain) <= 1:
        return ()
    choices = f"{', '.join(names[:-1])} or {names[-1]}"
    found = f"has {' and '.join(certain)}" if certain else "has none"
    detail = f"It takes exactly one of {choices}, and {found}."
    return [Diagnostic(f"Invalid {provisioner} provisioner", detail, path=tuple(certain[1:2]))]


def unix_lines(script: str) -> str:
    """Converts CRLF to LF, since a Unix shell would take each CR for part of a word.

    A CRLF among other line endings, or in a last line that has none, was put there on purpose.
    """
    whole = script.endswith("\r\n") and script.count("\n") == script.count("\r\n")
    return script.replace("\r\n", "\n") if whole else script
