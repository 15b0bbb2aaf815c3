"""URLs as they may be shown: people put passwords, tokens and keys into module sources."""

from __future__ import annotations

import re

_USERINFO = re.compile(r"(?<=://)(?!git@)[^\s'\"]*@")
_PARAMETER = re.compile(r"(?<=[?&])(?!(?:ref|depth|archive|region|version)=)([^=&\s]+=)[^&\s'\"]+")


def public_url(text: str) -> str:
    """The text with the credentials of each URL in it hidden."""
    return _USERINFO.sub("***@", _PARAMETER.sub(r"\1***", text))
