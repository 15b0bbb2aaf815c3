"""What commits say: who made them, and who signed them."""

from __future__ import annotations

import re
import subprocess
import tempfile
from datetime import UTC, datetime

from msgspec import Struct

from reconciler.sources.base import GitSettings, SourceError, UnsignedError
from reconciler.sources.git.cache import GitCache, GitError
from reconciler.sources.git.remote import Access

_PERSON = re.compile(r"^(author|committer) (.*>) (\d{1,11}) ", re.MULTILINE)


class Commit(Struct, frozen=True):
    tree: str
    author: str
    time: datetime
    subject: str


def parse_commit(content: bytes) -> Commit:
    headers, _, message = content.decode(errors="replace").partition("\n\n")
    people = {role: (name, int(time)) for role, name, time in _PERSON.findall(headers)}
    return Commit(
        tree=headers.split(maxsplit=2)[1],
        author=_printable(people.get("author", ("", 0))[0]),
        time=datetime.fromtimestamp(people.get("committer", ("", 0))[1], UTC),
        subject=_printable(message.strip().partition("\n")[0].rstrip()),
    )


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text[:300])


def require_signature(cache: GitCache, settings: GitSettings, commit: str) -> None:
    """Only the listed keys count, never the machine's own keyring."""
    for path in (settings.allowed_signers, settings.gpg_keys):
        if path and not path.is_file():
            raise SourceError(f"The list of signing keys {path} is missing", "Restore it.")
    with tempfile.TemporaryDirectory(dir=cache.directory.parent) as keyring:
        if settings.gpg_keys:
            _import_keys(settings, keyring)
        config = (
            ("gpg.ssh.allowedSignersFile", str(settings.allowed_signers or "/dev/null")),
            ("gpg.x509.program", "false"),
        )
        try:
            cache.run("verify-commit", commit, access=Access(config, {"GNUPGHOME": keyring}))
        except GitError as failure:
            refusal = UnsignedError(
                f"Commit {commit[:12]} is not signed by a listed key",
                f"{failure.diagnostics[0].detail}\nPush a signed commit on top of it.".strip(),
            )
            refusal.commit = commit
            raise refusal from None


def _import_keys(settings: GitSettings, keyring: str) -> None:
    command = ["gpg", "--homedir", keyring, "--batch", "--no-autostart", "--import", "--"]
    try:
        subprocess.run(
            [*command, str(settings.gpg_keys)],
            capture_output=True,
            timeout=settings.timeout,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        raise SourceError(
            f"Cannot import the keys in {settings.gpg_keys}",
            "It should hold the output of `gpg --export`, and `gpg` has to be on PATH.",
        ) from None
