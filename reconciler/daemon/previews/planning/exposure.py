"""Decides which environment variables and which files outside its tree a preview is given."""

from __future__ import annotations

import configparser
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import reconciler
from reconciler.daemon.previews.planning.messages import Exposure
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.engine.secrets import credentials_in
from reconciler.system.sandbox import SandboxError

_HARMLESS = re.compile(
    r"PATH|LANG|LC_\w+|TZ|TF_DATA_DIR|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
    r"|AWS_(DEFAULT_)?REGION|AWS_ENDPOINT_URL\w*|AWS_EC2_METADATA_DISABLED|CHECKPOINT_DISABLE"
)
_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /dev/zero /dev/random /dev/urandom
    /etc/alternatives /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust
    /etc/pki/tls/certs /etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf
    /etc/services /etc/protocols /etc/passwd /etc/group /etc/localtime /etc/ld.so.cache
    /etc/os-release /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
"""
_CREDENTIAL_FOLDERS = (".aws", ".azure", ".kube", ".config/gcloud")
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def exposure_of(
    definition: StackDefinition, resolved: ResolvedSettings, stack_credentials: bool
) -> Exposure:
    """Raises SandboxError if the programs that a plan needs share a folder with a secret."""
    own = definition.spec.environment
    environment = (own if stack_credentials else _harmless(definition)) | definition.preview_env
    protected = [path.resolve() for path in (resolved.data.path, *resolved.secret_files)]

    def overlap(path: Path) -> Path | None:
        real = path.resolve()
        return next(
            (p for p in protected if p.is_relative_to(real) or real.is_relative_to(p)), None
        )

    needed = [*map(Path, _SYSTEM.split()), *_python_folders()]
    for path in needed:
        if secret := overlap(path):
            raise SandboxError(
                f"A preview has to read {path}, which holds {secret}. Move that out of the "
                "preview's reach."
            )
    wanted = [Path(folder) for folder in environment.get("PATH", "").split(os.pathsep)]
    wanted += [Path(value) for value in environment.values() if os.path.isfile(value)]
    wanted += [Path(environment.get("SSL_CERT_DIR", "")), *[_SERVICE_ACCOUNT] * stack_credentials]
    home = Path(own.get("HOME") or os.devnull)
    files = dict(_credential_files(home)) if stack_credentials else {}
    files = {name: content for name, content in files.items() if not overlap(home / name)}
    return Exposure(
        environment=environment,
        readable=(*needed, *(path for path in wanted if path.is_absolute() and not overlap(path))),
        home_files=files or dict(_aws_profile(home, definition.preview_env)),
    )


def _harmless(definition: StackDefinition) -> dict[str, str]:
    """The stack's variables, and what says where things are. It is never a credential."""

    def is_harmless(name: str, value: str) -> bool:
        if value in definition.spec.secrets or any(credentials_in({name: value})):
            return False
        is_plain = name in definition.entry.env and name != "AWS_PROFILE"
        return bool(_HARMLESS.fullmatch(name)) or (is_plain and not os.path.isfile(value))

    given = definition.spec.environment.items()
    return {k: value for k, value in given if k.startswith("TF_VAR_") or is_harmless(k, value)}


def _python_folders() -> Iterator[Path]:
    yield Path(reconciler.__file__).parent
    for prefix in {sys.prefix, sys.base_prefix}:
        yield from (Path(prefix, name) for name in ("bin", "lib", "lib64", "pyvenv.cfg"))
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))


def _credential_files(home: Path) -> Iterator[tuple[str, bytes]]:
    """Copies of them, since the tools that refresh a token write beside it."""
    for folder in _CREDENTIAL_FOLDERS:
        for path in (p for depth in ("*", "*/*", "*/*/*") for p in (home / folder).glob(depth)):
            with suppress(OSError):
                if path.is_file() and "logs" not in path.relative_to(home).parts:
                    yield str(path.relative_to(home)), path.read_bytes()


def _aws_profile(home: Path, environment: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    """The one profile that `preview_env` names. The same files hold the stack's own too."""
    name = environment.get("AWS_PROFILE")
    for file in (".aws/config", ".aws/credentials") if name else ():
        profiles, text = configparser.RawConfigParser(default_section=""), io.StringIO()
        with suppress(configparser.Error, UnicodeError):
            profiles.read(home / file)
            for section in set(profiles.sections()) - {name, f"profile {name}"}:
                profiles.remove_section(section)
            profiles.write(text)
            yield file, text.getvalue().encode()
