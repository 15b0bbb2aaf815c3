"""Sessions and personal tokens. Each is found by the digest of its secret."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
import sqlalchemy as sql
from msgspec.structs import replace

from reconciler.daemon.credentials import Credential
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.tables import credentials
from reconciler.daemon.rights import Caller


class CredentialTable:
    """What it reads may have expired."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, digest: str, credential: Credential) -> None:
        """Also deletes those that have expired."""
        row = {
            "id": credential.id,
            "digest": digest,
            "subject": credential.caller.subject,
            "expires": credential.expires.timestamp(),
            "body": msgspec.json.encode(credential),
        }
        is_expired = credentials.c.expires < credential.created.timestamp()
        with self._database.writing() as connection:
            connection.execute(credentials.delete().where(is_expired))
            connection.execute(credentials.insert(), row)

    def find(self, digest: str) -> Credential | None:
        return next(iter(self._read(credentials.c.digest == digest)), None)

    def of_person(self, subject: str) -> list[Credential]:
        return self._read(credentials.c.subject == subject)

    def of_all_people(self) -> list[Credential]:
        return self._read(credentials.c.subject != "")

    def update_person(self, person: Caller) -> None:
        """Gives all of the person's credentials their present name and groups."""
        known = self.of_person(person.subject)
        with self._database.writing() as connection:
            for credential in known:
                body = msgspec.json.encode(replace(credential, caller=person))
                connection.execute(
                    credentials.update().where(credentials.c.id == credential.id).values(body=body)
                )

    def remove(self, ended: Iterable[Credential]) -> None:
        is_ended = credentials.c.id.in_([credential.id for credential in ended])
        self._database.write(credentials.delete().where(is_ended))

    def _read(self, condition: sql.ColumnElement[bool]) -> list[Credential]:
        query = sql.select(credentials.c.body).where(condition).order_by(credentials.c.expires)
        bodies = self._database.scalars(query)
        return [msgspec.json.decode(body, type=Credential) for body in bodies]
