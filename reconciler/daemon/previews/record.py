"""A preview as the replica that follows it keeps it: in memory, and in the database."""

from __future__ import annotations

from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.database.previews import PreviewRow, PreviewTable
from reconciler.daemon.notifications.model import CommitStatus
from reconciler.daemon.previews.model import Preview
from reconciler.policy.model import ApprovalRule
from reconciler.sources.base import Author


class Progress(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What has been done for a preview, so that a restart or a takeover repeats none of it."""

    repository: str = ""
    """Where the request is. In another repository, its number and comment would be another's."""
    trusted: str = ""
    """The commit whose author and pusher were found to have write access."""
    planned_from: str = ""
    """A digest of the commits, settings and states that the last plan was made from."""
    rules: dict[str, ApprovalRule] = {}
    """The `approvals` of the stacks that have any. The daemon may not have those stacks yet."""
    authors: tuple[Author, ...] | None = None
    """Those of the request's commits, if a rule asks for them and they can be told."""
    comment: int | None = None
    comment_digest: str = ""
    statuses: tuple[CommitStatus, ...] = ()
    """Those that the forge has, on the head or unfinished."""


class Record:
    """Only the thread of the source's watcher uses it."""

    def __init__(self, preview: Preview, progress: Progress) -> None:
        self.preview, self.progress = preview, progress
        self.asked = self.answered = ""
        self.is_active = True
        self._saved: tuple[object, ...] = ()

    @staticmethod
    def of(row: PreviewRow) -> Record:
        preview = msgspec.json.decode(row.preview, type=Preview)
        record = Record(preview, msgspec.json.decode(row.progress, type=Progress))
        record.asked, record.answered = row.asked, row.answered
        return record

    def change(self, now: datetime, **fields: object) -> None:
        if (changed := replace(self.preview, **fields)) != self.preview:
            self.preview = replace(changed, updated=now)

    def note(self, **fields: object) -> None:
        self.progress = replace(self.progress, **fields)

    def save(self, table: PreviewTable) -> None:
        preview = self.preview
        if (current := (preview, self.progress, self.answered, self.is_active)) != self._saved:
            table.put(
                preview.source,
                preview.id,
                preview.updated,
                preview=msgspec.json.encode(preview),
                progress=msgspec.json.encode(self.progress),
                answered=self.answered,
                is_active=self.is_active,
            )
            self._saved = current
