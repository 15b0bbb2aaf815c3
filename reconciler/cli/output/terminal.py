"""Writes reports and diagnostics, and asks questions. Only a terminal gets colours."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO
from unicodedata import combining, east_asian_width

import click

from reconciler.language.diagnostics import Diagnostic, Range, Severity
from reconciler.language.plain import dumps
from reconciler.reports.lines import FORCES_REPLACEMENT, Line, LineKind, counted, printable
from reconciler.system.limits import MAX_SHOWN_DIAGNOSTICS

BOLD, FAINT, RED, GREEN, YELLOW, MAGENTA, CYAN = "1", "2", "31", "32", "33", "35", "36"
_WHOLE_LINE = {LineKind.HEADING: BOLD, LineKind.NOTE: FAINT, LineKind.WARNING: YELLOW}
_SIGN = {
    LineKind.ADD: GREEN,
    LineKind.REMOVE: RED,
    LineKind.CHANGE: YELLOW,
    LineKind.REPLACE: MAGENTA,
    LineKind.READ: CYAN,
}
_WIDEST_SOURCE = 160


class Terminal:
    def __init__(self, no_color: bool = False, compact_warnings: bool = False) -> None:
        plain = no_color or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._coloured = {s for s in (sys.stdout, sys.stderr) if not plain and s.isatty()}
        self._compact_warnings = compact_warnings
        self.hide_keys: Callable[[str], str] = str
        """Masks the secrets in the instance keys of addresses."""

    def say(self, text: str = "", style: str = "", err: bool = False) -> None:
        stream = sys.stderr if err else sys.stdout
        write(self._paint(text, style, stream) + "\n", stream)

    def lines(self, lines: Iterable[Line]) -> None:
        coloured = sys.stdout in self._coloured
        text = "".join([f"{self._styled(line) if coloured else line.text}\n" for line in lines])
        write(self.hide_keys(text))

    def json(self, data: Any, indent: int = 0) -> None:
        sys.stdout.buffer.write(dumps(data, indent).rstrip() + b"\n")
        sys.stdout.buffer.flush()

    def diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Writes to standard error, warnings first, so that the errors end up in view."""
        for severity in (Severity.WARNING, Severity.ERROR):
            found = [item for item in diagnostics if item.severity is severity]
            texts = [*dict.fromkeys(map(self._diagnostic, found[:MAX_SHOWN_DIAGNOSTICS]))]
            if (more := len(found) - MAX_SHOWN_DIAGNOSTICS) > 0:
                texts.append(f"\nAnd {counted(more, f'more {severity}')}.\n")
            write("".join(texts), sys.stderr)

    def ask(self, question: str, explanation: str, hidden: bool = False) -> str:
        self.say(f"\n{printable(question)}", BOLD, err=True)
        for line in explanation.splitlines():
            self.say(f"  {printable(line)}", err=True)
        prompt = "\n  Enter a value: "
        if hidden:
            return click.termui.hidden_prompt_func(prompt)
        write(prompt, sys.stderr)
        answer = input()
        self.say(err=True)
        return answer

    def _paint(self, text: str, style: str, stream: TextIO) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if style and stream in self._coloured else text

    def _styled(self, line: Line) -> str:
        if line.kind not in _SIGN:
            return self._paint(line.text, _WHOLE_LINE.get(line.kind, ""), sys.stdout)
        sign = line.text.split(maxsplit=1)[0]
        text = line.text.replace(sign, self._paint(sign, _SIGN[line.kind], sys.stdout), 1)
        if text.endswith(FORCES_REPLACEMENT):
            remark = self._paint(FORCES_REPLACEMENT, RED, sys.stdout)
            return text.removesuffix(FORCES_REPLACEMENT) + remark
        return text

    def _diagnostic(self, diagnostic: Diagnostic) -> str:
        colour = RED if diagnostic.is_error else YELLOW
        label = self._paint(f"{diagnostic.severity.title()}:", f"{BOLD};{colour}", sys.stderr)
        title = f"{label} {self._paint(printable(diagnostic.summary), BOLD, sys.stderr)}"
        where = diagnostic.range
        if self._compact_warnings and not diagnostic.is_error:
            return f"{title} ({printable(str(where))})\n" if where else f"{title}\n"
        place = [printable(f"  with {diagnostic.address}")] if diagnostic.address else []
        if where is not None:
            place += self._source(where, colour)
        detail = [printable(line) for line in diagnostic.detail.strip().splitlines()]
        return "\n" + "\n\n".join([title, *("\n".join(p) for p in (place, detail) if p)]) + "\n"

    def _source(self, where: Range, colour: str) -> list[str]:
        position = printable(f"  on {where.file.name} line {where.line}")
        if (source := where.source_line) is None:
            return [f"{position}, column {where.column}"]
        start = where.column - 1
        first = max(0, min(start - _WIDEST_SOURCE // 2, len(source) - _WIDEST_SOURCE))
        last = first + _WIDEST_SOURCE
        end = min(start + where.end - where.start, last)
        before, span, after = (
            printable(part.replace("\t", "  "))
            for part in (source[first:start], source[start:end], source[end:last])
        )
        before = f"{where.line:>4}: {'...' if first else ''}{before}"
        underline = self._paint("^" * max(1, _width(span)), colour, sys.stderr)
        return [
            f"{position}:",
            f"{before}{span}{after}{'...' if last < len(source) else ''}",
            " " * _width(before) + underline,
        ]


def write(text: str, stream: TextIO | None = None) -> None:
    """Writes UTF-8 whatever the locale is, like the files that the text comes from."""
    stream = stream or sys.stdout
    stream.buffer.write(text.encode(errors="replace"))
    stream.buffer.flush()


def _width(text: str) -> int:
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
