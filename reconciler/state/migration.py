"""`init --migrate-state`: moves every workspace's state and records to another backend.

Each is copied under both locks, and the new backend is noted only after the last. A move that was
interrupted is therefore simply run again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from reconciler.language.diagnostics import Range, error
from reconciler.language.values import Value
from reconciler.state import files
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend
from reconciler.state.backends.catalog import open_backend
from reconciler.state.backends.local import LocalBackend
from reconciler.state.encryption.codec import UNENCRYPTED, Codec
from reconciler.state.last_backend import BackendConfig, LastBackend
from reconciler.state.overrides import NO_OVERRIDES, StorageOverrides
from reconciler.state.store import StateStore


def migrate(
    kind: str | None,
    settings: Mapping[str, Value],
    *,
    directory: Path,
    private_directory: Path,
    environment: Mapping[str, str],
    where: Range | None = None,
    overrides: StorageOverrides = NO_OVERRIDES,
    lock_timeout: float = 0.0,
    workspace: str = DEFAULT_WORKSPACE,
    codec: Codec = UNENCRYPTED,
    codec_of: Callable[[str], Codec] | None = None,
) -> list[str]:
    """Moves the state from the last backend to this one, and returns the workspaces moved.

    `codec` is that of the current `workspace`. `codec_of` gives any other's.
    """

    def backend(config: BackendConfig, workspace: str = DEFAULT_WORKSPACE) -> Backend:
        opened = open_backend(
            config.kind,
            config.settings,
            directory=directory,
            environment=environment,
            workspace=workspace,
            where=where,
        )
        return overrides.host(config.kind, opened, where)

    def store(config: BackendConfig, workspace: str, codec: Codec) -> StateStore:
        return StateStore(backend(config, workspace), private_directory, overrides, codec=codec)

    last = LastBackend(private_directory, overrides, codec, workspace)
    old, new = last.config(), BackendConfig(kind or "local", settings)
    with closing(backend(old)) as listing:
        if listing.location != last.location():
            raise error(
                "The old backend cannot be found",
                f"The state was in {last.location()}, but with this environment its settings lead "
                f"to {listing.location}. Keep the old environment, and name the new place in the "
                "backend block or with --backend-config.",
            )
        workspaces = listing.workspaces()
    moved = {}
    for name in workspaces:
        own = codec_of(name) if codec_of else codec
        with (
            closing(store(old, name, own)) as source,
            closing(store(new, name, own)) as target,
        ):
            if copy_state(source, target, lock_timeout):
                moved[name] = source.backend.identity
    with closing(backend(new)) as chosen:
        last.remember(new, chosen)
    if old.kind == "local" and overrides.local is None:
        for path in moved.values():
            _set_aside(Path(path))
    return list(moved)


def move_state(source: StateStore, target: StateStore, lock_timeout: float) -> None:
    """Moves a state between two workspaces. A remote backend keeps the old copy, as always."""
    if copy_state(source, target, lock_timeout) and isinstance(source.backend, LocalBackend):
        _set_aside(Path(source.backend.identity))


def copy_state(source: StateStore, target: StateStore, lock_timeout: float = 0.0) -> bool:
    """Overwrites only an empty state, or an earlier one of the same lineage."""
    if source.backend.identity == target.backend.identity:
        return False
    with source.begin("migrate", None, lock_timeout) as reading:
        ours = source.documents
        if reading.snapshot.unsettled:
            names = ", ".join(str(intent.key) for intent in reading.snapshot.unsettled)
            raise error(
                "The state cannot be moved while the outcome of a create is unknown",
                f"A run was interrupted while it created {names}. Apply once with the old "
                "backend block, then change it.",
            )
        if not (ours.state.lineage or ours.state.objects):
            return False
        if reading.snapshot.outdated:  # Or else what stays behind would keep its old encryption.
            reading.commit()
        with target.begin("migrate", None, lock_timeout):
            theirs = target.documents
            earlier = theirs.state.lineage == ours.state.lineage and (
                theirs.state.serial < ours.state.serial or theirs.has_same_state(ours)
            )
            if theirs.state.objects and not earlier:
                raise error(
                    "The new backend already holds a state",
                    f"{target.backend.identity} is not an earlier version of "
                    f"{source.backend.identity}, so neither was changed. Choose another place, "
                    "or use the state that is there with `init --reconfigure`.",
                )
            theirs.copy_from(ours)
    return True


def _set_aside(state: Path) -> None:
    """Retires the local file as Terraform does, so that nobody takes it for the current state."""
    with files.reporting(f"set aside {state}"):
        for path in (state, Path(f"{state}.records")):
            if path.exists():
                path.replace(f"{path}.backup")
