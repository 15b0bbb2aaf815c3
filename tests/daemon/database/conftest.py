import re
from pathlib import Path

import pytest

from reconciler.daemon.database.connection import Database
from reconciler.state.backends.pg_sessions import parse_url

RECORDINGS = Path(__file__).parents[2] / "upgrade" / "recordings"


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        opened = Database.in_file(tmp_path / "reconciler.db")
    else:
        opened = Database.shared(parse_url(request.getfixturevalue("database")))
    yield opened
    opened.close()


@pytest.fixture
def db(empty):
    empty.migrate()
    return empty


@pytest.fixture
def old(empty):
    """The empty tables of release 0.1.0."""
    with empty.writing() as connection:
        kind = connection.dialect.name.removesuffix("ql")
        dump = (RECORDINGS / f"0.1.0-{kind}" / "database.sql").read_text()
        for statement in re.findall(r"^(?:CREATE|ALTER) [^;]*", dump, re.MULTILINE):
            connection.exec_driver_sql(statement)
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('0002')")
    return empty
