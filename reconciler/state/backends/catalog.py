"""The backends by name. Each is imported when first used, as their clients are slow to load."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from reconciler.language.diagnostics import Range, error
from reconciler.language.plain import to_plain
from reconciler.language.values import Value, has_unknown
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend
from reconciler.state.backends.settings import BackendRequest

BACKENDS = {"local": "LocalBackend", "pg": "PostgresBackend", "s3": "S3Backend"}


def open_backend(
    kind: str,
    settings: Mapping[str, Value],
    *,
    directory: Path,
    environment: Mapping[str, str],
    workspace: str = DEFAULT_WORKSPACE,
    where: Range | None = None,
) -> Backend:
    """Checks the settings, but contacts and creates nothing until the backend is used."""
    if kind not in BACKENDS:
        raise error(
            f'The backend "{kind}" is not supported',
            f"State can be kept in: {', '.join(BACKENDS)}. Change the block, and move the state "
            "with `tofu init -migrate-state`.",
            where,
        )
    if not re.fullmatch(r"[\w.~$&+:=@-]+", workspace, re.ASCII) or workspace in (".", ".."):
        raise error(
            f"Invalid workspace name {workspace!r}",
            "Use letters, digits, and the other characters that a URL's path needs no escape for.",
        )
    plain = {name: to_plain(value) for name, value in settings.items()}
    request = BackendRequest(kind, plain, directory, environment, workspace, where)
    if any(map(has_unknown, settings.values())):
        raise request.invalid("They must all be known before anything is planned.")
    backend: Backend = getattr(import_module(f"{__package__}.{kind}"), BACKENDS[kind])(request)
    return backend
