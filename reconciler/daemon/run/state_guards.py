"""What must never be taken for a fresh start, since that would create everything again."""

from __future__ import annotations

from reconciler.daemon.run.outcomes import RunStalled
from reconciler.daemon.stack_status import StackStatus, StateSummary


def accept(name: str) -> str:
    return f"`reconciler resume --accept {name}`"


def check_source(status: StackStatus, identity: str) -> None:
    if status.state.lineage and status.source_identity not in ("", identity):
        raise RunStalled(
            f"The name {status.name} belongs to a stack of another source.\n"
            f"Its state was made from {status.source_identity}, and the source is now {identity}. "
            f"Give the new stack another name. If the source has only moved, {accept(status.name)}."
        )


def check_state(status: StackStatus, found: StateSummary) -> None:
    seen = status.state
    if not seen.lineage:
        return
    if not found.lineage:
        what = f"The state has vanished.\nIt had {seen.managed} objects, in {seen.backend}."
    elif found.lineage != seen.lineage:
        what = f"The state is another one.\nIts lineage was {seen.lineage}, and is {found.lineage}."
    elif found.serial < seen.serial:
        what = f"The state has gone back.\nIts serial was {seen.serial}, and is {found.serial}."
    else:
        return
    raise RunStalled(f"{what} Restore {found.backend}, or take it as it is: {accept(status.name)}.")


def claims_of(state: StateSummary) -> list[str]:
    """A copy of a state is as much that state as its place is."""
    return [f"backend {state.backend}", *([f"lineage {state.lineage}"] if state.lineage else [])]


def claimed_by(rival: str, name: str, state: StateSummary) -> RunStalled:
    return RunStalled(
        f"The stack {rival} has the same state.\n"
        f"{state.backend} is its state, or a copy of it. Give {name} a state of its own. "
        f"If {name} takes the place of {rival}, {accept(name)}."
    )


def check_predecessor(name: str, found: StateSummary, orphan: StackStatus | None) -> None:
    """A state in the data directory goes by the stack's name, so a new name starts without one."""
    if orphan and not found.lineage:
        raise RunStalled(
            f"The orphaned stack {orphan.name} has objects from this same folder.\n"
            f"If {name} is its new name, change the name back, or move {orphan.state.backend} and "
            f"the files beside it to {found.backend} and then run {accept(name)}. "
            "That command alone starts from nothing."
        )


def needs_person(problem: str, name: str) -> RunStalled:
    return RunStalled(
        f"{problem}\nCommands take `--stack {name}`. To go on as it is: {accept(name)}."
    )


def out_of_attempts(status: StackStatus) -> RunStalled:
    return RunStalled(
        f"Gave up after {status.retry.attempts} failed attempts.\n{status.retry.failure}\n"
        f"A new revision or `reconciler sync {status.name}` tries again."
    )
