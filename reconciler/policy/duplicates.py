"""The guards that keep a stack's objects from being created a second time.

A stack without a state plans to create everything. That is wrong if the state is only elsewhere:
on someone's machine, in a data directory that was lost, or under the stack's former name. The
daemon collects the evidence. Only an approval lifts these holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from enum import StrEnum
from shlex import quote

from reconciler.engine.plan import Action, Plan
from reconciler.language.addresses import Mode
from reconciler.policy.model import Decision, DuplicateEvidence, Finding, PossibleRename
from reconciler.policy.wording import listing
from reconciler.state.model import State


class Guard(StrEnum):
    APPLIED_BEFORE = "applied_before"
    STACK_RENAME = "stack_rename"


def duplicate_guards(plan: Plan, stack: str, evidence: DuplicateEvidence) -> Iterator[Finding]:
    state, backend = plan.snapshot.state, plan.configuration.root.module.backend
    is_gone, is_new = not plan.configuration.folders, not _has_objects(state)
    renames = [one for one in evidence.renames if (is_gone if one.old == stack else is_new)]
    # A plan that only imports is held too, as the old name would go on to destroy what it imported.
    if renames:
        yield _rename(stack, renames)
    elif (
        (is_new if evidence.was_stateless else not (state.lineage or state.objects))
        and (backend is None or backend.type == "local")
        and (evidence.old_folder or evidence.state_in_clone or evidence.held_before)
        and any(change.action is Action.CREATE for change in plan.changes)
    ):
        yield _applied_before(stack, evidence)


def same_addresses(old: Set[str], new: Set[str]) -> bool:
    """Half of the smaller set is enough, since a rename often comes with other edits."""
    shared = len(old & new)
    return shared > 0 and 2 * shared >= min(len(old), len(new))


def rename_commands(renames: Iterable[PossibleRename]) -> str:
    return listing([f"reconciler rename {quote(one.old)} {quote(one.new)}" for one in renames])


def _has_objects(state: State) -> bool:
    return any(key.address.mode is Mode.MANAGED for key in state.objects)


def _rename(stack: str, renames: list[PossibleRename]) -> Finding:
    first = renames[0]
    if first.old == stack:
        message = (
            f"This stack may have been renamed to {first.new}.\n"
            "That stack has no state yet, and may describe the objects that this plan destroys."
        )
    else:
        message = (
            f"This stack may be {first.old} under a new name.\n"
            "That stack is going away, and this plan may create its objects a second time."
        )
    which = "run" if len(renames) == 1 else "run the one that is right"
    advice = (
        f"To keep the objects, with their state and history, {which}:{rename_commands(renames)}\n"
        "If it is not a rename, approve the plan."
    )
    return Finding(Guard.STACK_RENAME.value, Decision.HOLD, message, advice)


def _applied_before(stack: str, evidence: DuplicateEvidence) -> Finding:
    if evidence.state_in_clone:
        why = f"git does not bring {evidence.state_in_clone} with it"
    elif evidence.old_folder:
        why = "its folder is more than a day old, or of unknown age"
    else:
        why = "nobody has confirmed yet that it has none elsewhere"
    message = (
        "This stack may have been applied before.\n"
        f"It has no state here, and {why}. If its objects exist, this plan creates them again."
    )
    steps = [
        "To bring a state, add a remote backend block where the state is, run "
        "`reconciler init --migrate-state` there, and push the block."
    ]
    if target := evidence.state_file:
        source = evidence.state_in_clone or "terraform.tfstate"
        # The records go first, as a run may start as soon as the state is there.
        suffixes = [".records", ""] if evidence.records_in_clone else [""]
        copies = [f"install -D -m 600 {quote(source + s)} {quote(target + s)}" for s in suffixes]
        commands = listing([*copies, f"reconciler sync {quote(stack)}"])
        also = "" if evidence.state_in_clone else ", after any .records file that is beside it"
        steps.append(f"Or copy it to the daemon{also}:{commands}")
    steps.append("If there is no such state, approve the plan or use `reconciler run --new`.")
    return Finding(Guard.APPLIED_BEFORE.value, Decision.HOLD, message, "\n".join(steps))
