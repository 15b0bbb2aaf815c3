"""Which stacks there are: those that the settings list, and those that their globs discover."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from reconciler.daemon.settings.model import StackSettings
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.daemon.stack_status import StackStatus

Discover = Callable[[str, str], Collection[str] | None]
"""Gives the folders of a source that match a glob, or None if the source cannot be read."""


class StackSet(Struct, frozen=True):
    stacks: dict[str, StackDefinition]
    unmanaged: dict[str, list[str]]
    """By source, a sentence for each discovered folder that gets no stack."""


def entry_key(entry: StackSettings) -> str:
    return f"{entry.name} {entry.source} {entry.discover}" if entry.discover else ""


def has_resources(status: StackStatus) -> bool:
    """Whether anything may exist that only this stack can take down."""
    return status.may_have_objects or bool(status.retry.attempts)


def discover_stacks(
    resolved: ResolvedSettings,
    entries: Collection[StackSettings],
    discover: Discover,
    statuses: Mapping[str, StackStatus],
    busy: Collection[str] = (),
) -> StackSet:
    """A discovered stack outlives its folder until all that it made has been torn down."""
    stacks = {e.name: resolved.stack(e, e.path) for e in entries if not e.discover}
    unmanaged: dict[str, list[str]] = {}
    for entry in entries:
        if not entry.discover:
            continue
        folders, key = discover(entry.source, entry.discover), entry_key(entry)
        known = {status.path: status for status in statuses.values() if status.entry == key}
        # A folder that has its stack already keeps the name, and one that is gone comes last.
        present = sorted(filter(str.isprintable, folders or ()), key=lambda f: f not in known)
        odd = sorted(set(folders or ()).difference(present))
        problems = [f"The name {folder!a} is not printable UTF-8. Rename it." for folder in odd]
        gone = [
            folder
            for folder in sorted(known.keys() - set(present))
            if folders is None or has_resources(known[folder]) or known[folder].name in busy
        ]
        for folder in [*present, *gone]:
            found = resolved.stack(entry, folder)
            holder = stacks.setdefault(found.spec.name, found)
            is_taken = (holder.entry.source, holder.spec.path) != (entry.source, folder)
            if is_taken and folder not in gone:
                problems.append(
                    f"{folder} and {holder.spec.path} would both be named {found.spec.name}, so "
                    f"{folder} is not managed. Rename it, or give it an entry with another name."
                )
        if problems:
            unmanaged.setdefault(entry.source, []).extend(problems)
    return StackSet(stacks, unmanaged)
