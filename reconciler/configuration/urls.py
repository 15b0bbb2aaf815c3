"""URLs as they may be shown: people put passwords, tokens and keys into module sources."""

from __future__ import annotations

import re

from msgspec import structs

from reconciler.language.diagnostics import Diagnostic, Range

_USERINFO = re.compile(r"(?<=://)(?!git@)[^\s'\"]*@")
_PARAMETER = re.compile(r"(?<=[?&])(?!(?:ref|depth|archive|region|version)=)([\w.-]+=)[^&\s'\"]+")


def public_url(text: str) -> str:
    """The text with the credentials of each URL in it hidden."""
    return _USERINFO.sub("***@", _PARAMETER.sub(r"\1***", text))


def without_credentials(diagnostic: Diagnostic) -> Diagnostic:
    """Keeps the place, and withholds a source line that has a URL with credentials."""
    where = diagnostic.range
    if where is not None and (line := where.source_line) and public_url(line) != line:
        where = Range(structs.replace(where.file, secret=True), where.start, where.end)
    return structs.replace(diagnostic, detail=public_url(diagnostic.detail), range=where)
