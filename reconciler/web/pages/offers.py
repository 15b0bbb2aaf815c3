"""What each button does to a stack as it is now, in the words that its confirmation page shows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import TypeAlias

from msgspec import Struct

from reconciler.daemon.status import Phase, Stall
from reconciler.daemon.views import PauseView, StackDetail, StackSummary
from reconciler.policy.model import Mode
from reconciler.web.wording import counted, short

Arguments: TypeAlias = Mapping[str, str]
STOP = "stop"
"""The parameter that binds an acceptance to the stop that the person was shown."""


class Button(Struct, frozen=True):
    """Leads to a command's confirmation page."""

    label: str
    command: str
    arguments: Arguments = {}


class Field(Struct, frozen=True):
    name: str
    label: str
    value: str = ""
    hint: str = ""
    is_required: bool = True
    suggestions: Mapping[str, str] = {}


class Offer(Struct, frozen=True):
    label: str
    consequences: list[str]
    fields: tuple[Field, ...] = ()
    is_grave: bool = False
    """It may create, destroy or forget objects in a way that a later commit does not undo."""
    obstacle: str = ""
    """Why it cannot be done now."""


_ACCEPTANCES = {
    Stall.STATE_VANISHED: (
        "Start from an empty state",
        "Every object of the configuration is created again. Those that the lost state had stay "
        "where they are, so any that still exist will exist twice.",
    ),
    Stall.STATE_DIFFERS: (
        "Accept this state",
        "The stack is planned against the state as it is now. What that state lacks is created, "
        "even if it still exists.",
    ),
    Stall.STATE_CLAIMED: (
        "Take the state over",
        "This stack manages that state's objects from now on. The other stack stalls, or leaves "
        "the list if its folder is gone.",
    ),
    Stall.SOURCE_CHANGED: (
        "Accept the new source",
        "The stack keeps its state, and its objects are changed to match the new source.",
    ),
    Stall.BACKEND_CHANGED: (
        "Use the new backend as it is",
        "The state is not copied. If the new backend has none, every object is created again.",
    ),
    Stall.CREATE_UNKNOWN: (
        "Forget the interrupted creates",
        "The objects that are named are created again. Look for each of them first: one that was "
        "made after all will exist twice.",
    ),
}
RECEIPTS = {
    "approve": "Approved. The plan is applied if it is still the same.",
    "approved-in-part": "Your approval is recorded. The plan needs more.",
    "approved-already": "This plan was approved already.",
    "reject": "Rejected.",
    "sync": "Sync requested.",
    "pause": "Pause requested.",
    "resume": "The pause is lifted.",
    "accept": "Accepted. The stack is being planned again.",
    "forgotten": "The stack is forgotten.",
    "rename": "Renamed.",
    "snooze": "Snoozed.",
    "unsnooze": "The snooze has ended.",
    "replace": "Replacement requested.",
    "rerun": "Rerun requested.",
    "pin": "Pinned.",
    "unpin": "Unpinned.",
}
_DURATIONS = {"30m": "", "2h": "", "4h": "", "1d": "", "7d": ""}
_PAUSE_DURATION = Field(
    "duration", "For", "", "such as 2h, or empty until resumed", False, _DURATIONS
)
_PAUSE = [
    "Nothing is planned, applied or checked for drift until the pause ends. New commits wait.",
    "An apply that is under way finishes the operations that it has begun, and starts no more.",
]
_PLAN_GONE = "That plan is no longer pending."
_OTHER_STOP = "The stack is no longer stalled for the same reason. Look at its page again."
_POLICY_HOLDS = "The stack's policy still decides whether the plan is applied or held."


def remedies(stack: StackSummary) -> list[Button]:
    """The ways out of whatever has stopped the stack, the safest first."""
    renames = [
        Button(f"Rename {one.old} to {one.new}", "rename", {"old": one.old, "new": one.new})
        for one in stack.possible_renames
    ]
    match stack.status:
        case Phase.STALLED if stack.stall in _ACCEPTANCES:
            accept = Button(_ACCEPTANCES[stack.stall][0], "accept", {STOP: stop_of(stack)})
            return [Button("Check again", "sync"), *renames, accept]
        case Phase.STALLED | Phase.FAILED:
            return [Button("Try again now", "sync")]
        case Phase.HELD:
            return renames
        case Phase.DRIFTED if not (stack.plan_id or is_all_snoozed(stack)):
            return [Button("Undo the drift", "sync")]  # With a plan, it would only be observing.
        case Phase.WAITING if stack.promotion or (stack.depends_on and not stack.pin):
            return [Button("Go ahead without waiting", "sync", {"now": "true"})]
        case Phase.PAUSED:
            own = [pause for pause in stack.pauses if pause.selection == stack.name]
            if len(own) > 1:
                return [Button(f"Lift {p.by}'s pause", "resume", {"by": p.by}) for p in own]
            if own:
                return [Button("Resume", "resume", {"by": own[0].by})]
            return [Button("Resume only this stack", "resume")]
        case Phase.ORPHANED:
            forget = Button("Forget the stack", "accept", {STOP: stop_of(stack)})
            return [*(renames or [Button("Rename", "rename")]), forget]
        case _:
            return []


def is_all_snoozed(stack: StackSummary) -> bool:
    return 0 < stack.drifted_resources <= len(stack.snoozed_resources)


def stop_of(stack: StackSummary) -> str:
    """The reason names what is accepted: the backend, the state, the creates that are forgotten."""
    if stack.status is not Phase.STALLED:
        return stack.status
    return f"{stack.stall}-{sha256(stack.reason.encode(errors='replace')).hexdigest()[:12]}"


def _accept(detail: StackDetail, given: Arguments) -> Offer:
    stack = detail.summary
    if given.get(STOP) == stop_of(stack) == Phase.ORPHANED:
        objects = counted(stack.managed_resources, "object")
        consequences = [
            f"The daemon forgets {stack.name}, and nothing watches its {objects} any more.",
            "Nothing is destroyed. The state and the history stay.",
        ]
        return Offer("Forget the stack", consequences, is_grave=True)
    if given.get(STOP) == stop_of(stack) and stack.stall in _ACCEPTANCES:
        label, consequence = _ACCEPTANCES[stack.stall]
        return Offer(label, [consequence, _POLICY_HOLDS], is_grave=True)
    return Offer("Accept", [], obstacle=_OTHER_STOP)


def _sync(detail: StackDetail, given: Arguments) -> Offer:
    stack = detail.summary
    consequences = ["The source is fetched, every object is read, and the stack is planned."]
    if stack.failed_attempts:
        consequences.append("The count of failed attempts starts again from zero.")
    if detail.mode is Mode.OBSERVE:
        consequences.append("Nothing is applied, since the stack is in observe mode.")
    else:
        undone = "Drift is undone even where healing is off, unless it is snoozed."
        consequences += [undone, _POLICY_HOLDS]
    if given.get("now"):
        awaited = sorted({*stack.depends_on, *(stack.promotion.after if stack.promotion else ())})
        passed = ", ".join(awaited) or "other stacks"
        passing = f"The stack takes the newest commit without waiting for {passed}."
        if stack.promotion:
            newest = stack.promotion.revision
            passing += f" At present that is {short(newest.id)} {newest.subject}"
        consequences.insert(1, passing)
    obstacle = "The stack is paused. Resume it first." if stack.status is Phase.PAUSED else ""
    return Offer("Sync now" if given.get("now") else "Sync", consequences, obstacle=obstacle)


def _pause(_: StackDetail, __: Arguments) -> Offer:
    return Offer("Pause", _PAUSE, (_PAUSE_DURATION,))


def _resume(detail: StackDetail, given: Arguments) -> Offer:
    stack, by = detail.summary, given.get("by", "")
    own = [pause for pause in stack.pauses if pause.selection == stack.name]
    lifted = [pause for pause in own if by in ("", pause.by)]
    if not (lifted if own or by else stack.pauses):
        return Offer("Resume", [], obstacle="That pause has already ended.")
    if own and (left := [pause for pause in stack.pauses if pause != lifted[0]]):
        stays = [f"The pause of {one.selection} {one.description} stays." for one in left]
        return Offer("Resume", [f"The pause {lifted[0].description} ends.", *stays])
    consequences = [
        f"The stack is exempted from the pause of {pause.selection}, which stays for the others."
        for pause in ([] if own else stack.pauses)
    ]
    target = "the commit that it is pinned to" if stack.pin else "its source's newest revision"
    return Offer("Resume", [*consequences, f"It is planned at {target}.", _POLICY_HOLDS])


def _reject(detail: StackDetail, given: Arguments) -> Offer:
    consequences = [
        "The plan is not applied, unless someone approves it after all.",
        "The stack stays denied until a commit or an outside change gives it another plan.",
    ]
    is_pending = given.get("plan_id") == detail.summary.plan_id
    return Offer("Reject the plan", consequences, obstacle="" if is_pending else _PLAN_GONE)


def _rename(detail: StackDetail, given: Arguments) -> Offer:
    old = given.get("old") or detail.summary.name
    consequences = [
        f"The state, the records, the history and any pause of {old} go to the new name.",
        f"{old} leaves the list. Nothing is destroyed, and the new stack is then planned.",
    ]
    return Offer(f"Rename {old}", consequences, (Field("new", "New name", given.get("new", "")),))


def _snooze(_: StackDetail, given: Arguments) -> Offer:
    consequences = [
        "The drift of these objects is still reported, but not undone, not even by a sync.",
        "A commit that would undo it as a side effect is held.",
        "When the snooze ends, their drift is treated like any other.",
    ]
    addresses = Field("addresses", "Objects", given.get("addresses", ""), "an address, or a glob")
    duration = Field("duration", "For", "4h", suggestions=_DURATIONS)
    return Offer("Snooze", consequences, (addresses, duration))


def _unsnooze(_: StackDetail, given: Arguments) -> Offer:
    objects = given.get("addresses") or "all snoozed objects"
    ending = f"The drift of {objects} is treated like any other: where healing is on, it is undone."
    return Offer("End the snooze", [ending])


def _replace(detail: StackDetail, given: Arguments) -> Offer:
    address = given.get("address", "")
    consequences = [
        f"{address} is destroyed and created again. Any data in it is lost.",
        "Its teardown and its provisioners run, and what refers to it changes with it.",
        "This releases the default hold on this one object. A rule, a guard or the need for "
        "approvals still holds the plan, as does the loss of any other object that holds data.",
    ]
    return Offer("Replace", consequences, is_grave=True, obstacle=_if_missing(detail, address))


def _rerun(detail: StackDetail, given: Arguments) -> Offer:
    address = given.get("address", "")
    consequences = [
        f"All creation-time provisioners of {address} run again, as the stack's revision has them.",
        "The object stays as it is. If a provisioner fails, it is not tainted or tried again.",
        _POLICY_HOLDS,
    ]
    return Offer("Rerun", consequences, obstacle=_if_missing(detail, address))


def _if_missing(detail: StackDetail, address: str) -> str:
    is_there = any(one.address == address for one in detail.resources)
    return "" if is_there else f'The state has no object "{address}".'


def _pin(_: StackDetail, given: Arguments) -> Offer:
    consequences = [
        "The stack is planned at that commit, and takes no newer one until it is unpinned.",
        "Whatever going back would destroy is held for an approval. Drift checks go on.",
    ]
    commit = Field(
        "revision", "Commit", given.get("revision", ""), "an earlier commit of the source's ref"
    )
    return Offer("Pin", consequences, (commit,))


def _unpin(detail: StackDetail, _: Arguments) -> Offer:
    consequences = ["The stack follows its ref again, from the newest commit.", _POLICY_HOLDS]
    obstacle = "" if detail.summary.pin else "The stack is not pinned."
    return Offer("Unpin", consequences, obstacle=obstacle)


def wide_pause(given: Arguments) -> Offer:
    selection = Field("selection", "Stacks", given.get("selection", "*"), "names or globs")
    later = "A glob also covers stacks that appear later."
    return Offer("Pause stacks", [*_PAUSE, later], (selection, _PAUSE_DURATION))


def lifting(view: PauseView | None) -> Offer:
    if view is None:
        return Offer("Lift the pause", [], obstacle="That pause has already ended.")
    consequences = [
        f"The pause of {view.pause.selection} {view.pause.description} ends.",
        f"It covers {counted(len(view.stacks), 'stack')}. Each stack that has no other pause is "
        "planned at its newest revision, which includes all commits that arrived during the pause.",
        "Each stack's policy still decides whether its plan is applied or held.",
    ]
    return Offer("Lift the pause", consequences)


OFFERS: dict[str, Callable[[StackDetail, Arguments], Offer]] = {
    "accept": _accept,
    "pause": _pause,
    "reject": _reject,
    "rename": _rename,
    "resume": _resume,
    "sync": _sync,
    "snooze": _snooze,
    "unsnooze": _unsnooze,
    "replace": _replace,
    "rerun": _rerun,
    "pin": _pin,
    "unpin": _unpin,
}
