"""Stops a stack whose state is not the one that it had. A fresh start would create all again."""

from __future__ import annotations

from collections.abc import Sequence

from reconciler.daemon.run.outcomes import RunStalled
from reconciler.daemon.stack_status import StackStatus, StateSummary
from reconciler.daemon.status import Stall
from reconciler.daemon.workers.messages import Failed
from reconciler.policy.duplicates import rename_commands
from reconciler.policy.model import PossibleRename
from reconciler.reports.lines import counted

_OF_STATE = (Stall.STATE_VANISHED, Stall.STATE_DIFFERS)


def accept(name: str) -> str:
    return f"`reconciler resume --accept {name}`"


def check_source(status: StackStatus, identity: str) -> None:
    if status.state.lineage and status.source_identity not in ("", identity):
        raise RunStalled(
            Stall.SOURCE_CHANGED,
            f"The name {status.name} belongs to a stack of another source.\n"
            f"Its state was made from {status.source_identity}, and the source is now {identity}. "
            "Give the new stack another name. "
            f"If the source has only moved, run {accept(status.name)}.",
        )


def check_state(status: StackStatus, found: StateSummary) -> None:
    seen = status.state
    if not seen.lineage:
        return
    if not found.lineage:
        objects = counted(seen.managed, "object")
        what = f"The state has vanished.\nIt had {objects}, in {seen.backend}."
    elif found.lineage != seen.lineage:
        what = f"The state was replaced.\nIts lineage was {seen.lineage}, and is {found.lineage}."
    elif found.serial < seen.serial:
        what = (
            f"The state is older than before.\nIts serial was {seen.serial}, and is {found.serial}."
        )
    elif (
        status.stall in _OF_STATE and found.serial == seen.serial and found.version != seen.version
    ):
        # `state push` raises the serial, so the copy from before the last apply gets the last one.
        objects = counted(seen.managed, "object")
        what = f"The state may be an older copy.\nIt had {objects}, and has {found.managed}."
    else:
        return
    stall = Stall.STATE_DIFFERS if found.lineage else Stall.STATE_VANISHED
    remedy = (
        f"Restore its newest version at {found.backend}. To accept the state as it is, and "
        f"create again whatever it lacks, run {accept(status.name)}."
    )
    raise RunStalled(stall, f"{what} {remedy}{_offer(status.duplicates.renames)}")


def claims_of(state: StateSummary) -> list[str]:
    """A copy of a state is as much that state as its place is."""
    return [f"backend {state.backend}", *([f"lineage {state.lineage}"] if state.lineage else [])]


def claimed_by(rival: str, status: StackStatus, state: StateSummary) -> RunStalled:
    name = status.name
    renames = [one for one in status.duplicates.renames if one.old == rival]
    return RunStalled(
        Stall.STATE_CLAIMED,
        f"The stack {rival} has the same state.\n"
        f"{state.backend} is its state, or a copy of it. Give {name} a state of its own. "
        f"If {name} takes the place of {rival}, run {accept(name)}.{_offer(renames)}",
    )


def _offer(renames: Sequence[PossibleRename]) -> str:
    """A state that has moved with its folder, or has kept its key, leaves no plan to hold."""
    if not renames:
        return ""
    return f"\nThis looks like a rename. To keep the history too, run:{rename_commands(renames)}"


def needs_person(problem: Failed, name: str) -> RunStalled:
    return RunStalled(
        Stall.CREATE_UNKNOWN if problem.unsettled else Stall.BACKEND_CHANGED,
        f"{problem.message}\nAdd `--stack {name}` to such commands. "
        f"To go on without a fix, run {accept(name)}.",
    )


def out_of_attempts(status: StackStatus) -> RunStalled:
    return RunStalled(
        Stall.OUT_OF_ATTEMPTS,
        f"Gave up after {counted(status.retry.attempts, 'failed attempt')}.\n"
        f"{status.retry.failure}\nTo try again, push a new revision or run `reconciler sync "
        f"{status.name}`.",
    )
