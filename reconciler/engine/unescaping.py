"""Reduces text to a form that stays the same however the text is quoted or escaped.

Shells, JSON, Go, Python, SQL, URLs and HTML all do two things to a string: they write a character
as a code, and they insert quoting characters. So every code is decoded, again and again until none
is left, and then every quoting character is dropped. It does not matter which scheme was used or
in which order, nor that a literal `\\n` is decoded wrongly, because a secret and the text that is
searched for it get the same treatment.
"""

from __future__ import annotations

import re
from bisect import bisect_right

_QUOTING = "\\'\"`$%^\r\u2018\u2019\u201c\u201d"
_SPACES = "+\n\t"
_REDUCED = str.maketrans(_SPACES, " " * len(_SPACES), _QUOTING)
_DEEPEST = 8
"""Bounds the passes over a text. Backslashes that were doubled any number of times take one."""
_LONGEST_CODE = 48
"""The codes of one character, or a colour with both of its layers in RGB."""
_CONTROLS = dict(zip("abefnrtvE", "\a\b\x1b\f\n\r\t\v\x1b", strict=True))
_BYTE = r"(?:%[0-9A-Fa-f]{2}|\\++(?:x[0-9A-Fa-f]{2}|[0-3][0-7]{2}))"
_CODE = (
    # Most characters start no code, and one test rules them out much faster than seven do.
    r"(?=[%\\`&\x1b])(?:"
    rf"(?P<bytes>{_BYTE}+)"
    r"|(?P<units>(?:\\++u[0-9A-Fa-f]{4})+)"
    r"|\\++U(?P<point>00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})"
    r"|(?:\\++|`++)(?P<control>[abefnrtvE])"
    r"|&(?P<entity>\\*+#[0-9]{1,7}|\\*+#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,15})\\*+;"
    # A program that highlights matches puts colours in the middle of a word.
    r"|(?P<colour>\x1b\[[0-9;:]{0,40}[mK]|\x1b\(B)"
    # A run that starts no code is passed over whole, which keeps the search linear.
    r"|\\++|`++)"
)


def reduced(text: str) -> str:
    return text if text.isalnum() else decoded(text).translate(_REDUCED)


def searchable(text: str) -> str:
    """For a quick search. The start of a secret may read as a code with what stands before it."""
    return " ".join(form.translate(_REDUCED) for form in {text, decoded(text)})


def decoded(text: str) -> str:
    for _ in range(_DEEPEST):
        if not ("\\" in text or "%" in text or "&" in text or "`" in text or "\x1b" in text):
            break
        text, before = re.sub(_CODE, _decode, text), text
        if text == before:
            break
    return text


def without_last_codes(text: str) -> list[str]:
    """The text up to each code that its end may have cut short. One character may take four."""
    starts = [found.start() for found in re.finditer(r"\\+|`+|[%&\x1b]", text)]
    return [text[:at] for at in starts[-4:] if len(text) - at <= _LONGEST_CODE]


def quoting_in(text: str) -> frozenset[str]:
    """The quoting characters of a text, but for those that decoding may swallow."""
    return frozenset(_QUOTING).intersection(decoded(text)).difference("\\`\r")


class Reduction:
    """Leads from places in `reduced(text)` back to places in the text."""

    def __init__(self, text: str) -> None:
        self._passes: list[_Pass] = []
        for _ in range(_DEEPEST):
            step = _Pass(text)
            if step.result == text:
                break
            self._passes.append(step)
            text = step.result
        kept = [at for at, character in enumerate(text) if character not in _QUOTING]
        self._kept = [-1, *kept, len(text)]
        """Where the reduced text's characters are in the decoded one, between its two ends."""

    def span(self, start: int, end: int, before: bool, after: bool) -> tuple[int, int]:
        """`before` and `after` take in the quoting characters on that side too."""
        kept = self._kept
        start = kept[start] + 1 if before else kept[start + 1]
        end = kept[end + 1] if after else kept[end] + 1
        for step in reversed(self._passes):
            start, end = step.origin(start)[0], step.origin(end - 1)[1]
        return start, end


class _Pass:
    """One pass of decoding, which remembers where each of its replacements came from."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] = []
        self._replaced: list[tuple[int, tuple[int, int]]] = []
        removed = 0

        def record(found: re.Match[str]) -> str:
            nonlocal removed
            if (new := _decode(found)) != found[0]:
                self._starts.append(found.start() - removed)
                self._replaced.append((self._starts[-1] + len(new), found.span()))
                removed += len(found[0]) - len(new)
            return new

        self.result = re.sub(_CODE, record, text)

    def origin(self, at: int) -> tuple[int, int]:
        """The span that became the character at this place in the result."""
        if index := bisect_right(self._starts, at):
            end, span = self._replaced[index - 1]
            if at < end:
                return span
            at += span[1] - end
        return at, at + 1


def _decode(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "bytes":
            codes = re.findall(r"[%x](..)|\\([0-7]{3})", found[0])
            data = bytes(int(hexa, 16) if hexa else int(octal, 8) for hexa, octal in codes)
            # What is not UTF-8 is a code point, as in Python's `\xe9`.
            text = data.decode(errors="surrogateescape")
            return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)
        case "units":
            data = bytes.fromhex(found[0].replace("\\", "").replace("u", ""))
            return data.decode("utf-16-be", "surrogatepass")
        case "colour":
            return ""
        case "point":
            return chr(int(found["point"], 16))
        case "control":
            return _CONTROLS[found["control"]]
        case "entity":
            from html import unescape

            entity = "&" + found["entity"].lstrip("\\") + ";"
            text = unescape(entity)
            return text if 0 < len(text) <= 2 else found[0]
    return found[0]
