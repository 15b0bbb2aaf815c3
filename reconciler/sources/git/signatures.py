"""Checks that a commit is signed by a key that the source's settings list."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Mapping

from reconciler.sources.base import GitSettings, SourceError, UnsignedError
from reconciler.sources.git.cache import GitCache, GitError
from reconciler.system import processes
from reconciler.system.git_access import GitAccess


def require_signature(cache: GitCache, settings: GitSettings, commit: str) -> None:
    """Only the listed keys count, never the machine's own keyring."""
    for path in (settings.allowed_signers, settings.gpg_keys):
        if path and not path.is_file():
            raise SourceError(f"The list of signing keys {path} is missing", "Restore it.")
    with tempfile.TemporaryDirectory(dir=cache.directory.parent) as keyring:
        if settings.gpg_keys:
            _import_keys(settings, keyring, cache.environment)
        config = (
            ("gpg.ssh.allowedSignersFile", str(settings.allowed_signers or "/dev/null")),
            ("gpg.x509.program", "false"),
        )
        try:
            cache.run("verify-commit", commit, access=GitAccess(config, {"GNUPGHOME": keyring}))
        except GitError as failure:
            refusal = UnsignedError(
                f"Commit {commit[:12]} is not signed by a listed key",
                f"{failure.diagnostics[0].detail}\nPush a signed commit on top of it.".strip(),
            )
            refusal.commit = commit
            raise refusal from None


def _import_keys(settings: GitSettings, keyring: str, environment: Mapping[str, str]) -> None:
    command = ["gpg", "--homedir", keyring, "--batch", "--no-autostart", "--import", "--"]
    command.append(str(settings.gpg_keys))
    try:
        processes.run(command, environment, settings.timeout).check_returncode()
    except (OSError, subprocess.SubprocessError):
        raise SourceError(
            f"Cannot import the keys in {settings.gpg_keys}",
            "It should hold the output of `gpg --export`, and `gpg` has to be on PATH.",
        ) from None
