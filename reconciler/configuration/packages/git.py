"""Modules in git repositories, through the `git` program and the stack's own git settings.

git runs in a session of its own, so that neither it nor ssh has a terminal to prompt on, and so
that the deadline ends its helpers too. A URL or ref is only ever passed after `--`.
"""

from __future__ import annotations

import base64
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from reconciler.configuration.packages.sources import PackageSource
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.system.limits import MAX_DOWNLOAD_SECONDS
from reconciler.system.urls import public_url

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{4,64}")
_REF = re.compile(r"[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*")
_PARAMETERS = ("ref", "depth", "sshkey")
_OWN_REPOSITORY = re.compile(r"GIT_(\w*DIR|WORK_TREE|INDEX_FILE|\w*OBJECT_DIRECTOR\w+|NAMESPACE)")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_STALL_LIMITS = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60")


class _RefusedError(DiagnosticError):
    """git ran and failed, as opposed to being absent or out of time."""


class GitModule:
    """One fetch. `scratch` is an empty private folder."""

    def __init__(
        self, source: PackageSource, environment: Mapping[str, str], scratch: Path
    ) -> None:
        parameters = source.parameters
        self._url = source.url
        self._ref = parameters.get("ref") or "HEAD"
        _check(parameters, self._ref)
        self._scratch = scratch
        self._deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        kept = {k: v for k, v in environment.items() if not _OWN_REPOSITORY.fullmatch(k)}
        # The ceiling keeps out the settings of any repository that the cache happens to lie in.
        self._environment = kept | _NO_PROMPTS | {"GIT_CEILING_DIRECTORIES": str(scratch.parent)}
        if key := parameters.get("sshkey"):
            self._use_key(key)

    def resolve(self) -> str:
        """The commit that the ref names now. An abbreviated commit stays as it is."""
        ref = self._ref
        if _COMMIT.fullmatch(ref):
            return ref
        names = [
            f"{prefix}{ref}{peel}"
            for prefix in ("", "refs/tags/", "refs/heads/", "refs/")
            for peel in ("^{}", "")
        ]
        listing = self._run(self._scratch, "ls-remote", "--", self._url, *names)
        commits = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\t(.+)$", listing)}
        for name in names:
            if name in commits and _COMMIT.fullmatch(commits[name]):
                return str(commits[name])
        if _SHORT_COMMIT.fullmatch(ref):
            return ref
        raise self._missing(ref)

    def check_out(self, commit: str, target: Path) -> str:
        """Leaves the files in `target`, with submodules and no history. Returns the full commit."""
        self._run(target, "init", "-q", *(["--object-format=sha256"] if len(commit) == 64 else []))
        self._run(target, "remote", "add", "--", "origin", self._url)
        try:
            self._run(target, "fetch", "-q", "--depth=1", "--", "origin", commit)
        except _RefusedError:
            # Not every server gives out one commit by name, and none does by an abbreviation.
            self._run(target, "fetch", "-q", "--tags", "--", "origin")
        try:
            found = self._run(target, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}").strip()
        except _RefusedError:
            raise self._missing(commit) from None
        self._run(target, "checkout", "-q", "--detach", found)
        if (target / ".gitmodules").exists():
            self._run(target, "submodule", "update", "-q", "--init", "--recursive")
        shutil.rmtree(target / ".git")
        for pointer in list(target.rglob(".git")):
            pointer.unlink()
        return found

    def _missing(self, ref: str) -> DiagnosticError:
        detail = f'{public_url(self._url)} has no branch, tag or commit "{ref}".'
        return error("Cannot fetch the module", detail)

    def _use_key(self, encoded: str) -> None:
        try:
            key = base64.b64decode(encoded.replace(" ", "+"), validate=True)
        except ValueError:
            raise error("Invalid module source address", '"sshkey" is not base64.') from None
        path = self._scratch / "key"
        path.touch(0o600)
        path.write_bytes(key)
        ssh = self._environment.get("GIT_SSH_COMMAND", "ssh")
        self._environment["GIT_SSH_COMMAND"] = f"{ssh} -i {shlex.quote(str(path))}"

    def _run(self, folder: Path, *arguments: str) -> str:
        try:
            process = subprocess.Popen(
                ["git", *_STALL_LIMITS, *arguments],
                cwd=folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                errors="replace",
            )
        except FileNotFoundError:
            raise error("Cannot fetch the module", "git is not on the PATH. Install it.") from None
        with process:
            try:
                output, complaint = process.communicate(timeout=self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                detail = f"{public_url(self._url)} took more than {MAX_DOWNLOAD_SECONDS} seconds."
                raise error("Cannot fetch the module", detail) from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            detail = f"From {public_url(self._url)}, git says:\n{self._scrubbed(complaint)}"
            raise _RefusedError(Diagnostic("Cannot fetch the module", detail))
        return output

    def _scrubbed(self, complaint: str) -> str:
        parts = urlsplit(self._url)
        secret = parts.password or (parts.scheme != "ssh" and parts.username)
        for form in (secret, unquote(secret)) if secret else ():
            complaint = complaint.replace(form, "***")
        return public_url(complaint).strip()[-2000:]


def _check(parameters: Mapping[str, str], ref: str) -> None:
    summary = "Invalid module source address"
    if parameters.keys() - _PARAMETERS:
        raise error(summary, f"A git source takes only the parameters {', '.join(_PARAMETERS)}.")
    if not _REF.fullmatch(ref) or not ref.isprintable():
        raise error(summary, f"{ref!r} is not the name of a branch, tag or commit.")
    if not parameters.get("depth", "1").isdecimal():
        raise error(summary, '"depth" takes a whole number.')
