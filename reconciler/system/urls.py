"""URLs: how one may be shown, since people put secrets into them, and which proxy serves it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec import structs

from reconciler.language.diagnostics import Diagnostic, Range

_USERINFO = re.compile(r"(?<=://)(?!git@)[^\s'\"]*@")
_PARAMETER = re.compile(r"(?<=[?&])(?!(?:ref|depth|archive|region|version)=)([\w.-]+=)[^&\s'\"]+")
_LOOPBACK = "localhost,127.0.0.1,[::1]"


def public_url(text: str) -> str:
    """The text with the credentials of each URL in it hidden."""
    return _USERINFO.sub("***@", _PARAMETER.sub(r"\1***", text))


def without_credentials(diagnostic: Diagnostic) -> Diagnostic:
    """Keeps the place, and withholds a source line that has a URL with credentials."""
    where = diagnostic.range
    if where is not None and (line := where.source_line) and public_url(line) != line:
        where = Range(structs.replace(where.file, secret=True), where.start, where.end)
    return structs.replace(diagnostic, detail=public_url(diagnostic.detail), range=where)


def proxy_for(scheme: str, host: str, environment: Mapping[str, str]) -> str:
    """Chosen as Go programs choose it, and empty for none. `host` may have a port."""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    proxy, exempt = (
        environment.get(name.upper()) or environment.get(name, "")
        for name in (f"{scheme}_proxy", "no_proxy")
    )
    if not proxy or any(proxy_bypass_environment(host, {"no": no}) for no in (exempt, _LOOPBACK)):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"
