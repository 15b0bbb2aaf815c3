"""A real PostgreSQL server on loopback.

The fixture `postgres` is the server, and `database` the URL of an empty database on it. Every test
has both. Importing them into a module would start another server for that module.
"""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from tests.rigs.front import Certificate
from tests.rigs.programs import free_port, require, serving


class Postgres:
    def __init__(self):
        self._initdb, self._pg_ctl = require("initdb"), require("pg_ctl")
        self.port = free_port()
        # PostgreSQL refuses to run as root, and other users cannot enter pytest's directories.
        self._directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._directory, nobody.pw_uid, nobody.pw_gid)
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._run(self._initdb, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def _run(self, program, *arguments, check=True):
        command = [program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._directory, check=check, capture_output=True, **self.user)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=300"
        self._run(self._pg_ctl, "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        """Drops every connection, as a crash would."""
        self._run(self._pg_ctl, "stop", "-w", "-m", "immediate", check=False)

    def remove(self):
        self.stop()
        shutil.rmtree(self._directory)

    def url(self, name="postgres"):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}?sslmode=disable"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextlib.contextmanager
def running_postgres():
    server = Postgres()
    try:
        server.start()
        yield server
    finally:
        server.remove()


@contextlib.contextmanager
def pgbouncer(server, name, authority):
    """Gives the port of a pooler that requires TLS, and has a database named for each mode."""
    port, target = free_port(), f"host=127.0.0.1 port={server.port} user=test dbname={name}"
    with tempfile.TemporaryDirectory() as folder:
        pair = Certificate(Path(folder), "pooler", authority)
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\nsession = {target}\ntransaction = {target} pool_mode=transaction\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\nclient_tls_sslmode = require\nclient_tls_cert_file = {pair.path}\n"
            f"client_tls_key_file = {pair.key_path}\n"
        )
        for path in (folder, pair.key_path):
            os.chown(path, server.user.get("user", -1), -1)
        with serving([require("pgbouncer"), "pgbouncer.ini"], port, cwd=folder, **server.user):
            yield port


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()
