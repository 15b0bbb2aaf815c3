"""Writes out the logs of a run's plugins, with secrets masked.

A plugin logs an answer before the engine learns from it that a value is sensitive. So the records
are written only when the plan or the apply has ended.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from reconciler.engine.secrets import MASK, Secrets, is_credential_name
from reconciler.engine.stack import Stack
from reconciler.providers.request import LogRecord

_HEADER = re.compile(r"(?i)authorization|cookie|signature")
_NAME = re.compile(r"""(?<![\w-])([A-Za-z][\w-]{0,80})(?:\\*["']?\s?[:=]|>)[ \t]*""")
_VALUE = re.compile(r'"(?:\\.|[^"\\])*"?|[^\r\n&<]*')


def write_provider_log(records: Iterable[LogRecord], stack: Stack, secrets: Secrets) -> None:
    """A log that cannot be written must not fail a run that has changed things."""
    text = "".join(_line(record, stack.name, secrets) for record in records)
    if path := stack.environment.get("TF_LOG_PATH"):
        try:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(stack.directory / path, flags, 0o600), "wb") as file:
                file.write(text.encode())
            return
        except OSError as problem:
            text = f"Cannot write to TF_LOG_PATH: {problem.strerror}.\n{text}"
    with suppress(OSError):
        for line in text.splitlines(keepends=True):  # Other processes share the daemon's stream.
            sys.stderr.write(line)
            sys.stderr.flush()


def _line(record: LogRecord, stack: str, secrets: Secrets) -> str:
    fields = {
        secrets.redact(name): MASK if _is_credential(name) else _masked(text, secrets)
        for name, text in record.fields.items()
    }
    entry = {
        "timestamp": record.time.isoformat(),
        "level": record.level,
        "event": "provider log",
        "stack": stack,
        "provider": record.provider,
        "line": _masked(record.message, secrets),
        "fields": fields,
    }
    return json.dumps({key: value for key, value in entry.items() if value}) + "\n"


def _masked(text: str, secrets: Secrets) -> str:
    """Also hides what follows a credential's name in a header, a form, JSON or XML."""
    text, parts, shown = secrets.redact(text), [], 0
    for name in _NAME.finditer(text):
        if name.start() >= shown and _is_credential(name[1]):
            value = _VALUE.match(text, name.end())
            if value and value[0]:
                parts += [text[shown : name.end()], MASK]
                shown = value.end()
    return "".join(parts) + text[shown:]


def _is_credential(name: str) -> bool:
    return bool(_HEADER.search(name)) or is_credential_name(name)
