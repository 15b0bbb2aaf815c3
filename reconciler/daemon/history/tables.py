"""The tables. Columns hold what is searched or written alone; the rest is JSON of a typed view."""

from __future__ import annotations

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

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
    Column("memory", LargeBinary, nullable=False),
    *[
        Column(order, Text, nullable=False, server_default="")
        for order in ("paused_by", "approved", "approver", "rejected", "rejecter", "sync", "accept")
    ],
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

runs = Table(
    "runs",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("stack", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("finished", Boolean, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("plan", LargeBinary),
    Index("runs_by_stack", "stack", "number"),
)

timelines = Table(
    "timelines",
    metadata,
    Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("entries", LargeBinary, nullable=False),
)
