"""`preview`, and `plan --url`, which has a daemon preview the commit that is checked out."""

from __future__ import annotations

import os
import time
from pathlib import Path
from subprocess import CalledProcessError, TimeoutExpired

import click

from reconciler.cli.daemon.client import find_daemon
from reconciler.cli.daemon.remote import Remote, daemon_command, daemon_view, segment, stack_path
from reconciler.cli.flags import Flags
from reconciler.cli.output import preview_text
from reconciler.cli.output.terminal import Terminal
from reconciler.daemon.data_directory import TOKEN_VARIABLE
from reconciler.daemon.previews.model import PreviewDetail, PreviewState, PreviewSummary
from reconciler.language.diagnostics import error, warning

_ASK_SECONDS = 0.25
_GIT_SECONDS = 60.0
_REMOTE_FLAGS = {"url", "token", "stack", "chdir", "config", "data-dir", "detailed-exitcode"}
_REMOTE_FLAGS |= {"no-color", "input", "compact-warnings", "lock", "lock-timeout"}


@daemon_command
@click.argument("source")
@click.argument("number")
@click.option(
    "--commit",
    default="",
    metavar="COMMIT",
    help="Fail unless this is the pull request's newest commit.",
)
def preview(source: str, number: str, commit: str) -> None:
    """Plan the pull request NUMBER of SOURCE, whoever wrote it and whatever code it brings.

    That code runs with the preview's credentials, so read it first. This counts for the request's
    newest commit alone, and returns before the plan ends.
    """
    remote = Remote()
    path = f"previews/{segment(source)}/{segment(number.lstrip('#!'))}"
    body = remote.post(path, commit=commit)
    found = remote.client.read(body, PreviewDetail).preview
    remote.report(body, f"{source} {found.id}: commit {found.head[:12]} is being planned.")


@daemon_view
@click.argument("source", required=False)
@click.argument("number", required=False)
def previews(source: str | None, number: str | None) -> None:
    """List the previews, or show that of the pull request NUMBER of SOURCE."""
    if source is None:
        Remote().show("previews", list[PreviewSummary], preview_text.previews_table)
    elif number is None:
        raise click.UsageError("Give both SOURCE and NUMBER, or neither.")
    else:
        path = f"previews/{segment(source)}/{segment(number.lstrip('#!'))}"
        Remote().show(path, PreviewDetail, preview_text.preview_lines)


def plan_remotely(flags: Flags) -> bool:
    """Shows the preview, and returns whether it has changes."""
    if flags.stack is None:
        raise error("--url needs --stack", "Name the daemon's stack that is to be previewed.")
    if unfit := [name for name in flags.given if name not in _REMOTE_FLAGS]:
        why = "The daemon plans the pushed commit as a whole, with the stack's own settings."
        raise error(f"--{unfit[0]} does not work with --url", why)
    token, terminal = flags.token or os.environ.get(TOKEN_VARIABLE), Terminal(flags.no_color)
    client = find_daemon(flags.url, token, flags.data_dir, flags.config)
    commit, is_edited = _checked_out(flags.directory)
    if is_edited:
        why = f"The daemon previews the commit {commit[:12]}, as it was pushed."
        terminal.diagnostics([warning("Uncommitted changes are left out", why)])
    started = client.call(f"{stack_path(flags.stack)}/preview", {"commit": commit})
    detail = client.read(started, PreviewDetail)
    while detail.preview.state is PreviewState.PLANNING:
        time.sleep(_ASK_SECONDS)
        detail = client.get(detail.preview.page, PreviewDetail)
    terminal.lines(preview_text.preview_lines(detail))
    if detail.preview.state is not PreviewState.PLANNED:
        raise error(f'The commit {commit[:12]} has no plan for "{flags.stack}"')
    return any(stack.plan for stack in detail.preview.stacks)


def _checked_out(directory: Path) -> tuple[str, bool]:
    """Gives the commit, and whether any file differs from it."""
    try:
        from reconciler.system.git import Git

        git = Git(directory, os.environ, _GIT_SECONDS)
        return git.rev_parse("--verify", "HEAD").strip(), bool(git.status("--porcelain").strip())
    except (ImportError, OSError, TimeoutExpired, CalledProcessError) as problem:
        why = problem.stderr if isinstance(problem, CalledProcessError) else str(problem)
        raise error(f"Cannot tell which commit is checked out in {directory}", why) from None
