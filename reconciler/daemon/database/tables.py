"""The tables. Columns hold what is searched or written alone; the rest is JSON of a typed view."""

from __future__ import annotations

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    false,
)

metadata = MetaData()
_NUMBER = BigInteger().with_variant(Integer, "sqlite")


def _texts(*names: str) -> list[Column[str]]:
    """Columns of text that is empty by default."""
    return [Column(name, Text, nullable=False, server_default="") for name in names]


keys = Table(
    "keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

stacks = Table(
    "stacks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("status", LargeBinary, nullable=False),
    *_texts("approved", "approver", "rejected", "rejecter", "sync", "accept"),
    *_texts("synced_by", "resumed_by", "operations"),
)

pauses = Table(
    "pauses",
    metadata,
    Column("selection", Text, primary_key=True),
    Column("paused_by", Text, primary_key=True),
    # Set if the selection is one stack's name, so that the pause goes when the stack does.
    Column("stack", Text, ForeignKey("stacks.name", ondelete="CASCADE")),
    *_texts("reason"),
    Column("since", Double),
    Column("until", Double),
)

pause_exemptions = Table(
    "pause_exemptions",
    metadata,
    Column("selection", Text, primary_key=True),
    Column("paused_by", Text, primary_key=True),
    Column("stack", Text, ForeignKey("stacks.name", ondelete="CASCADE"), primary_key=True),
    ForeignKeyConstraint(
        ["selection", "paused_by"], ["pauses.selection", "pauses.paused_by"], ondelete="CASCADE"
    ),
)

stack_parts = Table(
    "stack_parts",
    metadata,
    Column("stack", Text, ForeignKey("stacks.name", ondelete="CASCADE"), primary_key=True),
    Column("part", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("stack", Text, ForeignKey("stacks.name", ondelete="CASCADE"), nullable=False),
    Index("claims_by_stack", "stack"),
)

objects = Table(
    "objects",
    metadata,
    Column("stack", Text, ForeignKey("stacks.name", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)


runs = Table(
    "runs",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("stack", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("finished", Boolean, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("plan", LargeBinary),
    Index("runs_by_stack", "stack", "number"),
    Index("runs_by_start", "started", "number"),
)

run_terms = Table(
    "run_terms",
    metadata,
    Column("kind", Text, primary_key=True),
    # Terms are sorted by code point, so that those with one beginning lie together.
    Column("term", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("run", _NUMBER, ForeignKey("runs.number", ondelete="CASCADE"), primary_key=True),
    *[Column(name, Text, nullable=False) for name in ("action", "result")],
    Index("run_terms_by_run", "run", "kind"),
    sqlite_with_rowid=False,
)

timelines = Table(
    "timelines",
    metadata,
    Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("entries", LargeBinary, nullable=False),
)

credentials = Table(
    "credentials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    # Empty for the session of a token of the settings.
    Column("subject", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# It has no foreign key, since a pull request's preview may be of a stack that does not exist yet.
approvals = Table(
    "approvals",
    metadata,
    *[Column(name, Text, primary_key=True) for name in ("stack", "key", "approver")],
    Column("body", LargeBinary, nullable=False),
)

previews = Table(
    "previews",
    metadata,
    Column("source", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("updated", Double, nullable=False),
    Column("is_active", Boolean, nullable=False),
    *_texts("asked", "answered", "allowed"),
    Column("preview", LargeBinary, nullable=False),
    Column("progress", LargeBinary, nullable=False),
)

approved_plans = Table(
    "approved_plans",
    metadata,
    *[Column(name, Text, primary_key=True) for name in ("stack", "source", "id", "digest")],
    Column("approved", Double, nullable=False),
    Column("plan", LargeBinary, nullable=False),
    *_texts("spent_on"),
    Column("difference", LargeBinary),
)

entries = Table(
    "audit_entries",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False),
    # These three are for searching. `who` and `email` are in lower case.
    *[Column(name, Text, nullable=False) for name in ("who", "email", "stacks")],
    Column("body", LargeBinary, nullable=False),
    Index("audit_by_stacks", "stacks", "number"),
)

outcomes = Table(
    "audit_outcomes",
    metadata,
    Column("entry", Text, ForeignKey("audit_entries.id"), primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("message", LargeBinary, nullable=False),
)


@event.listens_for(entries, "after_create")
@event.listens_for(outcomes, "after_create")
def _make_append_only(table: Table, connection: Connection, **_: object) -> None:
    """Triggers refuse to change or delete a row of the audit trail."""
    refusal = "'The audit trail is append-only.'"
    refuse = f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
    if connection.dialect.name != "sqlite":
        refuse = "EXECUTE FUNCTION refuse_audit_change()"
        connection.exec_driver_sql(
            "CREATE OR REPLACE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
        )
    for change in ("update", "delete"):
        connection.exec_driver_sql(
            f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} FOR EACH ROW {refuse}"
        )


# Only replicas fill the rest. They have no foreign keys: a stack that is forgotten keeps its state.

owners = Table(
    "owners",
    metadata,
    Column("stack", Text, primary_key=True),
    Column("replica", Integer, nullable=False),
    Column("epoch", Text, nullable=False),
    *_texts("writer"),
    Column("wanted_by", Integer, nullable=False, server_default="0"),
    Column("unfit", Boolean, nullable=False, server_default=false()),
)

states = Table(
    "states",
    metadata,
    *[Column(name, Text, primary_key=True) for name in ("stack", "workspace", "part")],
    Column("tag", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("written", Double, nullable=False),
)

journals = Table(
    "journals",
    metadata,
    Column("stack", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

homes = Table(
    "homes",
    metadata,
    Column("stack", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("folder", Text, nullable=False),
    Column("belongings", LargeBinary, nullable=False),
    Index("homes_by_folder", "source", "folder"),
)
