"""Refuses a command's apply to a daemon's stack, for reasons that do not depend on the plan."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from reconciler.cli.daemon_stack.opening import DaemonStack
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.pauses import paused_reason
from reconciler.daemon.run import state_guards
from reconciler.daemon.run.outcomes import RunStalled
from reconciler.daemon.stack_status import StackStatus, StateSummary
from reconciler.daemon.status import Phase
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.policy.model import Mode
from reconciler.sources.checkout.scratch import copy_home

_STALE = "If you have fixed that, let the daemon plan the stack first."


def refusal(summary: str, detail: str) -> DiagnosticError:
    return error(summary, f"{detail}\nNothing was changed.")


def require_open(stack: DaemonStack) -> None:
    """Reads the stack's status and requests afresh, and raises if they stop every apply."""
    name, status, requests = stack.name, stack.status(), stack.requests()
    _require_daemons_settings(stack)
    if requests.pauses:
        raise refusal(f'The stack "{name}" is paused', paused_reason(requests.pauses))
    if stack.definition.after and not (status.revision or requests.operations.pin):
        detail = f"It waits for other stacks. To skip that, run `reconciler sync {name} --now`."
        raise refusal(f'The stack "{name}" has not been promoted yet', detail)
    if stack.definition.spec.policy.mode is Mode.OBSERVE:
        raise refusal(
            f'The stack "{name}" is in observe mode', "Change `policy.mode` in its settings first."
        )
    if requests.rejected:
        approve = f"`reconciler approve {name} {requests.rejected}`"
        raise refusal(
            f'The plan of "{name}" was rejected by {requests.rejecter}',
            f"Let the daemon plan a changed configuration, or apply it after all with {approve}.",
        )
    if status.phase is Phase.DENIED:
        raise refusal(f'The stack "{name}" is denied', f"{status.reason}\n{_STALE}")
    # A stack that has only used up its attempts is waiting for someone to try again.
    has_attempts = status.retry.attempts < stack.definition.entry.retry.attempts
    if status.phase is Phase.STALLED and has_attempts:
        raise refusal(f'The stack "{name}" is stalled', f"{status.reason}\n{_STALE}")
    _require_current_revision(stack, status)
    with _as_refusal(name):
        state_guards.check_source(status, stack.files.source.identity)


def require_own_state(stack: DaemonStack, found: StateSummary) -> None:
    """The daemon's state guards, for what has happened since its last run."""
    assert stack.database
    name, status, table = stack.name, stack.status(), StackTable(stack.database)
    with _as_refusal(name):
        state_guards.check_state(status, found)
        if rival := table.rival(name, state_guards.claims_of(found)):
            raise state_guards.claimed_by(rival, status, found)


def require_still_files(stack: DaemonStack) -> None:
    """Waits as the daemon does before it deletes, since a directory may be half copied."""
    planned, name = stack.files.revision, stack.definition.entry.source
    if planned.is_commit:
        return
    with TemporaryDirectory() as scratch:
        home = Path(scratch, name)  # Only a running daemon may read the source into its own.
        copy_home(Path(planned.home), home)
        with closing(stack.resolved.open(name, home)) as source:
            while source.fetch().id == planned.id:
                if not (seconds := source.settles_in()):
                    return
                click.echo(
                    f"Waiting {seconds:.0f}s to check that the files have stopped changing.",
                    err=True,
                )
                time.sleep(seconds)
    raise refusal(
        "The files have changed since the plan was made",
        "The plan deletes objects, and their files may still be being copied. Try again once the "
        "files have stopped changing.",
    )


def _require_daemons_settings(stack: DaemonStack) -> None:
    """Refuses settings other than the daemon's, since they could have another policy."""
    presence = stack.resolved.data.presence()
    if stack.config and presence and (theirs := presence.launch.config):
        with suppress(OSError):
            if Path(theirs).read_bytes() != stack.config.read_bytes():
                raise refusal(
                    f"{stack.config} differs from the daemon's settings",
                    f"The daemon was started with {theirs}. Leave --config out to use that file.",
                )


def _require_current_revision(stack: DaemonStack, status: StackStatus) -> None:
    """The replica here may not yet have fetched what the stack's owner has applied."""
    ours, seen = stack.files.revision, status.revision
    may_lag = stack.lease and not (stack.files.is_fetched or stack.files.is_kept)
    if may_lag and seen and seen.id != ours.id and seen.time >= ours.time:
        raise refusal(
            f"This replica has not fetched {seen.id[:12]} yet",
            "The stack is at that revision already. Try again after the next poll.",
        )


@contextmanager
def _as_refusal(name: str) -> Iterator[None]:
    try:
        yield
    except RunStalled as stop:
        raise refusal(f'The stack "{name}" is stalled', stop.reason) from None
