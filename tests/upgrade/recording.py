"""An installation's stored data as text files, and back.

A recording is a folder. `files.json` is the data directory without its caches, `database.sql` is
the database, and `api.json` is what the daemon that wrote them last answered.
"""

import base64
import json
import os
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg

from tests.rigs.programs import require

RECORDINGS = Path(__file__).parent / "recordings"
_ROOT = "@ROOT@"
_LEFT_OUT = ("cache/", "sources/infra/cache.git/", "reconciler.db", "daemon.lock", "token")


class Recording:
    def __init__(self, name, root):
        """`root` is the folder that holds the repository and the data directory."""
        self._folder, self._root = RECORDINGS / name, str(root)

    def save_answers(self, answers):
        self._write("api.json", json.dumps(answers, indent=1))

    def answers(self):
        return json.loads(self._read("api.json"))

    def save_files(self, data):
        names = sorted(str(p.relative_to(data)) for p in data.rglob("*") if _is_leaf(p))
        files = {name: _describe(data / name) for name in names if not name.startswith(_LEFT_OUT)}
        self._write("files.json", json.dumps(files, indent=1))

    def restore_files(self, data):
        data.mkdir(mode=0o700)
        for name, file in json.loads(self._read("files.json")).items():
            path = data / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if "link" in file:
                path.symlink_to(file["link"])
                continue
            content = file["text"].encode() if "text" in file else base64.b64decode(file["base64"])
            path.write_bytes(content + bytes(file.get("zeros", 0)))
            path.chmod(int(file["mode"], 8))

    def save_sqlite(self, path):
        with closing(sqlite3.connect(path)) as database:
            schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql <> ''")
            lines = []
            for kind, name, statement in schema.fetchall():
                lines.append(f"{statement};")
                for row in database.execute(f'SELECT * FROM "{name}"') if kind == "table" else ():
                    lines.append(f'INSERT INTO "{name}" VALUES ({", ".join(map(_literal, row))});')
        self._write("database.sql", "\n".join(lines))

    def restore_sqlite(self, path):
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path)) as database:
            database.executescript(f"BEGIN; {self._read('database.sql')} COMMIT;")

    def save_postgres(self, url):
        # With this setting, the paths inside the JSON columns are text that can be replaced.
        environment = {**os.environ, "PGOPTIONS": "-c bytea_output=escape"}
        command = [require("pg_dump"), "--inserts", "--no-owner", url]
        dump = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
        lines = [line for line in dump.stdout.splitlines() if line]
        noise = ("--", "\\", "SET transaction_timeout")
        self._write("database.sql", "\n".join(x for x in lines if not x.startswith(noise)))

    def restore_postgres(self, url):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(self._read("database.sql"))

    def _write(self, name, text):
        self._folder.mkdir(parents=True, exist_ok=True)
        text = text.replace(self._root, _ROOT).replace(f"@{socket.gethostname()}", "@host")
        (self._folder / name).write_text(f"{text}\n")

    def _read(self, name):
        return (self._folder / name).read_text().replace(_ROOT, self._root)


def _is_leaf(path):
    return path.is_symlink() or path.is_file()


def _describe(path):
    if path.is_symlink():
        return {"link": os.readlink(path)}
    whole = path.read_bytes()
    content = whole.rstrip(b"\0")
    file = {"mode": f"{path.stat().st_mode & 0o777:o}"}
    if content != whole:  # A journal reserves disk space.
        file["zeros"] = len(whole) - len(content)
    try:
        return file | {"text": content.decode()}
    except UnicodeDecodeError:
        return file | {"base64": base64.b64encode(content).decode()}


def _literal(value):
    if isinstance(value, bytes):
        if value.startswith((b"{", b"[")) and value.endswith((b"}", b"]")):
            return f"CAST({_literal(value.decode())} AS BLOB)"
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)
