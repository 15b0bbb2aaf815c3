"""Stacks with their objects and drift, sources, and the commands `sync` and `rename`."""

from __future__ import annotations

from fastapi import HTTPException

from reconciler.daemon.views import (
    ObjectDetail,
    SettingsView,
    SourceView,
    StackDetail,
    StackDrift,
    StackSummary,
)
from reconciler.web.api.routing import ApiRouter, Command
from reconciler.web.requests import Daemon

router = ApiRouter()


class Sync(Command, frozen=True):
    """With `now`, the newest commit waits for no other stack."""

    now: bool = False


class Renaming(Command, frozen=True):
    """Names the stack that takes this one's place."""

    new_name: str


@router.view("/stacks")
def list_stacks(daemon: Daemon) -> list[StackSummary]:
    """Lists the stacks that are in trouble first, and otherwise by name."""
    return daemon.stacks()


@router.view("/stacks/{name}")
def get_stack(daemon: Daemon, name: str) -> StackDetail:
    """Gives one stack, with its pending plan, drift, resources and outputs."""
    return daemon.stack(name)


@router.view("/stacks/{name}/object")
def get_object(daemon: Daemon, name: str, address: str) -> ObjectDetail:
    """Gives an object's masked attributes, its teardown, its drift and its pending change."""
    detail = daemon.stack(name)
    found = daemon.object_in(detail, detail.plan, address)
    if not (found.resources or found.changes):
        raise HTTPException(404, f'The stack "{name}" has no object "{address}".')
    return found


@router.view("/drift")
def list_drift(daemon: Daemon) -> list[StackDrift]:
    """Lists every stack by name, with the objects that have drifted in it."""
    return daemon.drift()


@router.view("/sources")
def list_sources(daemon: Daemon) -> list[SourceView]:
    """Lists the sources, each with its newest revision or why it cannot be read."""
    return daemon.sources()


@router.view("/settings")
def check_settings(daemon: Daemon) -> SettingsView:
    """Says whether the last edit of the settings was rejected, or needs a restart."""
    return daemon.settings()


@router.command("/stacks/{name}/sync")
def sync(daemon: Daemon, name: str, sent: Sync) -> StackSummary:
    """Fetches the source, then runs the stack with its attempts reset."""
    return daemon.sync(name, sent.reason, sent.now)


@router.command("/stacks/{name}/rename")
def rename(daemon: Daemon, name: str, sent: Renaming) -> StackSummary:
    """Gives the state, records and history of a stack that is going away to its new name."""
    return daemon.rename(name, sent.new_name, sent.reason)
