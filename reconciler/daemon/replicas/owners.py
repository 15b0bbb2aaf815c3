"""The `owners` table, which names the replica that owns each stack.

Stacks have rows and not locks of their own, since PostgreSQL's lock table holds only a few thousand
by default. Each change is made only if the row is still as it was read, and skips a row that a
write holds, so that nobody ever waits for a frozen replica.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec import Struct

from reconciler.daemon.lease import IS_ALIVE, LIFE_LOCKS, SERVICE_LOCKS
from reconciler.daemon.replicas.membership import NOBODY
from reconciler.state.backends.pg_sessions import APPLICATION, SILENT_SECONDS, PgSessionPool

_AFRESH = f"epoch = gen_random_uuid()::text, wanted_by = {NOBODY}, unfit = false"
_UNCHANGED = """stack IN (
    SELECT stack FROM owners
    JOIN unnest(%(stacks)s::text[], %(epochs)s::text[]) AS seen (stack, epoch) USING (stack, epoch)
    WHERE {} FOR UPDATE OF owners SKIP LOCKED
)"""


class OwnerRow(Struct, frozen=True, gc=False):
    replica: int = NOBODY
    epoch: str = ""
    writing: bool = False
    """Its replica has begun an apply, and has not said that it is over."""
    wanted_by: int = NOBODY
    unfit: bool = False
    """Its replica lacks the settings or the files to run it."""


class Members(Struct, frozen=True):
    alive: frozenset[int] = frozenset()
    serving: frozenset[int] = frozenset()
    """The replicas that take stacks: not those that are stopping, and not commands."""


class Owners:
    """A change is given the epoch that each stack was seen with, and skips any that has another."""

    def __init__(self, sessions: PgSessionPool) -> None:
        self._run = sessions.run

    def members(self) -> Members:
        locks = self._run(f"""
            SELECT classid::bigint, objid::bigint FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 2 AND mode = 'ExclusiveLock' AND granted
              AND classid IN ({LIFE_LOCKS}, {SERVICE_LOCKS})
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        """)
        alive = frozenset(number for kind, number in locks if kind == LIFE_LOCKS)
        return Members(alive, alive & {number for kind, number in locks if kind == SERVICE_LOCKS})

    def rows(self, stack: str | None = None) -> dict[str, OwnerRow]:
        """Of one stack, or of all. Read `members` afterwards, or a newcomer would seem dead."""
        query = "SELECT stack, replica, epoch, writer = epoch, wanted_by, unfit FROM owners"
        rows = self._run(query + (" WHERE stack = %(stack)s" if stack else ""), stack=stack)
        return {name: OwnerRow(*rest) for name, *rest in rows}

    def take(self, me: int, stacks: Mapping[str, OwnerRow]) -> None:
        """Takes those of the stacks that have no row, or whose replica is dead."""
        if new := sorted(name for name, seen in stacks.items() if not seen.epoch):
            self._run(
                "INSERT INTO owners (stack, replica, epoch)"
                " SELECT unnest(%(stacks)s::text[]), %(me)s, gen_random_uuid()"
                " ON CONFLICT DO NOTHING",
                stacks=new,
                me=me,
            )
        self._change(
            f"UPDATE owners SET replica = %(me)s, {_AFRESH}",
            {name: seen.epoch for name, seen in stacks.items() if seen.epoch},
            f"NOT {IS_ALIVE} AND (writer <> epoch OR stack = ANY(%(waited_for)s::text[]))",
            me=me,
            waited_for=[name for name, seen in stacks.items() if seen.writing],
        )

    def ask_for(self, me: int, epochs: Mapping[str, str]) -> None:
        self._change("UPDATE owners SET wanted_by = %(me)s", epochs, me=me)

    def hand_over(self, epochs: Mapping[str, str]) -> None:
        """Gives each stack to the replica that has asked for it, or else leaves it free."""
        self._change(f"UPDATE owners SET replica = wanted_by, {_AFRESH}", epochs)

    def remove(self, epochs: Mapping[str, str]) -> None:
        self._change("DELETE FROM owners", epochs)

    def mark_unfit(self, epochs: Mapping[str, str], unfit: Collection[str]) -> None:
        statement = "UPDATE owners SET unfit = stack = ANY(%(unfit)s::text[])"
        self._change(statement, epochs, unfit=list(unfit))

    def end_stuck_sessions(self) -> None:
        """No timeout of the server's covers a client that froze halfway through a batch."""
        self._run(f"""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = current_user
              AND application_name = '{APPLICATION}' AND wait_event_type = 'Client'
              AND xact_start < now() - interval '{SILENT_SECONDS} seconds'
        """)

    def _change(
        self, statement: str, epochs: Mapping[str, str], only_if: str = "true", **values: object
    ) -> None:
        if epochs:
            where = _UNCHANGED.format(only_if)
            seen = {"stacks": list(epochs), "epochs": list(epochs.values())}
            self._run(f"{statement} WHERE {where}", **seen, **values)
