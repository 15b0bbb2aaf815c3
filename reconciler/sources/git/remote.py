"""Where a repository is, and how git gets its credentials without anyone else seeing them."""

from __future__ import annotations

import posixpath
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct, structs

from reconciler.sources.base import GitSettings, SourceError
from reconciler.system.git_access import GitAccess

_URL = re.compile(r"(?P<scheme>\w+)://(?:(?P<user>.*)@)?(?P<host>[^/@]*)(?P<path>/.*)?")
_SCP = re.compile(r"(?:(?P<user>[^/@:]+)@)?(?P<host>\[[^]]+\]|[^/:]+):(?P<path>(?!:).*)")
_SCHEMES = ("https", "http", "ssh", "git", "file")
_PORTS = {"https": "443", "http": "80", "ssh": "22"}
_HELPER = (
    '!f() { test "$1" != get || printf "username=%s\\npassword=%s\\n"'
    ' "$RECONCILER_GIT_USER" "$RECONCILER_GIT_TOKEN"; }; f'
)


class Remote(Struct, frozen=True):
    url: str
    """The address without its credentials."""
    scheme: str
    host: str = ""
    path: str = ""
    user: str = ""
    password: str = ""

    def __repr__(self) -> str:
        return f"Remote({self.url})"

    @property
    def server(self) -> tuple[str, str]:
        """The host's name and port."""
        parts = re.fullmatch(r"(.*):(\d+)", self.host)
        name, port = parts.groups() if parts else (self.host, _PORTS.get(self.scheme, ""))
        return name.lower(), port

    def joined(self, url: str) -> Remote:
        """Resolves a submodule's URL, which may be relative to this one."""
        if url.startswith(("./", "../")):
            url = self.url.removesuffix(self.path) + posixpath.normpath(f"{self.path}/{url}")
        found = parse_remote(url)
        if found.scheme == "file" and self.scheme != "file":
            raise SourceError(
                f"The repository names {url!r}, which is on this machine", "Give it a URL."
            )
        return found


def parse_remote(url: str) -> Remote:
    remote = None
    if url.isprintable() and url[:1] not in ("", "-") and not re.match(r"\w+::", url):
        remote = _split(url)
    if remote is None or remote.scheme not in _SCHEMES or remote.host.startswith("-"):
        # The URL is left out, as it may hold a password.
        detail = "Give an https, http, ssh, git or file URL, USER@HOST:PATH, or a path."
        raise SourceError("Not a git URL", detail)
    return remote


def _split(url: str) -> Remote:
    if url.startswith("file://"):
        return Remote(url, "file", path=url.removeprefix("file://"))
    if parts := _URL.fullmatch(url):
        scheme, host, path = parts["scheme"].lower(), parts["host"], parts["path"] or ""
        user, _, password = (parts["user"] or "").partition(":")
        login = f"{user}@" if user and scheme == "ssh" else ""
        clean = f"{scheme}://{login}{host}{path}"
        return Remote(clean, scheme, host, path, unquote(user), unquote(password))
    if parts := _SCP.fullmatch(url):
        return Remote(url, "ssh", parts["host"], parts["path"])
    path = str(Path(url).absolute())
    return Remote(path, "file", path=path)


class SourceCredentials(Struct, frozen=True):
    """Lends a source's credentials, and the hosts and certificates it trusts, to a module."""

    settings: GitSettings

    def access_to(self, url: str, scratch: Path) -> AbstractContextManager[GitAccess] | None:
        try:
            origin, remote = parse_remote(self.settings.url), parse_remote(url)
        except SourceError:
            return None
        if not origin.host or remote.server[0] != origin.server[0]:
            return None
        # Another port may be another server. A source over HTTP does not say which is its SSH port.
        is_same = (remote.scheme, remote.server) == (origin.scheme, origin.server)
        settings = self.settings
        if not (remote.scheme == "ssh" and (is_same or origin.scheme != "ssh")):
            settings = structs.replace(settings, ssh_key="")
        if not is_same:
            settings, origin = structs.replace(settings, token=""), Remote(url, remote.scheme)
        has_login = is_same and origin.scheme != "ssh" and bool(origin.user or origin.password)
        given = settings.token, settings.ssh_key, settings.known_hosts, settings.ca_file
        return access_to(settings, origin, scratch) if has_login or any(given) else None


@contextmanager
def access_to(settings: GitSettings, origin: Remote, home: Path) -> Iterator[GitAccess]:
    """A token goes to the origin's host alone, whatever a redirect or a submodule names."""
    config: list[tuple[str, str]] = []
    environment = {"GIT_ALLOW_PROTOCOL": ":".join(_SCHEMES)}
    token = ""
    if origin.scheme in ("http", "https"):
        token = settings.token.strip() or origin.password or origin.user
    if token:
        named = origin.user if settings.token or origin.password else ""
        environment["RECONCILER_GIT_USER"] = settings.username or named or "x-access-token"
        environment["RECONCILER_GIT_TOKEN"] = token
        # The empty value drops the machine's own helpers, which would store the token.
        config += [("credential.helper", "")]
        config += [(f"credential.{origin.scheme}://{origin.host}.helper", _HELPER)]
    if settings.ca_file:
        environment["GIT_SSL_CAINFO"] = str(settings.ca_file)
    ssh = ["ssh", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes"]
    if settings.known_hosts:
        known = str(settings.known_hosts).replace("%", "%%")
        ssh += [f'-oUserKnownHostsFile="{known}"', "-oGlobalKnownHostsFile=/dev/null"]
        ssh += ["-oUpdateHostKeys=no"]
    with tempfile.NamedTemporaryFile("w", prefix="key-", dir=home) as key:
        if settings.ssh_key:
            # OpenSSH refuses a key as secret stores mount it: readable, or with its lines changed.
            key.write("\n".join(settings.ssh_key.lstrip("\ufeff").strip().splitlines()) + "\n")
            key.flush()
            ssh += ["-oIdentitiesOnly=yes", "-i", key.name]
        if settings.ssh_key or settings.known_hosts:  # Else the machine's own set-up applies.
            environment |= {"GIT_SSH_COMMAND": shlex.join(ssh), "GIT_SSH_VARIANT": "ssh"}
        yield GitAccess(tuple(config), environment, (token,) if token else ())
