"""The commands that pause and resume stacks, and the list of pauses."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, field

from reconciler.daemon.views import PauseView, StackSummary
from reconciler.web.api.routing import ApiRouter, Command
from reconciler.web.requests import Daemon

Selections = Annotated[tuple[str, ...], Meta(min_length=1, max_length=1000)]
router = ApiRouter()


class Pausing(Command, frozen=True):
    """`for` is a duration such as `2h`. Without it, the pause lasts until it is lifted."""

    duration: str | None = field(default=None, name="for")


class Freeze(Pausing, frozen=True):
    """`stacks` are names or globs."""

    stacks: Selections = ("*",)


class Resumption(Command, frozen=True):
    """With `accept`, whatever stopped the stack is taken as it now is. `by` says whose pause."""

    accept: bool = False
    by: str = ""


class FreezeEnd(Command, frozen=True):
    """`stacks` are the selections of the pauses to lift. `by` says whose."""

    stacks: Selections = ("*",)
    by: str = ""


@router.view("/pauses")
def list_pauses(daemon: Daemon) -> list[PauseView]:
    """Lists the pauses in force, each with who asked, why, until when, and the stacks it covers."""
    return daemon.pauses()


@router.command("/stacks/{name}/pause")
def pause(daemon: Daemon, name: str, sent: Pausing) -> StackSummary:
    """An apply that is under way starts nothing new."""
    return daemon.pause(name, sent.reason, sent.duration)


@router.command("/stacks/{name}/resume")
def resume(daemon: Daemon, name: str, sent: Resumption) -> StackSummary:
    """Ends a pause. Accepting an orphaned stack forgets it, and leaves its objects and state."""
    return daemon.resume(name, sent.accept, sent.reason, sent.by)


@router.command("/pause")
def pause_all(daemon: Daemon, sent: Freeze) -> list[StackSummary]:
    """Pauses the stacks that match, and any that appears later. Gives those that match now."""
    return daemon.pause_all(sent.reason, sent.duration, sent.stacks)


@router.command("/resume")
def resume_all(daemon: Daemon, sent: FreezeEnd) -> list[StackSummary]:
    """Lifts one pause of each selection, and no other. Gives the stacks that match."""
    return daemon.resume_all(sent.reason, sent.stacks, sent.by)
