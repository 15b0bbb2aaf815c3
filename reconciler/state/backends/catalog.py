"""The backends by name. Each is imported when first used, as their clients are slow to load."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from reconciler.configuration.refusals import LEAVE_HOSTED_STATE
from reconciler.language.diagnostics import Range, error, suggest
from reconciler.language.plain import to_plain
from reconciler.language.values import Value, has_unknown
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.extras import import_with_extra

TIMEOUT_SECONDS = 30.0


class BackendKind(Struct, frozen=True):
    class_name: str
    """The class is in the module that has the backend's name."""
    blocks: tuple[str, ...] = ()
    """The arguments that may be written as nested blocks."""
    has_extra: bool = False
    """Its SDK is installed by the extra that has the backend's name."""


BACKENDS = {
    "local": BackendKind("LocalBackend"),
    "s3": BackendKind("S3Backend", ("assume_role", "assume_role_with_web_identity", "endpoints")),
    "gcs": BackendKind("GcsBackend", has_extra=True),
    "azurerm": BackendKind("AzureBackend", has_extra=True),
    "pg": BackendKind("PostgresBackend"),
    "kubernetes": BackendKind("KubernetesBackend", ("exec",)),
    "http": BackendKind("HttpBackend"),
}


def backend_kind(kind: str, where: Range | None = None) -> BackendKind:
    if kind in BACKENDS:
        return BACKENDS[kind]
    move = "Change the block, and move the state with `tofu init -migrate-state`."
    raise error(
        f'The backend "{kind}" is not supported',
        f"The supported backends are {', '.join(BACKENDS)}.{suggest(kind, BACKENDS)} "
        + (LEAVE_HOSTED_STATE if kind in ("remote", "cloud") else move),
        where,
    )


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
    entry = backend_kind(kind, where)
    if not re.fullmatch(r"[\w.~$&+:=@-]+", workspace, re.ASCII) or workspace in (".", ".."):
        raise error(
            f"Invalid workspace name {workspace!r}",
            "Use only characters that need no escaping in a URL's path, such as letters, digits, "
            '"-" and "_".',
        )
    plain = {name: to_plain(value) for name, value in settings.items()}
    request = BackendRequest(kind, plain, directory, environment, workspace, where, TIMEOUT_SECONDS)
    if any(map(has_unknown, settings.values())):
        raise request.invalid(
            "The backend's settings must all be known before anything is planned."
        )
    extra = kind if entry.has_extra else None
    module = import_with_extra(f"{__package__}.{kind}", extra, f'The backend "{kind}"', where)
    backend: Backend = getattr(module, entry.class_name)(request)
    return backend
