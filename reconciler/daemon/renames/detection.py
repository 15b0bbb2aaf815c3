"""Finds the stacks that may be one stack under an old name and a new one.

Both sides ask the same question of the database and the sources, so it does not matter which runs
first, or on which replica. Nothing depends on when a stack went or appeared. A stack that has both
objects and a configuration asks the database nothing.
"""

from __future__ import annotations

from difflib import SequenceMatcher
from functools import cache

from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.renames.addresses import declared_blocks, stored_blocks
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.layout import Location, StackLayout, StackPath
from reconciler.policy.duplicates import same_addresses
from reconciler.policy.model import PossibleRename
from reconciler.sources.base import touches, with_folders


def possible_renames(
    status: StackStatus, layout: StackLayout, stacks: StackTable
) -> tuple[PossibleRename, ...]:
    """Those that the stack is one side of, the likeliest first."""
    if layout.is_going(status.name) and status.may_have_objects:
        pairs = [(status, *arriving) for arriving in _arriving_stacks(layout, stacks)]
    elif location := _arrival(status, layout):
        pairs = [(old, status, location) for old in _going_stacks(layout, stacks)]
    else:
        return ()
    stored = cache(lambda name: stored_blocks(stacks.inventory(name)))
    likeness = {}
    for old, new, location in pairs:
        rename = PossibleRename(old.name, new.name)
        # An approval for the old name alone keeps the new one held until the objects are gone.
        is_ruled_out = rename in (*status.duplicates.not_renames, *new.duplicates.not_renames)
        if not is_ruled_out and _resembles(old, stored(old.name), location):
            # Folders made from one template have the same addresses, and only their paths differ.
            before, after = str(StackPath.of(old)), str(layout.stacks[new.name])
            likeness[rename] = SequenceMatcher(None, before, after).ratio()
    found = sorted(likeness, key=lambda one: (-likeness[one], one.old, one.new))
    return (*found, *_undecidable(status, layout))


def _going_stacks(layout: StackLayout, stacks: StackTable) -> list[StackStatus]:
    names = set(stacks.names()) - layout.staying
    return [one for one in stacks.statuses(names).values() if one.may_have_objects] if names else []


def _arriving_stacks(layout: StackLayout, stacks: StackTable) -> list[tuple[StackStatus, Location]]:
    known = stacks.statuses()
    statuses = (known.get(n) or StackStatus(name=n, source="", path="") for n in layout.stacks)
    return [(one, location) for one in statuses if (location := _arrival(one, layout))]


def _arrival(status: StackStatus, layout: StackLayout) -> Location | None:
    """Where the stack is, if it has no objects and is not known to be in sync without any."""
    location = None if status.state.managed else layout.location(status.name)
    if location is None or layout.is_going(status.name):
        return None
    if status.settled_at and status.revision and status.inputs:
        changed = location.source.changed(status.revision, location.revision)
        if changed is not None and not touches(with_folders(changed), status.inputs):
            return None
    return location


def _resembles(old: StackStatus, stored: frozenset[str], new: Location) -> bool:
    """Where either side's addresses cannot be told, any stack of the same source may be it."""
    # A stack that was just renamed has no source's identity until one of its plans succeeds.
    is_same_source = old.source_identity in ("", new.source.identity)
    if is_same_source and old.path == new.folder:
        return True
    declared = declared_blocks(new)
    return same_addresses(stored, declared) if stored and declared is not None else is_same_source


def _undecidable(status: StackStatus, layout: StackLayout) -> list[PossibleRename]:
    """After a start, what was found before stands until the other side's source has been read."""
    return [
        one
        for one in status.duplicates.renames
        if one not in status.duplicates.not_renames
        and any(n in layout.stacks and not layout.location(n) for n in (one.old, one.new))
    ]
