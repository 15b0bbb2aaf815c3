import psycopg
import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.errors import StorageError
from tests.rigs.postgres import pgbouncer
from tests.rigs.states import RECORD, holder, ids, key, save, stored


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


@pytest.mark.parametrize(
    "form",
    [
        "postgres://test:p@ss@127.0.0.1:{port}/{name}?sslmode=disable&binary_parameters=yes"
        "&search_path=one,+two&statement_timeout=4321",
        "host=127.0.0.1 port = {port} dbname={name} user=test password='a \\' b' sslmode=disable "
        "search_path='one, two' statement_timeout=4321",
    ],
)
def test_settings_of_the_server_may_be_in_the_connection_string(pg, postgres, database, form):
    name = psycopg.conninfo.conninfo_to_dict(database)["dbname"]
    pg.settings["conn_str"] = form.format(port=postgres.port, name=name)
    pg.environment = {"PG_SKIP_INDEX_CREATION": "t"}
    pg.configure()
    store = pg.open()
    with store.begin("apply"):
        found = [
            store.backend._run(f"SHOW {each}") for each in ("search_path", "statement_timeout")
        ]
    assert found == [[("one, two",)], [("4321ms",)]]


def test_a_misspelt_keyword_is_refused_by_name(pg):
    with pytest.raises(StorageError, match='parameter "sslmod"'):
        pg.open(settings={"conn_str": pg.settings["conn_str"] + "&sslmod=require"}).read()


@pytest.fixture
def pooled(pg, postgres, authority):
    """PgBouncer with TLS, in session mode for the database `session`, and so on."""
    name = psycopg.conninfo.conninfo_to_dict(pg.settings["conn_str"])["dbname"]
    with pgbouncer(postgres, name, authority) as port:
        pg.environment = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "test"}
        pg.settings["conn_str"] = "dbname=session statement_timeout=9000"
        yield pg


def test_a_pooler_in_session_mode_keeps_the_lock_and_another_is_refused(pooled):
    with pooled.open().begin("apply") as transaction:
        assert "@" in holder(pooled.open("elsewhere")).who
        transaction.put(key("a"), stored("1"), RECORD)
        transaction.commit()
    assert ids(save(pooled.open("elsewhere"), b=stored("2"))) == {"a": "1", "b": "2"}
    store = pooled.open("third", {"conn_str": "dbname=transaction"})
    assert len(store.read().state.objects) == 2
    with pytest.raises(DiagnosticError, match="session mode"):
        store.begin("apply")


def test_the_server_is_verified_with_the_stacks_authorities(pooled, authority, monkeypatch):
    home = pooled.directory / "home"
    (home / ".postgresql").mkdir(parents=True)
    (home / ".postgresql/root.crt").write_text(authority.path.read_text())
    monkeypatch.setenv("HOME", str(home))
    base = pooled.environment = pooled.environment | {"PGSSLMODE": "verify-full"}
    with pytest.raises(StorageError, match="certificate verify failed"):
        pooled.open().read()
    for name in ("HOME", "SSL_CERT_FILE", "PGSSLROOTCERT"):
        pooled.environment = base | {name: str(home if name == "HOME" else authority.path)}
        assert not pooled.open().read().state.objects
