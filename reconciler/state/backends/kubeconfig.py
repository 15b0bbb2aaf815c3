"""Reads kubeconfig files as client-go merges them: the first file to give a name wins."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct, convert, field, structs

from reconciler.system.http import DEFAULT_TLS, TlsOptions

_UNSUPPORTED = ("auth-provider", "as-uid", "as-groups", "as-user-extra")


class ExecVariable(Struct):
    name: str
    value: str


class ExecPlugin(Struct, rename="camel"):
    """A program that prints credentials."""

    command: str
    api_version: str
    args: list[str] | None = None
    env: list[ExecVariable] | None = None
    provide_cluster_info: bool = False


class ClusterAccess(Struct, frozen=True, kw_only=True):
    """Where a cluster is, and who we are to it."""

    server: str = ""
    proxy: str = ""
    tls: TlsOptions = DEFAULT_TLS
    token: str = ""
    username: str = ""
    password: str = ""
    plugin: ExecPlugin | None = None
    impersonate: str = ""


class _Context(Struct):
    cluster: str = ""
    user: str = ""


class _Cluster(Struct, rename="kebab"):
    server: str = ""
    proxy_url: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""


class _User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    plugin: ExecPlugin | None = field(default=None, name="exec")
    impersonate: str = field(default="", name="as")


class _File(Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[dict[str, Any]] | None = None
    clusters: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


def read_kubeconfig(paths: Sequence[Path], context: str, cluster: str, user: str) -> ClusterAccess:
    """The names replace the current context and its parts. Raises OSError or ValueError."""
    files = {path: _read(path) for path in paths}

    def find(kind: str, name: str) -> tuple[dict[str, Any], Path]:
        for path, file in files.items():
            for entry in getattr(file, f"{kind}s") or ():
                if entry.get("name") == name:
                    found = convert(entry.get(kind) or {}, dict)
                    return {k: v for k, v in found.items() if v is not None}, path.parent
        if name:
            raise ValueError(f'It has no {kind} "{name}"')
        return {}, Path()

    current = next((each.current_context for each in files.values() if each.current_context), "")
    chosen = convert(find("context", context or current)[0], _Context)
    where, folder = find("cluster", cluster or chosen.cluster)
    who, home = find("user", user or chosen.user)
    for name in _UNSUPPORTED:
        if who.get(name):
            raise ValueError(f'A user\'s "{name}" is not supported')
    return _access(convert(where, _Cluster), folder, convert(who, _User), home)


def _access(cluster: _Cluster, folder: Path, user: _User, home: Path) -> ClusterAccess:
    """Paths are relative to the folder of the file that gave the cluster or the user."""
    plugin = user.plugin
    if plugin and "/" in plugin.command:
        plugin = structs.replace(plugin, command=str(home / plugin.command))
    tls = TlsOptions(
        authorities=_pem(cluster.certificate_authority_data, folder, cluster.certificate_authority),
        certificate=_pem(user.client_certificate_data, home, user.client_certificate),
        key=_pem(user.client_key_data, home, user.client_key),
        insecure=cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name,
    )
    return ClusterAccess(
        server=cluster.server,
        proxy=cluster.proxy_url,
        tls=tls,
        token=(home / user.token_file).read_text().strip() if user.token_file else user.token,
        username=user.username,
        password=user.password,
        plugin=plugin,
        impersonate=user.impersonate,
    )


def _pem(data: str, folder: Path, name: str) -> str:
    return (folder / name).read_text() if name and not data else b64decode(data).decode()


def _read(path: Path) -> _File:
    try:
        return convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except (yaml.YAMLError, RecursionError):
        # The parser's message quotes the line, which may hold a key.
        raise ValueError(f"{path} is not valid YAML") from None
