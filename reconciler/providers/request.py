"""What a stack asks of the provider host, and what it gets for each provider."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from reconciler.configuration.model import Configuration
from reconciler.language.addresses import ProviderAddress
from reconciler.language.values import Object, Value
from reconciler.providers.base import Provider, ProviderSchema
from reconciler.providers.traffic import Traffic

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Is called with what is being downloaded, the bytes so far, and the total if it is known."""

RemoteStateReader: TypeAlias = Callable[[str, str, Value, str], Mapping[str, Value] | None]
"""From a data source's name in the `encryption` block, and a backend's kind, settings and
workspace, to the state's outputs. It returns None if there is no state."""


class LogRecord(Struct, frozen=True):
    """One entry of a plugin's log. It may hold secrets."""

    time: datetime
    level: str
    provider: str
    message: str
    fields: Mapping[str, str]


class ProviderRequest(Struct, frozen=True, eq=False):
    directory: Path
    private_directory: Path
    environment: Mapping[str, str]
    configuration: Configuration
    stored_types: Mapping[ProviderAddress, frozenset[str]] = {}
    """The types that the state holds."""
    writers: Mapping[str, str] = {}
    """By provider address: `builtin` while our own implementation wrote all of its objects."""
    choices: Mapping[str, str] = {}
    """By provider type or address: `builtin` or `plugin`."""
    upgrade: bool = False
    write_lock_file: bool = False
    progress: Progress | None = None
    read_remote_state: RemoteStateReader | None = None
    replicate: Callable[[], None] = lambda: None
    """Copies the files of the private directory that the stack's next owner needs."""
    stack: str = ""
    """The stack's name, by which the daemon accounts for its plugins."""


class Implementation(ABC):
    """The built-in or the plugin that serves one provider for one stack."""

    blocking: bool = True

    @property
    @abstractmethod
    def schema(self) -> ProviderSchema: ...

    @abstractmethod
    def unconfigured(self) -> Provider:
        """For validation and functions. Starts nothing until it is called."""

    @abstractmethod
    def configured(self, config: Object) -> Provider:
        """Validates and configures. Called from several threads at once."""

    def traffic(self) -> Traffic:
        """Returns the traffic of the current run."""
        return Traffic()

    def expire(self) -> None:  # noqa: B027
        """Makes later calls of `configured` start afresh. Providers in use go on working."""

    def stop(self) -> None:  # noqa: B027
        """Asks running calls to end early. Any thread may call it."""

    def abort(self) -> None:  # noqa: B027
        """Ends running calls by force."""

    def take_log(self) -> list[LogRecord]:
        """What the run's processes have logged since the last call."""
        return []

    def release(self) -> None:  # noqa: B027
        """Frees what only the run that has just ended needed."""
