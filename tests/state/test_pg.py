import psycopg
import pytest

from reconciler.state.errors import StorageError
from tests.rigs.states import RECORD, ids, key, save, stored


def query(url, text):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(text).fetchall()


def test_reading_creates_no_table_and_keeps_no_connection(pg, database):
    store = pg.open()
    store.read()
    assert not query(database, "SELECT 1 FROM pg_namespace WHERE nspname LIKE 'terraform%'")
    save(store, a=stored("1"))
    assert store.backend._connection is None
    tables = query(database, "SELECT tablename FROM pg_tables WHERE schemaname LIKE 'terraform%'")
    assert tables == [("states",)]


def test_odd_names_stay_names(pg):
    pg.settings |= {"schema_name": 'a"; DROP {x} %s', "table_name": "Täble"}
    save(pg.open(), RECORD, a=stored("1"))
    assert pg.open("elsewhere").read().records.objects == {key("a"): RECORD}


def test_the_stacks_environment_counts_and_the_processes_does_not(pg, postgres, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_read_only=on")
    monkeypatch.setenv("PGDATABASE", "absent")
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "standby")
    name = psycopg.conninfo.conninfo_to_dict(pg.settings.pop("conn_str"))["dbname"]
    pg.environment = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgres.port),
        "PGUSER": "test",
        "PGDATABASE": name,
    }
    with pytest.raises(StorageError, match="SSL"):
        pg.open().read()
    pg.environment |= {"PGSSLMODE": "disable", "PG_SCHEMA_NAME": "mine"}
    store = pg.open()
    assert ids(save(store, a=stored("1"))) == {"a": "1"}
    assert "mine.states" in store.backend.identity
