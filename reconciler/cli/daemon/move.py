"""`move-to-database`: from a single daemon to replicas."""

from __future__ import annotations

import os
from pathlib import Path

import click

from reconciler.cli.flags import current_flags, reason_option
from reconciler.language.diagnostics import error


@click.command()
@click.option(
    "--config",
    type=Path,
    metavar="FILE",
    required=True,
    help="The settings file, which must set `database`.",
)
@click.option("--data-dir", type=Path, metavar="DIR", help="The single daemon's data directory.")
@reason_option
def move_to_database(config: Path, data_dir: Path | None) -> None:
    """Move a stopped daemon's state, journals, history and token into the settings' database.

    If it is interrupted, run it again.
    """
    from reconciler.daemon.data_directory import Launch
    from reconciler.daemon.replicas.moving import move
    from reconciler.daemon.settings.source import SettingsSource
    from reconciler.reports.lines import counted

    directory = current_flags().directory
    resolved = SettingsSource(
        launch=Launch(config=str(directory / config)),
        environment=os.environ,
        data_dir=data_dir and directory / data_dir,
    ).read()
    if not resolved.is_replica:
        raise error(
            f"{config} names no database", "Set `database` to the PostgreSQL database to move into."
        )
    if (moved := move(resolved, current_flags().reason)) is None:
        click.echo("The database has this installation already. Start the replicas.")
        return
    click.echo(
        f"Moved {counted(moved.stacks, 'stack')}, with {counted(moved.states, 'state')}, "
        f"{counted(moved.journals, 'unfinished journal')} and {counted(moved.runs, 'run')}. "
        "Start the replicas."
    )
