"""Puts untrusted text into a comment as code, where no forge finds markup, a mention or a link."""

from __future__ import annotations

import re
from collections.abc import Sequence

from reconciler.reports.lines import counted, printable, storable

_LONGEST_LINE = 1000
_FENCE = "```"


def inline(text: str) -> str:
    """It must not start a line, where its backticks could open a block."""
    text = _clean(text) or " "
    return f"{_FENCE} {text} {_FENCE}" if "`" in text else f"`{text}`"


def block(lines: Sequence[str], room: int, language: str = "text") -> str:
    """Keeps the first lines that fit into `room` bytes, and says how many more there are."""
    kept: list[str] = []
    for line in map(_clean, lines):
        if (room := room - len(line.encode()) - 2) < 0:
            break
        # GitLab looks for quick actions and quotes line by line, in older versions even in code.
        kept.append(f" {line}" if line.startswith(("/", ">", "<", "`")) else line)
    parts = ["\n".join([_FENCE + language, *kept, _FENCE])] if kept else []
    if left_out := len(lines) - len(kept):
        parts.append(f"_{counted(left_out, 'more line')} left out to fit the size limit._")
    return "\n\n".join(parts)


def folded(summary: str, content: str) -> str:
    """`summary` is our own text."""
    return f"<details><summary>{summary}</summary>\n\n{content}\n\n</details>"


def _clean(text: str) -> str:
    """Parsers cap the length of a fence, so a long run of backticks is spelt out instead."""
    text = text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"
    text = storable(printable(text))
    return re.sub("`{3,}", lambda run: "\\u0060" * len(run[0]), text)
