"""Command lines for Windows, which mean the same whether cmd or PowerShell reads them."""

from __future__ import annotations

import re
from base64 import b64encode

from reconciler.language.diagnostics import error

_POWERSHELL = "powershell -NoProfile -NonInteractive -ExecutionPolicy Bypass"


def encoded(value: str) -> str:
    """Encodes text for PowerShell to decode, as it has five kinds of single quote to escape."""
    return b64encode(value.encode(errors="replace")).decode()


def powershell(script: str) -> str:
    return f"{_POWERSHELL} -EncodedCommand {b64encode(script.encode('utf-16-le')).decode()}"


def removal(path: str) -> str:
    name = f"[Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('{encoded(path)}'))"
    return powershell(f"[IO.File]::Delete({name})")


def execution(path: str) -> str:
    if re.search(r'["%^$`\x00-\x1f]', path):
        detail = 'On Windows the script_path cannot hold " % ^ $ or `, apart from %RAND%.'
        raise error("Invalid connection", detail, path=("script_path",))
    native = path.replace("/", "\\")
    if path.lower().endswith(".ps1"):
        return f'{_POWERSHELL} -File "{native}"'
    return path if re.fullmatch(r"[A-Za-z]:[\w/\\.-]+", path) else f'cmd /c call "{native}"'
