"""Fetches modules from git repositories, with the stack's own git settings.

A URL or ref is only ever passed after `--`, so that it cannot be taken for an option.
"""

from __future__ import annotations

import base64
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import CalledProcessError, TimeoutExpired
from typing import Any
from urllib.parse import unquote, urlsplit

from reconciler.configuration.packages.sources import PackageSource
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.system.limits import MAX_DOWNLOAD_SECONDS
from reconciler.system.urls import public_url

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{4,64}")
_REF = re.compile(r"[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*")
_PARAMETERS = ("ref", "depth", "sshkey")
_STALL_LIMITS = ["http.lowSpeedLimit=1", "http.lowSpeedTime=60"]


class GitModule:
    """Fetches one module. `scratch` is an empty private folder."""

    def __init__(
        self, source: PackageSource, environment: Mapping[str, str], scratch: Path
    ) -> None:
        parameters = source.parameters
        self._url = source.url
        self._ref = parameters.get("ref") or "HEAD"
        _check(parameters, self._ref)
        self._scratch = scratch
        self._deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        # The ceiling keeps out the settings of any repository that the cache happens to lie in.
        self._environment = {**environment, "GIT_CEILING_DIRECTORIES": str(scratch.parent)}
        if key := parameters.get("sshkey"):
            self._use_key(key)

    def resolve(self) -> str:
        """Gives the commit that the ref names now. An abbreviated commit stays as it is."""
        ref = self._ref
        if _COMMIT.fullmatch(ref):
            return ref
        names = [
            f"{prefix}{ref}{peel}"
            for prefix in ("", "refs/tags/", "refs/heads/", "refs/")
            for peel in ("^{}", "")
        ]
        with self._plain_errors():
            listing = self._git(self._scratch).ls_remote("--", self._url, *names)
        commits = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\t(.+)$", listing)}
        for name in names:
            if name in commits and _COMMIT.fullmatch(commits[name]):
                return str(commits[name])
        if _SHORT_COMMIT.fullmatch(ref):
            return ref
        raise self._missing(ref)

    def check_out(self, commit: str, target: Path) -> str:
        """Leaves the files in `target`, with submodules and no history. Returns the full commit."""
        git = partial(self._git, target)
        with self._plain_errors():
            git().init(quiet=True, object_format="sha256" if len(commit) == 64 else None)
            git().remote("add", "--", "origin", self._url)
            try:
                git().fetch("--", "origin", commit, quiet=True, depth=1)
            except CalledProcessError:
                # Not every server gives out one commit by name, and none does by an abbreviation.
                git().fetch("--", "origin", quiet=True, tags=True)
            try:
                found: str = git().rev_parse(f"{commit}^{{commit}}", verify=True).strip()
            except CalledProcessError:
                raise self._missing(commit) from None
            git().checkout(found, quiet=True, detach=True)
            if (target / ".gitmodules").exists():
                git().submodule("update", "--quiet", "--init", "--recursive")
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

    def _git(self, folder: Path) -> Any:
        """Prepares one call, which gets what is left of the time for the whole fetch."""
        from reconciler.system.git import Git

        parts = urlsplit(self._url)
        secret = parts.password or (parts.scheme != "ssh" and parts.username) or ""
        seconds = self._deadline - time.monotonic()
        return Git(folder, self._environment, seconds, (secret, unquote(secret)))(c=_STALL_LIMITS)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
            return
        except (ImportError, FileNotFoundError):
            detail = "git is not on the PATH. Install it."
        except TimeoutExpired:
            detail = f"{public_url(self._url)} took more than {MAX_DOWNLOAD_SECONDS} seconds."
        except CalledProcessError as failure:
            detail = f"From {public_url(self._url)}, git says:\n{failure.stderr}"
        raise error("Cannot fetch the module", detail)


def _check(parameters: Mapping[str, str], ref: str) -> None:
    summary = "Invalid module source address"
    if parameters.keys() - _PARAMETERS:
        raise error(summary, f"A git source takes only the parameters {', '.join(_PARAMETERS)}.")
    if not _REF.fullmatch(ref) or not ref.isprintable():
        raise error(summary, f"{ref!r} is not the name of a branch, tag or commit.")
    if not parameters.get("depth", "1").isdecimal():
        raise error(summary, '"depth" takes a whole number.')
