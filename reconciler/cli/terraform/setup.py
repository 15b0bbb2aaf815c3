"""`init`, `validate` and `version`."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import click
from msgspec import structs

from reconciler import __version__
from reconciler.cli.access import Access
from reconciler.cli.flags import (
    TerraformCommand,
    json_option,
    lock_options,
    no_color_option,
    reason_option,
    stack_options,
    switch,
)
from reconciler.cli.output.terminal import BOLD, GREEN, Terminal
from reconciler.cli.session import open_session
from reconciler.configuration.inputs import Assignment, Input, VariableFile
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.providers.request import Progress
from reconciler.reports.json_values import TERRAFORM_VERSION
from reconciler.reports.plan_text import provider_lines

if TYPE_CHECKING:
    from rich.progress import Progress as Bars
    from rich.progress import TaskID


@click.command(cls=TerraformCommand)
@click.option("--upgrade", is_flag=True, help="Take the newest allowed modules and providers.")
@click.option("--migrate-state", is_flag=True, help="Copy the state to a changed backend.")
@click.option(
    "--reconfigure", is_flag=True, help="Use a changed backend without copying the state to it."
)
@switch("--backend", "If false, leave the backend alone.")
@click.option(
    "--backend-config",
    multiple=True,
    metavar="NAME=VALUE|FILE",
    help="Add to the backend block's settings.",
)
@lock_options
@reason_option
@stack_options
def init(
    upgrade: bool,
    migrate_state: bool,
    reconfigure: bool,
    backend: bool,
    backend_config: tuple[str, ...],
) -> None:
    """Install modules and providers, and set up the backend.

    The other commands install what is missing, so this is needed only for its flags.
    """
    if migrate_state and reconfigure:
        raise error("Incompatible flags", "Use either --migrate-state or --reconfigure, not both.")
    with open_session(Access.WRITE) as session:
        engine = session.engine
        if migrate_state:
            session.require_lock()
        settings: list[Input] = [*engine.stack.backend_config]
        for setting in backend_config:
            name, equals, text = setting.partition("=")
            file = session.flags.directory / setting
            settings.append(Assignment(name.strip(), text) if equals else VariableFile(file))
        engine.stack = structs.replace(engine.stack, backend_config=settings)
        did = {
            "Migrated the state": migrate_state,
            "Switched to the backend without copying the state": reconfigure,
            "Set the backend's settings": backend_config,
            "Upgraded modules and providers": upgrade,
        }
        summary = ". ".join(filter(did.get, did)) or "Installed modules and providers"
        with session.recording("init", summary), _download_bars(session.flags.no_color) as progress:
            served_by, warnings = engine.init(
                upgrade, migrate_state, reconfigure, backend, progress
            )
        session.terminal.diagnostics(warnings)
        session.terminal.lines(provider_lines(served_by))
        session.terminal.say("Initialized. The configuration is ready to plan.", f"{BOLD};{GREEN}")


@contextmanager
def _download_bars(no_color: bool) -> Iterator[Progress]:
    """A bar for each download on a terminal, and a line for each elsewhere."""
    tasks: dict[str, TaskID | None] = {}

    @cache
    def bars() -> Bars:
        from rich import progress
        from rich.console import Console

        label = progress.TextColumn("{task.description}", markup=False)
        columns = label, progress.BarColumn(), progress.DownloadColumn()
        console = Console(stderr=True, no_color=no_color or None)
        return cleanup.enter_context(progress.Progress(*columns, console=console))

    def report(label: str, done: int, total: int | None) -> None:
        if label not in tasks and sys.stderr.isatty():
            tasks[label] = bars().add_task(label, total=total)
        elif label not in tasks:
            tasks[label] = None
            click.echo(f"Downloading {label}...", err=True)
        if (task := tasks[label]) is not None:
            bars().update(task, completed=done)

    with ExitStack() as cleanup:
        yield report


@click.command(cls=TerraformCommand)
@json_option
@stack_options
def validate(as_json: bool) -> int:
    """Check the configuration, without reading any state or asking for any variable."""
    with open_session(Access.PREVIEW, asks=False) as session:
        found: Sequence[Diagnostic]
        try:
            found = session.engine.validate()
        except DiagnosticError as problem:
            found = problem.diagnostics
        found = [session.engine.secrets.clean(diagnostic) for diagnostic in found]
        errors = sum(diagnostic.is_error for diagnostic in found)
        if as_json:
            from reconciler.cli.output.json_ui import diagnostic_json

            report = {
                "format_version": "1.0",
                "valid": not errors,
                "error_count": errors,
                "warning_count": len(found) - errors,
                "diagnostics": [diagnostic_json(diagnostic) for diagnostic in found],
            }
            session.terminal.json(report, indent=2)
        else:
            session.terminal.diagnostics(found)
            if not errors:
                remark = ", but there were some warnings" if found else ""
                session.terminal.say(f"Success! The configuration is valid{remark}.", GREEN)
        return 1 if errors else 0


@click.command(cls=TerraformCommand)
@json_option
@no_color_option
def version(as_json: bool) -> None:
    """Show this program's version, and the release of OpenTofu whose formats it uses."""
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    system = f"{sys.platform}_{machine}"
    if as_json:
        versions = {"reconciler_version": __version__, "terraform_version": TERRAFORM_VERSION}
        Terminal().json({**versions, "platform": system}, indent=2)
    else:
        click.echo(f"reconciler {__version__} on {system}, for OpenTofu {TERRAFORM_VERSION}")
