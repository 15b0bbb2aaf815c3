"""Stores the commit statuses that are not final or not delivered, as a part of their stack."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import msgspec

from reconciler.daemon.database.connection import Database, WriteRefusedError
from reconciler.daemon.database.stacks import StackPart, StackTable
from reconciler.daemon.database.write_queue import WriteQueue
from reconciler.daemon.notifications.model import TrackedStatus
from reconciler.daemon.notifications.tracker import Statuses

_decode = msgspec.json.Decoder(list[TrackedStatus]).decode


class CommitStatusStore:
    def __init__(self, database: Database, stacks: StackTable, writes: WriteQueue) -> None:
        self._database, self._stacks, self._writes = database, stacks, writes

    def update(
        self, stack: str, change: Callable[[Statuses], None], then: Callable[[Statuses], None]
    ) -> None:
        def write() -> None:
            before = _decode(self._stacks.part(stack, StackPart.COMMIT_STATUSES) or b"[]")
            stored = {one.status.key: one for one in before}
            change(stored)
            if (after := list(stored.values())) != before:
                parts = {StackPart.COMMIT_STATUSES: msgspec.json.encode(after)}
                # A replica that has taken the stack over goes on from what is stored.
                with suppress(WriteRefusedError), self._database.writing(stack) as connection:
                    self._stacks.put_parts_in(connection, stack, parts)
            then(stored)

        self._writes.add(write)
