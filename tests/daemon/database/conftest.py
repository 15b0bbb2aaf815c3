import pytest

from reconciler.daemon.database.connection import Database
from reconciler.state.backends.pg_sessions import parse_url
from tests.rigs.postgres import database, postgres  # noqa: F401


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
