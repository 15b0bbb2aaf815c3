"""What a run says about the objects that it concerned, and how the history is searched."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time

from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.status import Phase, RunOutcome
from reconciler.daemon.views import RunObject, RunSummary, TimelineEntry

ACTIONS = ("delete", "replace", "forget", "update", "create", "import", "move", "read")
"""The actions, in the order in which they deserve a reviewer's attention."""
CAUSES = ("commit", "drift", "data", "repair", "operator")
DRIFTED, FAILED, SKIPPED = "drifted", "failed", "skipped"
RUNNING, FAILED_STEP = "running", "failed-step"
_DEFERRED_AS = Phase.HELD, Phase.DENIED, Phase.WAITING, Phase.DRIFTED, Phase.STALLED, Phase.PENDING
OUTCOMES: tuple[str, ...] = (*RunOutcome, FAILED_STEP, RUNNING, *_DEFERRED_AS)
"""A deferred run is also found by the status that it left its stack in."""
_RESULT_RANKS = {FAILED: 0, "": 1, SKIPPED: 2}
_ACTION_RANKS = {action: rank for rank, action in enumerate(ACTIONS)}


class QueryError(ValueError):
    """A filter has a value that no run could match."""


class RunQuery(Struct, frozen=True, kw_only=True):
    """A run has to match every field that is not empty."""

    stack: str = ""
    commit: str = ""
    resource: str = ""
    outcome: str = ""
    cause: str = ""
    person: str = ""
    since: str = ""
    until: str = ""

    def __post_init__(self) -> None:
        for name, given, known in (
            ("outcome", self.outcome, OUTCOMES),
            ("cause", self.cause, CAUSES),
        ):
            if given and given not in known:
                raise QueryError(f'There is no {name} "{given}". Use one of {", ".join(known)}.')
        first, last = self.period
        if first and last and first > last:
            raise QueryError(f'"{self.since}" comes after "{self.until}". Swap the two dates.')

    @staticmethod
    def of(given: Mapping[str, object]) -> RunQuery:
        """Takes the filters from the parameters of a request or a command."""
        fields = RunQuery.__struct_fields__
        return RunQuery(**{name: str(given.get(name) or "").strip() for name in fields})

    @property
    def period(self) -> tuple[datetime | None, datetime | None]:
        """The earliest and the latest start. A date stands for its whole day."""
        return _moment(self.since, time.min), _moment(self.until, time.max)


FILTER_HELP = {
    "stack": "A stack's name, in which * stands for any text.",
    "commit": "The id of a commit that the run included, or its first digits.",
    "resource": "The address of an object, a block or a module. Text with a * or without a dot "
    "is looked for anywhere in an address.",
    "outcome": f"One of {', '.join(OUTCOMES)}.",
    "cause": f"One of {', '.join(CAUSES)}.",
    "person": "Part of the name of someone who asked, approved, or wrote a commit.",
    "since": "The first day or time, such as 2030-01-31 or 2030-01-31T14:00Z. UTC by default.",
    "until": "The last day or time.",
}


def is_address(resource: str) -> bool:
    """Tells a filter that names an object, a block or a module from one that is a pattern."""
    return "." in resource and "*" not in resource


def shown_outcome(run: RunSummary) -> str:
    return run.status if run.outcome is RunOutcome.DEFERRED else run.outcome or RUNNING


def with_objects(run: RunSummary, objects: Iterable[RunObject]) -> RunSummary:
    """Puts failures first, then what was done by its gravity, and last what was not done."""

    def rank(one: RunObject) -> tuple[int, int]:
        return _RESULT_RANKS[one.result], _ACTION_RANKS.get(one.action, len(ACTIONS))

    ranked = tuple(sorted((one for one in objects if one.action != "read"), key=rank))
    return replace(run, objects=ranked, object_count=len(ranked))


def with_failures(run: RunSummary, entries: Iterable[TimelineEntry]) -> RunSummary:
    """A provisioner with `on_failure = continue` counts too, though its run succeeds."""
    failed = {entry.address: None for entry in entries if entry.outcome == "failure"}
    if not failed:
        return run
    known = {one.address: one for one in run.objects}
    for address in failed:
        known[address] = replace(known.get(address, RunObject(address)), result=FAILED)
    return with_objects(run, known.values())


def with_skipped(run: RunSummary, undone: Collection[str]) -> RunSummary:
    """Marks the changes that an apply did not get to."""
    if not undone:
        return run
    objects = [
        replace(one, result=one.result or SKIPPED) if one.address in undone else one
        for one in run.objects
    ]
    return with_objects(run, objects)


def _moment(text: str, time_of_day: time) -> datetime | None:
    if not text:
        return None
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time_of_day, UTC)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise QueryError(f'"{text}" is not a date. Write 2030-01-31, or 2030-01-31T14:00Z.')
