"""The `connection` block: its schema, its checks and its defaults. No client is imported here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, checked, error, suggest
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import BOOL, NUMBER, STRING
from reconciler.language.values import Null, Object, Unknown, unmark_deep
from reconciler.provisioners.arguments import text

_INVALID = "Invalid connection"
_LOGIN = ("host", "user", "password", "private_key", "certificate", "host_key")
_PORTS = ("port", "bastion_port", "proxy_port")
_TYPES = {
    **dict.fromkeys((*_LOGIN, *(f"bastion_{name}" for name in _LOGIN)), STRING),
    **dict.fromkeys(("type", "timeout", "script_path", "target_platform"), STRING),
    **dict.fromkeys(("agent_identity", "cacert", "proxy_scheme", "proxy_host"), STRING),
    **dict.fromkeys(("proxy_user_name", "proxy_user_password"), STRING),
    **dict.fromkeys(_PORTS, NUMBER),
    **dict.fromkeys(("agent", "https", "insecure", "use_ntlm"), BOOL),
}
_CHOICES = {
    "type": ("ssh", "winrm"),
    "target_platform": ("unix", "windows"),
    "proxy_scheme": ("http", "https", "socks5"),
}
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_NOT_FOR_WINRM = ("host_key", "bastion_host", "proxy_host")
"""These promise a check or a route. Other arguments of the other type are harmless, and modules
that serve both types set them all."""
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS)})"

CONNECTION_SCHEMA = BlockSchema(
    {name: AttributeSchema(type_, optional=True) for name, type_ in _TYPES.items()}
)
SECRET_ARGUMENTS = frozenset(
    {"password", "private_key", "bastion_password", "bastion_private_key", "proxy_user_password"}
)


class Endpoint(Struct, frozen=True):
    host: str
    port: int
    user: str
    password: str = ""
    private_key: str = ""
    certificate: str = ""
    host_key: str = ""
    prefix: str = ""
    """What the names of this endpoint's arguments start with."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"Endpoint({self.address})"


class Connection(Struct, frozen=True, kw_only=True):
    """A `connection` block with its defaults. Equal ones share a network connection."""

    type: str
    target: Endpoint
    bastion: Endpoint | None
    proxy: Endpoint | None
    proxy_scheme: str
    agent: bool | None
    """If this is None, an SSH agent is used when there is one."""
    agent_identity: str
    windows: bool
    https: bool
    insecure: bool
    cacert: str
    use_ntlm: bool


class ConnectionOptions(Struct, frozen=True):
    """The arguments that two provisioners may set differently and still share a connection."""

    timeout: float
    script_path: str


def validate_connection(config: Object) -> Sequence[Diagnostic]:
    """Checks the arguments that are set and known. A block may be partial."""
    plain = unmark_deep(config)
    assert isinstance(plain, Object)
    given = {n: v for n, v in plain.items() if not isinstance(v, Null | Unknown) and v != ""}
    return [Diagnostic(_INVALID, detail, path=(name,)) for name, detail in _faults(Object(given))]


def _faults(given: Object) -> Iterator[tuple[str, str]]:
    for name, choices in _CHOICES.items():
        if (value := text(given, name)) and value not in choices:
            yield name, f"The {name} must be {' or '.join(choices)}.{suggest(value, choices)}"
    for name in _PORTS:
        if not isinstance(port := given.get(name, 0), int) or not 0 <= port <= 65535:
            yield name, f"The {name} must be a whole number from 1 to 65535."
    for name in ("host", "bastion_host", "proxy_host"):
        if name in given and not re.fullmatch(
            r"[\w.-]+|\[?[\da-fA-F.]*:[\da-fA-F.]*:[\da-fA-F:.]*(%[\w.-]+)?\]?", text(given, name)
        ):
            yield name, f"The {name} must be a name or an address, with no port, scheme or space."
    if "timeout" in given and _seconds(text(given, "timeout")) is None:
        yield "timeout", 'The timeout must be a duration with a unit, such as "30s" or "5m".'
    if given.get("type") == "winrm":
        for name in _NOT_FOR_WINRM:
            if name in given:
                yield name, f"A WinRM connection does not support {name}. Remove it, or use SSH."


def _seconds(duration: str) -> float | None:
    if duration != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", duration):
        return None
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, duration))


def read_connection(config: Object | None) -> tuple[Connection, ConnectionOptions]:
    if config is None:
        raise error(
            "Missing connection configuration for provisioner",
            "Add a connection block, with at least a host, to the resource or the provisioner.",
        )
    checked(validate_connection(config))
    if not text(config, "host"):
        raise error(_INVALID, "The host is required, and must not be empty.", path=("host",))

    type_ = text(config, "type") or "ssh"
    https = config.get("https") is True
    windows = type_ == "winrm" or config.get("target_platform") == "windows"
    usual = Endpoint("", 22, "root")
    if type_ == "winrm":
        usual = Endpoint("", 5986 if https else 5985, "Administrator")
    target = _endpoint(config, "", usual)
    scheme = text(config, "proxy_scheme") or "http"
    proxy_login = text(config, "proxy_user_name"), text(config, "proxy_user_password")
    proxy = _endpoint(config, "proxy_", Endpoint("", _PROXY_PORTS[scheme], *proxy_login))
    bastion = _endpoint(config, "bastion_", target)
    connection = Connection(
        type=type_,
        target=target,
        bastion=bastion if bastion.host else None,
        proxy=proxy if proxy.host else None,
        proxy_scheme=scheme,
        agent=agent if isinstance(agent := config.get("agent"), bool) else None,
        agent_identity=text(config, "agent_identity"),
        windows=windows,
        https=https,
        insecure=config.get("insecure") is True,
        cacert=text(config, "cacert"),
        use_ntlm=config.get("use_ntlm") is True,
    )
    script_path = "C:/Temp/terraform_%RAND%.cmd" if windows else "/tmp/terraform_%RAND%.sh"
    if windows and type_ == "ssh":
        script_path = "C:/windows/temp/terraform_%RAND%.cmd"
    timeout = _seconds(text(config, "timeout") or "5m")
    return connection, ConnectionOptions(timeout or 0, text(config, "script_path") or script_path)


def _endpoint(config: Object, prefix: str, defaults: Endpoint) -> Endpoint:
    port = config.get(f"{prefix}port")
    own_key = text(config, f"{prefix}private_key")
    # A certificate is for one key, so it is inherited only together with that key.
    inherits_key = own_key in ("", defaults.private_key)
    return Endpoint(
        host=text(config, f"{prefix}host").strip("[]"),
        port=port if isinstance(port, int) and port else defaults.port,
        user=text(config, f"{prefix}user") or defaults.user,
        password=text(config, f"{prefix}password") or defaults.password,
        private_key=own_key or defaults.private_key,
        certificate=text(config, f"{prefix}certificate")
        or (defaults.certificate if inherits_key else ""),
        host_key=text(config, f"{prefix}host_key"),
        prefix=prefix,
    )
