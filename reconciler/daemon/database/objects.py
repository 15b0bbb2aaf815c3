"""The masked attributes and the teardown of each object, which only its page reads.

An object has a row of its own, so that a run writes only those that it changed.
"""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
import sqlalchemy as sql

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.tables import objects
from reconciler.daemon.views import ObjectBody, object_id


class ObjectTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._put = database.upsert(objects, "body")

    def put_in(
        self,
        connection: sql.Connection,
        stack: str,
        bodies: Mapping[str, bytes | None],
        is_whole: bool,
    ) -> None:
        """`bodies` has None for an object that is gone. If it is whole, all others are gone too."""
        deletion = objects.delete().where(objects.c.stack == stack)
        if is_whole:
            connection.execute(deletion)
        elif gone := [{"gone": key} for key, body in bodies.items() if body is None]:
            connection.execute(deletion.where(objects.c.key == sql.bindparam("gone")), gone)
        if rows := [{"stack": stack, "key": k, "body": body} for k, body in bodies.items() if body]:
            connection.execute(self._put, rows)

    def body(self, stack: str, address: str) -> ObjectBody | None:
        wanted = (objects.c.stack == stack) & (objects.c.key == object_id(address))
        found = self._database.scalar(sql.select(objects.c.body).where(wanted))
        return msgspec.json.decode(found, type=ObjectBody) if found else None
