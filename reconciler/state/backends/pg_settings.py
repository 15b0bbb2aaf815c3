"""The arguments of `backend "pg"`, and the connection that they and the environment describe."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec import Struct, structs
from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict

from reconciler.state.backends.settings import BackendRequest

RECORDS_SUFFIX = "_records"
_LONGEST_NAME = 63
"""PostgreSQL silently truncates a longer identifier."""
_DEFAULTS = {
    # As Terraform's driver has them.
    "host": "localhost",
    "port": "5432",
    "sslmode": "require",
    # A server that vanishes must become an error, and not a wait without end.
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_FILES = ("passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl")


class PgSettings(Struct):
    conn_str: str = ""
    schema_name: str = "terraform_remote_state"
    table_name: str = "states"
    index_name: str = "states_by_name"
    skip_schema_creation: bool = False
    skip_table_creation: bool = False
    skip_index_creation: bool = False


def read_settings(request: BackendRequest) -> PgSettings:
    """Each argument defaults to `PG_` and its name in capitals."""
    settings = {
        name: value
        for name in PgSettings.__struct_fields__
        if (value := request.environment.get(f"PG_{name.upper()}"))
    }
    settings |= {name: value for name, value in request.settings.items() if value is not None}
    found = structs.replace(request, settings=settings).decode(PgSettings)
    if len(f"{found.table_name}{RECORDS_SUFFIX}".encode()) > _LONGEST_NAME:
        raise request.invalid(f'"table_name" is too long to have "{RECORDS_SUFFIX}" added.')
    return found


def connection_parameters(settings: PgSettings, request: BackendRequest) -> dict[str, str]:
    """Names every parameter that libpq would otherwise take from the process's environment."""
    try:
        given = conninfo_to_dict(settings.conn_str)
    except ProgrammingError:
        # libpq's message quotes the text, password included.
        raise request.invalid(
            '"conn_str" is neither a PostgreSQL URL nor a list of keyword=value that libpq knows.'
        ) from None
    home = request.environment.get("HOME")
    parameters = {**_DEFAULTS, "passfile": str(Path(home or os.devnull, ".pgpass"))}
    named = bool(given)
    for option in pq.Conninfo.get_defaults():
        keyword, variable = option.keyword.decode(), (option.envvar or b"").decode()
        if value := request.environment.get(variable):
            parameters[keyword] = value
            named = True
        elif variable and option.val != option.compiled:
            parameters.setdefault(keyword, (option.compiled or b"").decode())
    if not named:
        raise request.invalid('Set "conn_str", or PG_CONN_STR in the environment.')
    if "service" in given or parameters.get("service"):
        raise request.invalid('Service files are not supported. Name the server in "conn_str".')
    parameters |= {keyword: str(value) for keyword, value in given.items()}
    for keyword in _FILES:
        if parameters.get(keyword) not in (None, "", "system"):
            parameters[keyword] = str(request.directory / parameters[keyword])
    return parameters | {"client_encoding": "UTF8"}
