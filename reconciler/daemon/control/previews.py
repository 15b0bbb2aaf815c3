"""The views of previews, and the commands that ask for one and approve one."""

from __future__ import annotations

from secrets import token_hex
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from reconciler.daemon.control.base import ControlBase, Scope
from reconciler.daemon.control.errors import NotFoundError, RefusedError
from reconciler.daemon.database.previews import PreviewTable
from reconciler.daemon.previews.model import (
    SHORTEST_DIGEST,
    Preview,
    PreviewDetail,
    PreviewState,
    PreviewSummary,
    can_be_approved,
)
from reconciler.daemon.previews.record import Record
from reconciler.daemon.settings.values import is_name

_Summary = TypeVar("_Summary", bound=PreviewSummary)
_LISTED = 500
_SHORTEST_COMMIT = 7


class PreviewCommands(ControlBase):
    def previews(self) -> list[PreviewSummary]:
        """Lists those that are open first, and then the newest."""
        stored = self._table.newest(self._source_names(), _LISTED)
        found = (self._narrowed(msgspec.json.decode(one, type=PreviewSummary)) for one in stored)
        return [summary for summary in found if summary]

    def preview(self, source: str, name: str) -> PreviewDetail:
        record, visible = self._stored(source, name), self.rights.visible
        if (preview := self._narrowed(record.preview)) is None:
            raise self._no_such_preview(source, name)
        is_asked = record.asked != record.answered and preview.state.is_open
        record.preview = replace(
            preview,
            state=PreviewState.PLANNING if is_asked else preview.state,
            reason=self._concealed(preview.reason),
            stacks=tuple(
                replace(
                    one, plan=self._shown_plan(one.plan), notes=(*map(self._concealed, one.notes),)
                )
                for one in preview.stacks
                if one.stack in visible
            ),
            results=tuple(
                replace(one, reason=self._concealed(one.reason))
                for one in preview.results
                if one.stack in visible
            ),
        )
        approvals = self._daemon.previews.approvals
        approved = approvals.plans.find(source=source, id=name)
        return approvals.detail(record, approved, self._daemon.resolved.operators)

    def allow_preview(
        self, source: str, name: str, commit: str = "", reason: str = ""
    ) -> PreviewDetail:
        """Has the newest commit planned, whoever wrote it and whatever code it brings."""
        row = self._table.read(source, name) if (source + name).isprintable() else None
        seen = Record.of(row).preview if row else None
        scope = Scope(seen.concerned if seen else (), source)
        with self._command(
            "preview", scope, reason, preview=name, commit=seen.head if seen else ""
        ):
            self._daemon.previews.wake(source)  # If this is refused, the next try is up to date.
            if seen is None:
                raise self._no_such_preview(source, name)
            self._require_open(seen)
            is_named = len(commit) >= _SHORTEST_COMMIT and seen.head.startswith(commit.lower())
            if not seen.head or (commit and not is_named):
                raise RefusedError(
                    f'"{commit}" is not the newest commit of {name}, which is {seen.head[:12]}. '
                    "Read that commit first."
                )
            return self._ask(seen, allowed=seen.head)

    def preview_commit(self, stack: str, commit: str, reason: str = "") -> PreviewDetail:
        """Previews a pushed commit for one stack, which that commit may be the first to have."""
        with self._command("preview", stack, reason, commit=commit):
            preview = Preview(
                source=self._previewing_source(stack),
                id=f"{commit[:12]}-{stack}",
                updated=self._services.clock.now(),
                head=commit,
                concerned=(stack,),
            )
            if (poller := self._daemon.pollers[preview.source]).revision is None:
                raise RefusedError(
                    f'The source "{preview.source}" has not been read.\n{poller.error}'
                )
            return self._ask(preview, preview=msgspec.json.encode(preview))

    def approve_preview(
        self, stack: str, number: int, digest: str, reason: str = "", source: str = ""
    ) -> PreviewDetail:
        """If the merge of the request makes these very changes, it needs no other approval."""
        with self._command("approve", stack, reason, pull_request=str(number), digest=digest):
            source = source or self._previewing_source(stack, str(number))
            record = self._stored(source, str(number))
            self._require_open(preview := record.preview)
            found = next((one for one in preview.stacks if one.stack == stack), None)
            if found is None or found.plan is None:
                why = f'Its preview is {preview.state}, and has no changes to "{stack}".'
                raise RefusedError(f"Pull request {number} cannot be approved. {why}")
            if len(digest) < SHORTEST_DIGEST or not found.digest.startswith(digest):
                raise RefusedError(
                    f'"{digest}" is not the preview of "{stack}", which is '
                    f"{found.digest[:SHORTEST_DIGEST]}. Review that preview first."
                )
            if not can_be_approved(found):
                why = (
                    found.plan.verdict.explanation
                    or "The stack is in observe mode, so it applies nothing."
                )
                raise RefusedError(f"These changes cannot be applied even with an approval.\n{why}")
            if why := self._daemon.previews.approvals.add(record, found, self.caller, reason):
                raise RefusedError(f"This approval would not count.\n{why}")
            return self._notified(preview)

    @property
    def _table(self) -> PreviewTable:
        return PreviewTable(self._services.database)

    def _stored(self, source: str, name: str) -> Record:
        self._source(source)
        if (row := self._table.read(source, name) if name.isprintable() else None) is None:
            raise self._no_such_preview(source, name)
        return Record.of(row)

    def _narrowed(self, summary: _Summary) -> _Summary | None:
        """One that concerns only stacks which the caller may not see is hidden."""
        concerned = tuple(name for name in summary.concerned if name in self.rights.visible)
        return replace(summary, concerned=concerned) if concerned or not summary.concerned else None

    def _previewing_source(self, stack: str, name: str = "") -> str:
        """A stack that does not exist yet is looked for in the previews of that name."""
        settings, status = self._daemon.resolved.settings.sources, self._statuses().get(stack)
        found = [status.source] if status else self._source_names()
        found = [
            source for source in found if source in settings and settings[source].pull_requests
        ]
        if len(found) > 1 and name:
            found = [
                source
                for source in found
                if (row := self._table.read(source, name))
                and stack in Record.of(row).preview.concerned
            ]
        if len(found) == 1 and is_name(stack):
            return found[0]
        if status is None:
            raise self._no_such_stack(stack)
        raise RefusedError(
            f'The source "{status.source}" has no previews. Give it the setting `pull_requests`.'
        )

    def _require_open(self, preview: PreviewSummary) -> None:
        if not preview.state.is_open:
            raise RefusedError(f"Pull request {preview.id} is {preview.state}.")
        if not self._daemon.resolved.settings.sources[preview.source].pull_requests:
            raise RefusedError(f'The source "{preview.source}" no longer has `pull_requests`.')

    def _ask(self, about: PreviewSummary, **columns: object) -> PreviewDetail:
        now = self._services.clock.now()
        self._table.put(about.source, about.id, now, asked=token_hex(8), **columns)
        return self._notified(about)

    def _notified(self, preview: PreviewSummary) -> PreviewDetail:
        self._daemon.previews.wake(preview.source, poll=False)
        return self.preview(preview.source, preview.id)

    def _no_such_preview(self, source: str, name: str) -> NotFoundError:
        return NotFoundError(
            f'The source "{source}" has no preview "{name}". A pull request has one once the '
            "daemon has seen it open, with the source's ref as its base."
        )
