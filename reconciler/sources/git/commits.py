"""What commits say: who made them, who signed them, and what their trailers allow."""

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
# Anywhere in the message, as a squash merge moves trailers out of the last paragraph.
_TRAILER = re.compile(r"^Reconciler-Allow-Destroy:[ \t]*(\S.*?)\s*$", re.MULTILINE | re.IGNORECASE)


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


def allowed_destroys(cache: GitCache, since: str | None, commit: str) -> tuple[str, ...]:
    """Without a known starting point only the commit itself counts: older trailers are spent."""
    log = ("log", "-z", "--no-show-signature", "--left-right", "--format=%m%ae %at%n%B")
    try:
        if since is not None and re.fullmatch(r"[0-9a-f]{40,64}", since):
            return _globs(cache.run(*log, f"{since}...{commit}", "--"))
    except GitError:
        pass
    return _globs(cache.run(*log, "-1", commit, "--"))


def _globs(log: bytes) -> tuple[str, ...]:
    """A force push brings old commits back under new ids. Their trailers stay spent."""
    found: dict[bool, dict[tuple[str, str], None]] = {True: {}, False: {}}
    for entry in log.decode(errors="replace").split("\0"):
        authorship, _, message = entry[1:].partition("\n")
        for glob in _TRAILER.findall(message):
            found[entry.startswith("<")][authorship, glob] = None
    return tuple(dict.fromkeys(key[1] for key in found[False] if key not in found[True]))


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
