"""Keeps sensitive text out of what people see, even where Terraform's rules drop the mark.

Marks have to flow exactly as they do in Terraform, or plans would differ. So beside the marks, a
run remembers each string that ever bore one, and all that it shows is searched for those.
"""

from __future__ import annotations

from msgspec import structs

from reconciler.language.diagnostics import Diagnostic, Range, SourceFile
from reconciler.language.values import Sensitive, Set, Value, has_sensitive, mark, rebuilt

MASK = "(sensitive value)"
_SHORTEST = 4
"""Shorter secrets are matched only as whole values: inside other text they are mostly chance."""


class Secrets:
    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._by_start: dict[str, set[str]] = {}

    def learn(self, value: Value, marked: bool = False) -> None:
        """Remembers the marked strings and numbers in a value."""
        if isinstance(value, Sensitive):
            self.learn(value.value, marked=True)
        elif isinstance(value, dict | list):
            if marked or has_sensitive(value):
                for item in value.values() if isinstance(value, dict) else value:
                    self.learn(item, marked)
        elif marked and (text := _text_of(value)) and text not in self._texts:
            self._texts.add(text)
            # Output arrives line by line, so each line of a key is a secret too.
            for part in (text, *map(str.strip, text.splitlines())):
                if len(part) >= _SHORTEST:
                    self._by_start.setdefault(part[:_SHORTEST], set()).add(part)

    def redact(self, text: str) -> str:
        if not self._by_start:
            return text
        parts, shown, hidden = [], 0, 0
        for at in range(len(text) - _SHORTEST + 1):
            for secret in tuple(self._by_start.get(text[at : at + _SHORTEST], ())):
                if text.startswith(secret, at):
                    if at >= hidden:
                        parts += [text[shown:at], MASK]
                    shown = hidden = max(hidden, at + len(secret))
        return "".join(parts) + text[shown:]

    def mark(self, value: Value) -> Value:
        """The value with a mark around each part that holds a secret."""
        if not self._texts:
            return value
        if isinstance(value, dict):
            if any(self.redact(key) != key for key in value):
                return mark(value)
            return rebuilt(value, {key: self.mark(item) for key, item in value.items()})
        if isinstance(value, list):
            marked = rebuilt(value, map(self.mark, value))
            return mark(value) if isinstance(value, Set) and has_sensitive(marked) else marked
        text = _text_of(value)
        return mark(value) if text in self._texts or self.redact(text) != text else value

    def clean(self, diagnostic: Diagnostic) -> Diagnostic:
        where = diagnostic.range
        if where and (line := where.source_line) and self.redact(line) != line:
            hidden = SourceFile(where.file.name, where.file.text, secret=True)
            where = Range(hidden, where.start, where.end)
        summary, detail = self.redact(diagnostic.summary), self.redact(diagnostic.detail)
        return structs.replace(diagnostic, summary=summary, detail=detail, range=where)


def _text_of(value: Value) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int and abs(value) >= 10 ** (_SHORTEST - 1) else ""
