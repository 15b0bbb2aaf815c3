"""The arguments of `backend "pg"`, and the connection that they and the environment describe."""

from __future__ import annotations

import math
import os
import re
import ssl
from pathlib import Path
from urllib.parse import unquote, unquote_plus

import certifi
from msgspec import Struct
from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict

from reconciler.state.backends.settings import BackendRequest

RECORDS_SUFFIX = "_records"
_LONGEST_NAME = 63
"""PostgreSQL silently truncates a longer identifier."""
_DEFAULTS = {
    # These are the defaults of Terraform's driver.
    "host": "localhost",
    "port": "5432",
    "sslmode": "require",
    # A server that vanishes must become an error, and not a wait without end.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_FILES = {
    "passfile": ".pgpass",
    "sslcert": ".postgresql/postgresql.crt",
    "sslkey": ".postgresql/postgresql.key",
    "sslrootcert": ".postgresql/root.crt",
    "sslcrl": ".postgresql/root.crl",
}
"""libpq's default files. We name them, or it would look in the process's home directory."""
_GO_DRIVER_ONLY = {"binary_parameters", "disable_prepared_binary_result"}
"""These choose how that driver encodes values, and mean nothing to another."""
_PAIR = r"\s*([\w.]+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|(?!')((?:\\.|[^\\\s])*))"


class PgSettings(Struct):
    conn_str: str = ""
    schema_name: str = "terraform_remote_state"
    table_name: str = "states"
    index_name: str = "states_by_name"
    skip_schema_creation: bool = False
    skip_table_creation: bool = False
    skip_index_creation: bool = False


class PgConnectionSettings(Struct, frozen=True):
    parameters: dict[str, str]
    """The connection parameters that libpq takes."""
    session: dict[str, str]
    """The server's settings, such as `search_path`, to apply once connected."""


def read_settings(request: BackendRequest) -> PgSettings:
    variables = {name: (f"PG_{name.upper()}",) for name in PgSettings.__struct_fields__}
    found = request.decode(PgSettings, variables)
    if len(f"{found.table_name}{RECORDS_SUFFIX}".encode()) > _LONGEST_NAME:
        raise request.invalid(
            '"table_name" is too long. Shorten it, since the table of the records has the '
            f'same name with "{RECORDS_SUFFIX}" added.'
        )
    return found


def connection_settings(settings: PgSettings, request: BackendRequest) -> PgConnectionSettings:
    """Names every parameter that libpq would otherwise take from the process's environment."""
    try:
        given = _parse(settings.conn_str)
    except (ProgrammingError, ValueError):
        # libpq's message quotes the text, password included.
        raise request.invalid(
            '"conn_str" is neither a PostgreSQL URL nor a list of keyword=value.'
        ) from None
    home = Path(request.environment.get("HOME") or os.devnull)
    parameters = _DEFAULTS | {keyword: str(home / name) for keyword, name in _FILES.items()}
    parameters["connect_timeout"] = str(math.ceil(min(10, request.timeout)))
    named, keywords = bool(given), set()
    for option in pq.Conninfo.get_defaults():
        keyword, variable = option.keyword.decode(), (option.envvar or b"").decode()
        keywords.add(keyword)
        if value := request.environment.get(variable):
            parameters[keyword] = value
            named = True
        elif variable and option.val != option.compiled:
            parameters.setdefault(keyword, (option.compiled or b"").decode())
    problems = {
        'Set "conn_str", or PG_CONN_STR in the environment.': not named,
        'Service files are not supported. Name the server in "conn_str".': (
            "service" in given or parameters.get("service")
        ),
        '"sslinline" is not supported. Name the files of the certificates.': "sslinline" in given,
        '"krbspn" is not supported. Use "krbsrvname".': "krbspn" in given,
    }
    request.check(problems)
    parameters |= {keyword: value for keyword, value in given.items() if keyword in keywords}
    for keyword in _FILES:
        if parameters[keyword] not in ("", "system"):
            parameters[keyword] = str(request.directory / parameters[keyword])
    usual_roots = home / _FILES["sslrootcert"]
    is_unnamed = parameters["sslrootcert"] == str(usual_roots) and not usual_roots.exists()
    if is_unnamed and parameters["sslmode"].startswith("verify-"):
        parameters["sslrootcert"] = _system_authorities(request)
    session = {name: given[name] for name in given if name not in keywords | _GO_DRIVER_ONLY}
    return PgConnectionSettings(parameters | {"client_encoding": "UTF8"}, session)


def _system_authorities(request: BackendRequest) -> str:
    """Terraform's driver verifies against these if no file is named, where libpq would fail."""
    if named := request.environment.get("SSL_CERT_FILE"):
        return str(request.directory / named)
    usual = ssl.get_default_verify_paths().openssl_cafile
    return usual if os.path.isfile(usual) else certifi.where()


def _parse(text: str) -> dict[str, str]:
    """Takes any keyword, as Terraform's driver does, where libpq refuses those it does not know."""
    if not text.startswith(("postgres://", "postgresql://")):
        if not re.fullmatch(f"(?>{_PAIR})*+\\s*", text):
            raise ValueError
        pairs = re.findall(_PAIR, text)
        return {name: re.sub(r"\\(.)", r"\1", quoted or bare) for name, quoted, bare in pairs}
    scheme, _, rest = text.partition("://")
    # In Go the last @ ends the password, and in libpq the first.
    login, at, _ = rest.partition("/")[0].rpartition("@")
    place, _, query = rest[len(login + at) :].partition("?")
    address = f"{scheme}://{login.replace('@', '%40')}{at}{place}"
    found = {keyword: str(value) for keyword, value in conninfo_to_dict(address).items()}
    for pair in filter(None, query.split("&")):
        name, value = pair.split("=", 1)
        # Go reads a plus as a space. In a password or a path it is more likely meant as it is.
        is_literal = name.endswith("password") or name in _FILES
        found[unquote(name)] = (unquote if is_literal else unquote_plus)(value)
    if found.get("ssl") == "true":  # libpq's synonym, for URLs that were written for JDBC.
        del found["ssl"]
        found["sslmode"] = "require"
    return found
