"""Moves a single daemon's installation into PostgreSQL. The data directory loses nothing.

1. The database is marked, so that no replica starts on it while it is empty.
2. All is copied in one transaction, which also takes that mark away.
3. Just before that commits, the data directory is marked, so that no single daemon starts on it.

So whatever moment an interruption picks, at most one side can run, and the command can be repeated.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from reconciler.daemon.audit import AuditOutcome
from reconciler.daemon.database import audit, tables
from reconciler.daemon.database.connection import PLAN_KEY, Database
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.database.transfer import Transfer
from reconciler.daemon.replicas.installation import MOVING_KEY, TOKEN_KEY, installation_of
from reconciler.daemon.replicas.owners import Owners
from reconciler.daemon.settings.resolved import ResolvedSettings
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.discovery import discover_stacks
from reconciler.daemon.workers.leased.replicated_files import ReplicatedFiles, read_files
from reconciler.daemon.workers.stack_paths import private_in_place
from reconciler.language.diagnostics import error
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend, Part
from reconciler.state.backends.catalog import open_backend
from reconciler.state.backends.pg_sessions import PgSessionPool
from reconciler.state.encryption.codec import lineage_and_serial
from reconciler.state.entries import digest
from reconciler.state.errors import LockedError
from reconciler.state.journal import FileJournal
from reconciler.state.locks import LockInfo


class MoveSummary(Struct):
    stacks: int = 0
    states: int = 0
    journals: int = 0
    runs: int = 0


class _StackStorage(Struct, frozen=True):
    """Where one stack's state and private files are."""

    name: str
    status: StackStatus | None
    """None for a forgotten orphan, whose state is kept all the same."""
    states: Path
    private: Path
    workspace: str = ""
    """Set for a stack that works in place, since the folder's other workspaces are not its own."""


def move(resolved: ResolvedSettings, reason: str = "") -> MoveSummary | None:
    """Returns None if the installation has been moved already."""
    data = resolved.data
    if not data.database.exists():
        detail = "No single daemon has run there. Name its data directory with --data-dir."
        raise error(f"There is nothing to move in {data.path}", detail)
    with (
        data.held(),
        closing(Database.in_file(data.database)) as old,
        closing(Database.shared(resolved.database)) as new,
    ):
        old.migrate()
        new.migrate()
        key = old.key(PLAN_KEY)
        if new.stored_key(PLAN_KEY) == key:
            data.mark(installation_of(key))
            return None
        _require_empty_database(resolved, new, key)
        new.replace_key(MOVING_KEY, key)
        with old.reading() as source, new.writing_alone() as target:
            copy = Transfer(source, target)
            moved = MoveSummary(runs=copy.history())
            copy.add(tables.keys, [{"name": TOKEN_KEY, "value": data.token().encode()}])
            for home in _homes(resolved, StackTable(old).statuses()):
                _copy(home, copy, moved)
            entry = audit.shell_entry("move-to-database", reason, outcome=AuditOutcome.DONE)
            copy.add(tables.entries, [audit.row_of(entry)])
            data.mark(installation_of(key))
    return moved


def _require_empty_database(resolved: ResolvedSettings, new: Database, key: bytes) -> None:
    with closing(PgSessionPool(resolved.database, 1)) as sessions:
        has_replicas = bool(Owners(sessions).members().alive)
        has_states = bool(sessions.run("SELECT 1 FROM states LIMIT 1"))
    if has_states or StackTable(new).statuses() or new.stored_key(MOVING_KEY) not in (None, key):
        detail = "Nothing was changed. Give each installation a database of its own."
        raise error("The database already holds another installation", detail)
    if has_replicas:
        raise error(
            "Replicas are running on the database",
            "Stop the replicas, run this command again, and then start them.",
        )
    if resolved.data.installation() and not new.stored_key(MOVING_KEY):
        detail = "What is left in it is out of date. Copy that database with pg_dump instead."
        raise error(f"{resolved.data.path} has already been moved into another database", detail)


def _homes(
    resolved: ResolvedSettings, statuses: Mapping[str, StackStatus]
) -> Iterator[_StackStorage]:
    defined = discover_stacks(resolved, resolved.settings.stacks, lambda *_: None, statuses).stacks
    kept = {path.name for path in resolved.data.stack_home("*").parent.glob("*/")}
    for name in sorted(kept | statuses.keys()):
        status, home = statuses.get(name), resolved.data.stack_home(name)
        if not (status and status.revision and status.revision.in_place):
            yield _StackStorage(name, status, home, home / "private")
            continue
        folder = Path(status.revision.in_place, status.path)
        spec = defined[name].spec if name in defined else None
        private = private_in_place(
            folder, spec.environment if spec else resolved.worker_environment, status.var_file
        )
        yield _StackStorage(name, status, folder, private, spec.workspace if spec else "")


def _copy(home: _StackStorage, copy: Transfer, moved: MoveSummary) -> None:
    """Holds the locks of the journals and states meanwhile, so no command can change them."""
    stack, tokens, lineages = {"stack": home.name}, {}, set()
    with ExitStack() as locks:
        for path in sorted(home.private.glob("state/*.claim")):
            journal = FileJournal(path.with_suffix(".journal"))
            if (token := journal.claim()) is None:
                raise LockedError(journal.identity, None)
            locks.callback(journal.release)
            tokens[path.stem], groups = token, list(enumerate(journal.read(), 1))
            rows = [{**stack, "name": path.stem, "position": at, "body": one} for at, one in groups]
            copy.add(tables.journals, rows)
            moved.journals += bool(rows)
        for backend in _backends(home):
            locks.callback(backend.close)
            backend.lock(LockInfo.new("move", "", "", backend.identity))
            parts = {part: blob.data for part in Part if (blob := backend.read(part, None))}
            lineages.add(lineage_and_serial(parts[Part.STATE], backend.identity)[0])
            place = {**stack, "workspace": backend.workspace, "written": time.time()}
            rows = [
                {**place, "part": part.value, "tag": digest(content), "data": content}
                for part, content in parts.items()
                if content
            ]
            copy.add(tables.states, rows)
            moved.states += bool(parts[Part.STATE])
    _check_nothing_is_left(home, lineages)
    belongings = ReplicatedFiles(read_files(home.private), tokens).encode()
    source, folder = (home.status.source, home.status.path) if home.status else ("", "")
    copy.add(
        tables.homes, [{**stack, "source": source, "folder": folder, "belongings": belongings}]
    )
    moved.stacks += home.status is not None


def _backends(home: _StackStorage) -> list[Backend]:
    def local(workspace: str) -> Backend:
        return open_backend("local", {}, directory=home.states, environment={}, workspace=workspace)

    workspaces = [home.workspace] if home.workspace else local(DEFAULT_WORKSPACE).workspaces()
    return [one for one in map(local, workspaces) if Path(one.identity).exists()]


def _check_nothing_is_left(home: _StackStorage, lineages: set[str]) -> None:
    seen = home.status.state if home.status else None
    if (
        seen
        and seen.managed
        and seen.backend.startswith("/")
        and seen.lineage not in {"", *lineages}
    ):
        raise error(
            f"The state of {home.name} cannot be moved",
            f"It was last in {seen.backend}, and only a terraform.tfstate in {home.states} moves. "
            "If it is gone, restore it. If a backend block names that file, remove the block and "
            f"run `reconciler init --migrate-state --stack {home.name}` without `database`.",
        )
