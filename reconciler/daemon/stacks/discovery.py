"""Which stacks there are: those that the settings list, and those that their globs discover.

A discovered stack can leave in two ways. If its folder or variable file leaves the source, it stays
defined until its objects have been torn down. If its entry no longer covers it, because a glob or
`exclude` was edited, it is not defined any more, and the controller orphans it.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Mapping
from glob import escape

from msgspec import Struct

from reconciler.daemon.settings.model import StackSettings
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.layout import StackPath
from reconciler.system.file_names import is_automatic_variable_file
from reconciler.system.globs import covers

Discover = Callable[[str, str, bool], Collection[str] | None]
"""Gives the root modules of a source that match a glob, or with True its files that do. It gives
None if the source cannot be read."""


class StackSet(Struct, frozen=True):
    stacks: dict[str, StackDefinition]
    unmanaged: dict[str, list[str]]
    """By source, a sentence for each discovered folder or variable file that gets no stack."""


def entry_key(entry: StackSettings) -> str:
    """Stored statuses name their entry by this, so its form must not change."""
    if entry.discover_var_files:
        folders = entry.discover or entry.path
        return f"{entry.name} {entry.source} {folders} {entry.discover_var_files}"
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
    stacks = {e.name: resolved.stack(e, e.path) for e in entries if not e.discovers}
    unmanaged: dict[str, list[str]] = {}
    in_use = {name: one for name, one in statuses.items() if has_resources(one) or name in busy}
    for entry in entries:
        if not entry.discovers:
            continue
        key, found = entry_key(entry), _matches(entry, discover)
        known = {StackPath.of(one): name for name, one in statuses.items() if one.entry == key}
        present = {path for path in found or () if str(path).isprintable()}
        gone = {
            path
            for path in known.keys() - present
            if (found is None or known[path] in in_use) and not _is_excluded(entry, path)
        }
        odd = sorted(set(found or ()) - present)
        problems = [f"The name {str(path)!a} is not printable UTF-8. Rename it." for path in odd]
        # A path that has its stack already keeps the name, and one that is gone comes last.
        for path in sorted(present | gone, key=lambda one: (one in gone, one not in known, one)):
            definition = resolved.stack(entry, path.folder, path.var_file)
            name = definition.spec.name
            if name in stacks:
                holder = StackPath.of(stacks[name])
            else:
                holder = _earlier_holder(path, in_use.get(name), discover) or path
            if holder == path:
                stacks.setdefault(name, definition)
            elif path not in gone:
                problems.append(
                    f"{path} and {holder} would both be named {name}, so "
                    f"{path} is not managed. Rename it, or give it an entry with another name."
                )
        if problems:
            unmanaged.setdefault(entry.source, []).extend(problems)
    return StackSet(stacks, unmanaged)


def _matches(entry: StackSettings, discover: Discover) -> list[StackPath] | None:
    folders = discover(entry.source, entry.discover, False) if entry.discover else [entry.path]
    if folders is None:
        return None
    found = []
    for folder in folders:
        files: Collection[str] | None = [""]
        if entry.discover_var_files:
            glob = posixpath.normpath(posixpath.join(escape(folder), entry.discover_var_files))
            files = [] if glob.startswith("../") else discover(entry.source, glob, True)
        if files is None:
            return None
        paths = (StackPath(entry.source, folder, file) for file in files)
        found += [path for path in paths if not (_is_shared(path) or _is_excluded(entry, path))]
    return found


def _is_shared(path: StackPath) -> bool:
    """Every stack of the folder reads such a file, so it cannot stand for one of them."""
    above, name = posixpath.split(path.var_file)
    return (above or ".") == path.folder and is_automatic_variable_file(name)


def _is_excluded(entry: StackSettings, path: StackPath) -> bool:
    spellings = [path.folder]
    if path.var_file:
        spellings += [path.var_file, posixpath.relpath(f"/{path.var_file}", f"/{path.folder}")]
    return any(covers(glob, text) for glob in entry.exclude for text in spellings)


def _earlier_holder(
    path: StackPath, status: StackStatus | None, discover: Discover
) -> StackPath | None:
    """Where the stack of that name has been until now, if that is elsewhere and still exists.

    Handing its name to another folder would plan that folder against its state.
    """
    old = status and StackPath.of(status)
    if not old or old == path or old.source != path.source:
        return None
    if old.folder == path.folder and not (old.var_file and path.var_file):
        return None  # A listed stack has become that of a variable file, or the reverse.
    has_folder = discover(old.source, escape(old.folder), False)
    has_file = not old.var_file or discover(old.source, escape(old.var_file), True)
    return old if has_folder and has_file else None
