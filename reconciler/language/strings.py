"""Text as Terraform sees it: in NFC, and counted in the characters that a reader perceives."""

from __future__ import annotations

import re
from collections.abc import Sequence
from unicodedata import normalize

from reconciler.language.diagnostics import error
from reconciler.system.limits import MAX_ELEMENTS

WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
    "\u200a\u2028\u2029\u202f\u205f\u3000"
)
"""Unicode's white space. Python's own idea of it also has four control characters."""

_ESCAPE = r"(?s)\\(?:u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.?))"
_SIMPLE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


def nfc(text: str) -> str:
    return text if text.isascii() else normalize("NFC", text)


def graphemes(text: str) -> Sequence[str]:
    if text.isascii() and "\r\n" not in text:
        return text
    if len(text) > MAX_ELEMENTS:
        detail = (
            "A string that is not plain ASCII can be measured or sliced only if it has at most "
            f"{MAX_ELEMENTS:,} characters."
        )
        raise error("String too long", detail)
    import regex

    return regex.findall(r"\X", text)


class EscapeError(ValueError):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.offset = offset


def unescape(text: str) -> str:
    """Resolves the backslash escapes of a quoted string."""
    return re.sub(_ESCAPE, _escaped, text) if "\\" in text else text


def _escaped(match: re.Match[str]) -> str:
    if digits := match[1] or match[2]:
        code = int(digits, 16)
        if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
            raise EscapeError("This code does not name a Unicode character.", match.start())
        return chr(code)
    if match[3] not in _SIMPLE_ESCAPES:
        raise EscapeError(
            r"The escapes are \n, \r, \t, \", \\, \uNNNN and \UNNNNNNNN. "
            r"For a backslash itself, write \\.",
            match.start(),
        )
    return _SIMPLE_ESCAPES[match[3]]
