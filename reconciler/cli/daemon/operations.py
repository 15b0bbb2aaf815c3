"""The commands for an incident: pauses, snoozes, replace, rerun and pins."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import click

from reconciler.cli.daemon.remote import (
    Remote,
    daemon_command,
    daemon_view,
    stack_names,
    stack_path,
)
from reconciler.cli.flags import together
from reconciler.cli.output import remote_text
from reconciler.daemon.pauses import ALL_STACKS, is_glob
from reconciler.daemon.status import Phase
from reconciler.daemon.views import PauseView, StackSummary

_stack = click.argument("stack", shell_complete=stack_names)
_selection = together(
    click.argument("globs", metavar="[GLOB]...", nargs=-1, shell_complete=stack_names),
    click.option("--all", "every", is_flag=True, help='Select all stacks, as the glob "*" does.'),
)


@daemon_command
@_selection
@click.option(
    "--for", "duration", metavar="DURATION", help="End the pause after this long, such as 2h."
)
def pause(globs: tuple[str, ...], every: bool, duration: str | None) -> None:
    """Stop running the stacks that match. An apply that is under way starts nothing new.

    A glob also covers stacks that appear later. Quote it, so that the shell leaves it alone.
    """
    remote, selections = _selected(globs, every)
    _send(remote, "pause", selections, {"for": duration} if duration is not None else {}, _paused)


@daemon_command
@_selection
@click.option("--by", metavar="NAME", help="Lift that person's pause, and not your own.")
@click.option(
    "--accept",
    is_flag=True,
    help="Let a stalled stack go on without a fix, or forget an orphaned stack.",
)
def resume(globs: tuple[str, ...], every: bool, by: str | None, accept: bool) -> None:
    """Lift the pause that was made with the same names or globs, or let a stalled stack go on.

    One stack that has no pause of its own is exempted from the wider pauses that cover it.
    """
    if accept and (every or len(globs) > 1 or any(map(is_glob, globs))):
        raise click.UsageError("--accept is for one stack at a time.")
    remote, selections = _selected(globs, every)
    fields = ({"by": by} if by else {}) | ({"accept": True} if accept else {})
    _send(remote, "resume", selections, fields, (lambda _: "resumed") if accept else _resumed)


@daemon_view
def pauses() -> None:
    """Show the pauses in force: who made each, why, and until when."""
    Remote().show("pauses", list[PauseView], remote_text.pauses_table)


@daemon_command
@_stack
@click.argument("addresses", metavar="ADDRESS_GLOB")
@click.option(
    "--for",
    "duration",
    metavar="DURATION",
    required=True,
    help="How long the snooze lasts, such as 4h.",
)
def snooze(stack: str, addresses: str, duration: str) -> None:
    """Stop healing the drift of the matching objects for a time. It is still reported."""
    fields = {"addresses": addresses, "for": duration}
    Remote().send_to_one(stack, "snooze", f"{addresses} snoozed for {duration}.", **fields)


@daemon_command
@_stack
@click.argument("addresses", metavar="[ADDRESS_GLOB]", required=False)
def unsnooze(stack: str, addresses: str | None) -> None:
    """End the snooze of ADDRESS_GLOB early, or all snoozes of STACK."""
    Remote().send_to_one(stack, "unsnooze", "snooze ended.", addresses=addresses)


@daemon_command
@_stack
@click.argument("address")
def replace(stack: str, address: str) -> None:
    """Destroy one object and create it again. The default policy does not hold this.

    This returns before the run ends. "reconciler status STACK" shows how it went.
    """
    done = f"replacement of {address} requested."
    Remote().send_to_one(stack, "replace", done, address=address)


@daemon_command
@_stack
@click.argument("address")
def rerun(stack: str, address: str) -> None:
    """Run one object's creation-time provisioners again. A failure does not taint it.

    This returns before the run ends. "reconciler status STACK" shows how it went.
    """
    Remote().send_to_one(stack, "rerun", f"rerun of {address} requested.", address=address)


@daemon_command
@_stack
@click.argument("revision")
def pin(stack: str, revision: str) -> None:
    """Keep STACK at an earlier commit of its ref. If going back destroys anything, it is held."""
    Remote().send_to_one(stack, "pin", f"pinned to {revision[:12]}.", revision=revision)


@daemon_command
@_stack
def unpin(stack: str) -> None:
    """Let STACK follow its ref again."""
    Remote().send_to_one(stack, "unpin", "unpinned.")


def _selected(globs: tuple[str, ...], every: bool) -> tuple[Remote, list[str]]:
    if globs and every:
        raise click.UsageError("Give either names and globs, or --all.")
    if "" in globs:
        raise click.UsageError("The stack's name is empty.")
    remote = Remote()
    return remote, [ALL_STACKS] if every else list(globs) or [remote.only_stack()]


def _send(
    remote: Remote,
    command: str,
    selections: list[str],
    fields: dict[str, Any],
    outcome: Callable[[StackSummary], str],
) -> None:
    """Several selections are one request, so that either all of them take effect or none."""
    if len(selections) == 1 and not is_glob(selections[0]):
        answer = remote.post(f"{stack_path(selections[0])}/{command}", **fields)
        stacks = [remote.client.read(answer, StackSummary)]
    else:
        answer = remote.post(command, stacks=selections, **fields)
        stacks = remote.client.read(answer, list[StackSummary])
    lines = [f"{stack.name}: {outcome(stack)}." for stack in stacks]
    unused = [glob for glob in selections if not any(fnmatchcase(s.name, glob) for s in stacks)]
    lines += [f"{glob}: {command}d, but no stack matches it now." for glob in unused]
    remote.report(answer, *lines)


def _paused(stack: StackSummary) -> str:
    return "paused, once its apply has stopped" if stack.status is Phase.APPLYING else "paused"


def _resumed(stack: StackSummary) -> str:
    others = "; ".join(f"{pause.description} ({pause.selection})" for pause in stack.pauses)
    if others:
        return f"still paused {others}"
    if stack.status is Phase.STALLED:
        return "resumed, but it is stalled. `reconciler status` says why, and what to do"
    return "resumed"
