"""`run`: the daemon."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reconciler import __version__
from reconciler.cli.flags import current_flags
from reconciler.daemon.data_directory import Launch, Presence
from reconciler.daemon.status import Phase
from reconciler.language.diagnostics import error
from reconciler.system import garbage

if TYPE_CHECKING:
    from reconciler.daemon.service import Daemon

IN_SYNC, FAILED, NOT_APPLIED = 0, 1, 2
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _parsed_by(name: str) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def parse(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Any:
        if text is None:
            return None
        from reconciler.daemon.settings import values

        try:
            return getattr(values, name)(text)
        except ValueError as problem:
            raise click.BadParameter(str(problem)) from None

    return parse


@click.command()
@click.argument("source", required=False)
@click.option("--name", default="", help="The stack's name. By default, it is the folder's name.")
@click.option("--ref", default="", help="A branch, tag or commit of a git SOURCE.")
@click.option("--path", default="", help="The root module's folder in SOURCE.")
@click.option("--config", type=Path, metavar="FILE", help="A settings file, in place of SOURCE.")
@click.option(
    "--listen",
    metavar="HOST:PORT",
    callback=_parsed_by("parse_listen"),
    help="The address of the metrics, the API and the pages.  [default: 127.0.0.1:8640]",
)
@click.option("--data-dir", type=Path, metavar="DIR", help="Where state and history are kept.")
@click.option(
    "--poll",
    metavar="DURATION",
    callback=_parsed_by("parse_positive_duration"),
    help="How often to fetch.  [default: 15s]",
)
@click.option(
    "--drift-interval",
    metavar="DURATION",
    callback=_parsed_by("parse_duration"),
    help="How often to check for drift, or 0 for never.  [default: 60s]",
)
@click.option("--once", is_flag=True, help="Run each stack once, and exit.")
@click.option(
    "--new",
    is_flag=True,
    help="Confirm that stacks without a state have never been applied, so that their first plans "
    "are not held.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    help="The log's format. By default, it is text on a terminal and JSON lines elsewhere.",
)
@click.option(
    "--log-level",
    type=click.Choice(["info", "warning", "error"]),
    default="info",
    help="The least severe level to log.  [default: info]",
)
def run(
    *,
    source: str | None,
    config: Path | None,
    listen: tuple[str, int] | None,
    data_dir: Path | None,
    poll: float | None,
    drift_interval: float | None,
    once: bool,
    new: bool,
    log_format: str | None,
    log_level: str,
    **about_source: str,
) -> int:
    """Run the daemon on SOURCE, which is a directory or a git URL, or on the stacks in --config.

    With --once the exit code is 0 if every stack is in sync, 1 if a stack or a source failed, and
    2 if something is left unapplied, such as a held plan.
    """
    from reconciler.daemon.logs import configure_logs
    from reconciler.daemon.service import open_daemon
    from reconciler.daemon.settings.source import SettingsSource
    from reconciler.daemon.settings.values import parse_listen

    directory = current_flags().directory
    launch, credentials = _launch(source, config, about_source, directory)
    origin = SettingsSource(
        launch=launch,
        environment={**os.environ, **credentials},
        data_dir=data_dir and directory / data_dir,
        poll=poll,
        drift_interval=drift_interval,
        declared_new=new,
    )
    on_terminal = sys.stderr.isatty()
    readable = log_format == "text" if log_format else on_terminal
    configure_logs(readable, on_terminal and not os.environ.get("NO_COLOR"), log_level)
    _on_signals(sys.exit)  # Until the daemon exists, there is nothing to finish.
    with open_daemon(origin, once) as daemon, ExitStack() as serving:
        _on_signals(lambda: setattr(daemon, "stop_requests", daemon.stop_requests + 1))
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload_soon())
        serving.callback(daemon.resolved.data.announce, Presence(launch=launch))
        url = ""
        if listen or not once:
            url = _serve(daemon, listen or parse_listen(daemon.resolved.settings.listen), serving)
        daemon.resolved.data.announce(Presence(url=url, launch=launch))
        _greet(daemon, url, on_terminal)
        garbage.keep_existing()
        daemon.run()
        return _exit_code(daemon) if once else 0


def _launch(
    source: str | None, config: Path | None, about: dict[str, str], directory: Path
) -> tuple[Launch, dict[str, str]]:
    from reconciler.daemon.settings.source import launch_for

    if config and (source or any(about.values())):
        detail = (
            "SOURCE, --name, --ref and --path cannot be used with --config. List the stack in the "
            "settings file instead."
        )
        raise error("Give either SOURCE or --config", detail)
    if config:
        return Launch(config=str(directory / config)), {}
    if not source:
        raise error("Nothing to run", "Give a directory or a git URL, or --config FILE.")
    return launch_for(source, about["name"], about["ref"], about["path"], directory)


def _on_signals(react: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: react())


def _serve(daemon: Daemon, listen: tuple[str, int], serving: ExitStack) -> str:
    from reconciler.daemon.control.gateway import Gateway
    from reconciler.web.server import serve

    port = serving.enter_context(serve(Gateway(daemon), listen))
    host = _ANY_ADDRESS.get(listen[0], listen[0])
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _greet(daemon: Daemon, url: str, on_terminal: bool) -> None:
    import structlog

    data = str(daemon.resolved.data.path)
    structlog.get_logger().info("started", version=__version__, url=url, data_dir=data)
    if url and on_terminal:
        click.echo(f"Sign in: {url}/login#token={daemon.token}", err=True)


def _exit_code(daemon: Daemon) -> int:
    import structlog

    statuses = daemon.snapshot.statuses()
    for name, status in statuses.items():
        if status.phase is Phase.PAUSED:  # It has had no run that would explain the exit code.
            structlog.get_logger().warning("skipped, because it is paused", stack=name)
    phases = {status.phase for status in statuses.values()}
    is_unread = any(poller.error for poller in daemon.pollers.values())
    if phases & {Phase.FAILED, Phase.STALLED} or is_unread or daemon.unmanaged_folders:
        return FAILED
    is_done = phases <= {Phase.SYNCED, Phase.ORPHANED} and not daemon.stop_requests
    return IN_SYNC if is_done else NOT_APPLIED
