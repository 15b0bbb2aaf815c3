"""What a preview is asked for, the merge that it plans, and the stacks that this concerns."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, structs

from reconciler.daemon.previews.planning.model import StackChange
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.discovery import StackSet, discover_stacks
from reconciler.daemon.stacks.impact import Comparison, RevisionImpact, impact_of
from reconciler.daemon.stacks.layout import StackLayout, StackPath
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.sources.base import Author, Revision, Source, SourceError, with_folders


class PreviewRequest(Struct, frozen=True, kw_only=True):
    id: str
    """Names what the request keeps on disk. It is the same for all of its commits."""
    resolved: ResolvedSettings
    poller: SourcePoller
    base: Revision
    head: str
    """A ref, or the id of a commit that has been pushed."""
    statuses: Mapping[str, StackStatus]
    stack_credentials: bool = False


class ConcernedStack(Struct, frozen=True):
    definition: StackDefinition
    change: StackChange
    status: StackStatus


class MergedRequest(Struct, frozen=True, kw_only=True):
    request: PreviewRequest
    head: str
    """The id of the commit."""
    conflicts: tuple[str, ...] = ()
    """The files that git cannot merge. If there are any, nothing below is set."""
    stacks: dict[str, ConcernedStack] = {}
    unmanaged: tuple[str, ...] = ()
    """A sentence for each folder that the change adds, and that would get no stack."""
    base: Revision | None = None
    """As the request's own store has it."""
    layout: StackLayout = StackLayout()
    """Of the source, as it would be after the merge."""
    files: frozenset[str] = frozenset()
    is_unsigned: bool = False

    def authors(self, stack: str) -> tuple[Author, ...]:
        """Those of all the commits that the stack would apply once merged. Raises SourceError."""
        source, revision = self.layout.sources[self.request.poller.name]
        spec, status = self.stacks[stack].definition.spec, self.stacks[stack].status
        own = spec.var_file or spec.path
        inputs = (spec.path, *(status.inputs or ()))
        found = source.authors(status.synced_revision, revision, own, inputs)
        return tuple(author for author in found if author.commit != revision.id)


def with_stacks(
    merged: MergedRequest, source: Source, base: Revision, revision: Revision
) -> MergedRequest:
    request = merged.request
    name, resolved = request.poller.name, request.resolved
    entries = [entry for entry in resolved.settings.stacks if entry.source == name]

    def at(commit: Revision) -> tuple[StackSet, StackLayout]:
        def discover(_: str, glob: str, files: bool) -> list[str]:
            return source.discover(commit, glob, files)

        found = discover_stacks(resolved, entries, discover, request.statuses)
        places = {stack: StackPath.of(one) for stack, one in found.stacks.items()}
        return found, StackLayout(places, {name: (source, commit)})

    (old, before), (new, after) = at(base), at(revision)
    if (files := source.changed(base, revision)) is None:
        raise SourceError("The copy of the merge is damaged", "The next preview rebuilds it.")
    changed = Comparison(files, with_folders(files), source.trailers(base.id, revision))
    stacks = {}
    for stack, definition in sorted((old.stacks | new.stacks).items()):
        spec = definition.spec
        status = request.statuses.get(stack) or StackStatus(name=stack, source=name, path=spec.path)
        was_there, is_there = not before.is_going(stack), not after.is_going(stack)
        if was_there != is_there:
            change = StackChange.NEW if is_there else StackChange.DELETED
        elif is_there and _is_touched(status, definition, revision, changed):
            change = StackChange.EDITED
        else:
            continue
        stacks[stack] = ConcernedStack(definition, change, status)
    unmanaged = [
        one for one in new.unmanaged.get(name, ()) if one not in old.unmanaged.get(name, ())
    ]
    return structs.replace(
        merged, stacks=stacks, unmanaged=tuple(unmanaged), base=base, layout=after, files=files
    )


def _is_touched(
    status: StackStatus, definition: StackDefinition, revision: Revision, changed: Comparison
) -> bool:
    """A failing stack would also try again after any other change, which is not its concern."""
    inputs = status.inputs and (*status.inputs, definition.spec.path)
    known = StackStatus(name=status.name, source="", path=definition.spec.path, inputs=inputs)
    return bool(changed.files or changed.trailers) and (
        impact_of(known, revision, changed, ()) is not RevisionImpact.NONE
    )
