"""Collects a plugin's log, if `TF_LOG_PROVIDER` or `TF_LOG` asks for it. Nothing here masks it."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from threading import Event

from msgspec import DecodeError, json

from reconciler.providers.request import LogRecord

MAX_LINE_BYTES = 256 * 1024
_MAX_RECORDS = 10_000
_SILENCE_SECONDS, _MOST_WAITS = 0.1, 10
_LEVELS = ("trace", "debug", "info", "warn", "error")
_PLAIN_LEVEL = re.compile(rf"\[({'|'.join(_LEVELS)})\] ?", re.IGNORECASE)


def log_level(environment: Mapping[str, str]) -> str:
    """Empty for no log. As in OpenTofu, a name that is no level means `trace`."""
    name = (environment.get("TF_LOG_PROVIDER") or environment.get("TF_LOG") or "off").lower()
    return "" if name == "off" else name if name in _LEVELS else "trace"


class PluginLog:
    """Keeps the newest records until a run takes them."""

    def __init__(self, provider: str, level: str) -> None:
        self._provider = provider
        self._shown = _LEVELS[_LEVELS.index(level) :]
        self._records: deque[LogRecord] = deque(maxlen=_MAX_RECORDS)
        self._dropped = 0
        self._arrived = Event()

    def add(self, line: bytes) -> None:
        self._arrived.set()
        if line.isspace():
            return
        fields: dict[str, object] = {}
        with suppress(DecodeError, UnicodeError, RecursionError):
            fields = json.decode(line, type=dict[str, object])
        if "@message" in fields:
            level, message = str(fields.get("@level")), str(fields["@message"])
        else:
            message, fields = line.decode(errors="replace").rstrip(), {}
            found = _PLAIN_LEVEL.search(message)
            level, message = (found[1].lower(), message[found.end() :]) if found else ("", message)
        if (level := level if level in _LEVELS else "debug") in self._shown:
            texts = {
                name: value if isinstance(value, str) else json.encode(value).decode()
                for name, value in fields.items()
                if not name.startswith("@")
            }
            self._dropped += len(self._records) == _MAX_RECORDS
            self._records.append(self._record(level, message, texts))

    def take(self) -> list[LogRecord]:
        """Waits for a moment of silence, since a call's last lines may come after its answer."""
        for _ in range(_MOST_WAITS):
            self._arrived.clear()
            time.sleep(_SILENCE_SECONDS)
            if not self._arrived.is_set():
                break
        dropped, self._dropped = self._dropped, 0
        note = [self._record("warn", f"{dropped} earlier lines are left out.", {})] * bool(dropped)
        return [*note, *(self._records.popleft() for _ in range(len(self._records)))]

    def _record(self, level: str, message: str, fields: dict[str, str]) -> LogRecord:
        return LogRecord(datetime.now(UTC), level, self._provider, message, fields)
