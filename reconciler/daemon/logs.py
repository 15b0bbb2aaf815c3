"""The log: readable on a terminal, and JSON lines elsewhere."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from reconciler.reports.lines import printable

_SHORT_REVISION = 8
_BOLD, _DIM, _CYAN = "1", "2", "36"
_LEVELS = {"warning": "1;33", "error": "1;31", "critical": "1;31"}


class _Stderr:
    """A log that cannot be written, as on a full disk or a closed pipe, must not end an apply."""

    def msg(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = msg


class _Readable:
    """structlog's own console renderer takes the key `stack` for a traceback."""

    def __init__(self, colours: bool) -> None:
        self._colours = colours

    def __call__(self, _logger: object, _method: str, event: EventDict) -> str:
        time, level, message = (str(event.pop(key)) for key in ("timestamp", "level", "event"))
        subject = event.pop("stack", None) or event.pop("source", "")
        below = [*event.pop("detail", "").splitlines(), *event.pop("exception", "").splitlines()]
        revision, run = event.pop("revision", "")[:_SHORT_REVISION], event.pop("run", "")
        if message == "output":
            words = [(_DIM, f"{event['address']} |"), ("", event.get("line", ""))]
        else:
            facts = [("", f"{key}={_quoted(value)}") for key, value in event.items()]
            ids = [(_DIM, f"{k}={v}") for k, v in {"revision": revision, "run": run}.items() if v]
            words = [(_LEVELS.get(level, _BOLD), message), *facts, *ids]
        head = [(_DIM, time), (_LEVELS.get(level, _DIM), f"{level:<7}"), (_CYAN, subject), *words]
        line = " ".join(self._styled(style, printable(text)) for style, text in head if text)
        return "\n".join([line, *[f"    {printable(text)}" for text in below]])

    def _styled(self, style: str, text: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if style and self._colours else text


def _quoted(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) and " " in value else str(value)


def configure_logs(readable: bool, colours: bool, level: str) -> None:
    stamp = {"fmt": "%H:%M:%S", "utc": False} if readable else {"fmt": "iso"}
    shared: list[Processor] = [
        _without_blanks,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(**stamp),
        structlog.processors.format_exc_info,
    ]
    render = _Readable(colours) if readable else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def _without_blanks(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: value for key, value in event.items() if value is not None and value != ""}
