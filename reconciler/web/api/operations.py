"""The commands for an incident in one stack: snooze, replace, rerun and pin."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, field

from reconciler.daemon.views import StackSummary
from reconciler.web.api.routing import ApiRouter, Command
from reconciler.web.requests import Daemon

Argument = Annotated[str, Meta(min_length=1, max_length=2000)]
router = ApiRouter()


class Snoozing(Command, frozen=True):
    """`addresses` is a glob, and `for` is a duration such as `4h`."""

    addresses: Argument
    duration: Argument = field(name="for")


class Unsnoozing(Command, frozen=True):
    """Without `addresses`, all snoozes of the stack end."""

    addresses: Argument | None = None


class OneObject(Command, frozen=True):
    """Names one instance of a resource."""

    address: Argument


class Pinning(Command, frozen=True):
    """`revision` is the id of a commit, or at least seven digits of it."""

    revision: Argument


@router.command("/stacks/{name}/snooze")
def snooze(daemon: Daemon, name: str, sent: Snoozing) -> StackSummary:
    """Leaves the drift of some objects alone for a time. It is still reported."""
    return daemon.snooze(name, sent.addresses, sent.duration, sent.reason)


@router.command("/stacks/{name}/unsnooze")
def unsnooze(daemon: Daemon, name: str, sent: Unsnoozing) -> StackSummary:
    """Ends a snooze early."""
    return daemon.unsnooze(name, sent.addresses or "", sent.reason)


@router.command("/stacks/{name}/replace")
def replace(daemon: Daemon, name: str, sent: OneObject) -> StackSummary:
    """Replaces one object, which releases its default hold and no other."""
    return daemon.replace(name, sent.address, sent.reason)


@router.command("/stacks/{name}/rerun")
def rerun(daemon: Daemon, name: str, sent: OneObject) -> StackSummary:
    """Runs one object's creation-time provisioners again, and never taints it."""
    return daemon.rerun(name, sent.address, sent.reason)


@router.command("/stacks/{name}/pin")
def pin(daemon: Daemon, name: str, sent: Pinning) -> StackSummary:
    """Keeps the stack at an earlier commit of its ref. What that destroys is held."""
    return daemon.pin(name, sent.revision, sent.reason)


@router.command("/stacks/{name}/unpin")
def unpin(daemon: Daemon, name: str, sent: Command) -> StackSummary:
    """Lets the stack follow its ref again."""
    return daemon.unpin(name, sent.reason)
