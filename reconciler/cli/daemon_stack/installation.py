"""Finds a daemon's settings and opens its database. A command never upgrades that database."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import click

from reconciler.cli.access import Access
from reconciler.daemon.data_directory import DataDirectory, Launch
from reconciler.daemon.database.connection import Database
from reconciler.daemon.lease import Lease
from reconciler.daemon.replicas.installation import admit, require_single
from reconciler.daemon.settings.resolved import ResolvedSettings
from reconciler.daemon.settings.source import SettingsSource
from reconciler.language.diagnostics import DiagnosticError, error


def read_settings(
    config: Path | None, data_dir: Path | None, environment: Mapping[str, str]
) -> ResolvedSettings:
    """Without a settings file, they are those that the last daemon was started with."""
    launch = Launch(config=str(config)) if config else _last_launch(data_dir, environment)
    return SettingsSource(launch=launch, environment=environment, data_dir=data_dir).read()


def open_database(resolved: ResolvedSettings, access: Access, held: ExitStack) -> Database | None:
    """A command that only reads gets None if no daemon has set the database up yet."""
    data, writes = resolved.data, access is Access.WRITE
    if resolved.is_replica:
        if access is Access.PREVIEW and _lacks_secret(resolved):
            return None
        database = Database.shared(resolved.database)
    else:
        require_single(data)
        if writes:
            data.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not data.database.exists():
            return None
        database = (Database.in_file if writes else Database.read_only)(data.database)
    held.enter_context(closing(database))
    if not database.is_set_up():
        if data.installation():
            detail = (
                f"{data.path} was last used with a database that has stacks. Check the setting "
                "`database`."
            )
            raise error("The database is empty", detail)
        if not writes:
            return None
        database.migrate()
    return database


def take_lease(
    resolved: ResolvedSettings, database: Database, name: str, access: Access, held: ExitStack
) -> Lease:
    """Among replicas, a command that writes borrows the stack from its owner."""
    installation = admit(resolved.data, database)
    lease = Lease(database=resolved.database, installation=installation, stack=name)
    if access is not Access.WRITE:
        return lease
    from reconciler.daemon.replicas.borrowing import borrowed

    say = partial(click.echo, f"Waiting for {name}'s owner to hand it over.", err=True)
    return held.enter_context(borrowed(lease, say))


def _last_launch(data_dir: Path | None, environment: Mapping[str, str]) -> Launch:
    data = DataDirectory(data_dir) if data_dir else DataDirectory.default(environment)
    if (presence := data.presence()) is None:
        detail = "Name its data directory with --data-dir, or its settings with --config."
        raise error(f"No daemon has run in {data.path}", detail)
    return presence.launch


def _lacks_secret(resolved: ResolvedSettings) -> bool:
    """CI can preview a stack that has a remote backend without the daemon's secrets."""
    try:
        resolved.reveal(resolved.settings.database)
    except DiagnosticError:
        click.echo(
            "The secret for `database` is not available, so its states cannot be read.", err=True
        )
        return True
    return False
