"""Fetches modules from git repositories, with the stack's own git settings.

Where those fail on the host of the stack's source, the source's credentials get a try. They come
second because a deploy key often opens only one repository.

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
from reconciler.system.git_access import GitAccess, GitCredentials
from reconciler.system.limits import MAX_DOWNLOAD_SECONDS
from reconciler.system.urls import public_url

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{4,64}")
_REF = re.compile(r"[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*")
_REMOTE_BRANCH = re.compile(r"(?:(?:refs/)?remotes/)?origin(?:/(?P<branch>.+))?")
_NO_ACCESS = GitAccess()
_PARAMETERS = ("ref", "depth", "sshkey")
_STALL_LIMITS = ["http.lowSpeedLimit=1", "http.lowSpeedTime=60"]


class GitModule:
    """Fetches one module. `scratch` is an empty private folder."""

    def __init__(
        self,
        source: PackageSource,
        environment: Mapping[str, str],
        scratch: Path,
        credentials: GitCredentials | None,
    ) -> None:
        parameters = source.parameters
        self._url = source.url
        self._ref = parameters.get("ref") or "HEAD"
        _check(parameters, self._ref)
        self._scratch = scratch
        self._deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        # The ceiling keeps out the settings of any repository that the cache happens to lie in.
        self._environment = {**environment, "GIT_CEILING_DIRECTORIES": str(scratch.parent)}
        self._key = self._write_key(key) if (key := parameters.get("sshkey")) else None
        self._credentials = credentials
        self._needs_credentials: set[str] = set()

    def resolve(self) -> str:
        """Gives the commit that the ref names now. An abbreviated commit stays as it is."""
        ref = self._ref
        if _COMMIT.fullmatch(ref):
            return ref
        names = [name + peel for name in _full_names(ref) for peel in ("^{}", "")]
        with self._plain_errors():
            listing = self._call(self._scratch, self._url, "ls-remote", "--", self._url, *names)
        commits = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\t(.+)$", listing)}
        for name in names:
            if name in commits and _COMMIT.fullmatch(commits[name]):
                return str(commits[name])
        if _SHORT_COMMIT.fullmatch(ref):
            return ref
        raise self._missing(ref)

    def check_out(self, commit: str, target: Path) -> str:
        """Leaves the files in `target`, with submodules and no history. Returns the full commit."""
        git, call = partial(self._git, target), partial(self._call, target, self._url)
        with self._plain_errors():
            git().init(quiet=True, object_format="sha256" if len(commit) == 64 else None)
            git().remote("add", "--", "origin", self._url)
            try:
                call("fetch", "--quiet", "--depth=1", "--", "origin", commit)
            except CalledProcessError:
                # Not every server gives out one commit by name, and none does by an abbreviation.
                call("fetch", "--quiet", "--tags", "--", "origin")
            try:
                found: str = git().rev_parse(f"{commit}^{{commit}}", verify=True).strip()
            except CalledProcessError:
                raise self._missing(commit) from None
            call("checkout", "--quiet", "--force", "--detach", found)  # Git LFS downloads here.
            self._add_submodules(target)
        shutil.rmtree(target / ".git")
        for pointer in list(target.rglob(".git")):
            pointer.unlink()
        return found

    def _add_submodules(self, folder: Path) -> None:
        """Fetches the submodules one at a time, since each may be on another host."""
        if not (folder / ".gitmodules").exists():
            return
        self._git(folder).submodule("init", "--quiet")
        declared, resolved = self._settings(folder, "--file=.gitmodules"), self._settings(folder)
        staged = self._git(folder).ls_files("--stage", "-z")
        pinned = re.findall(r"(?:^|\0)160000 [^\t]*\t([^\0]*)", staged)
        for key, path in declared.items():
            if key.endswith(".path") and (path := path.rstrip("/")) in pinned:
                url = resolved.get(key.removesuffix("path") + "url", "")
                self._call(folder, url, "submodule", "update", "--quiet", "--", f":(literal){path}")
                self._add_submodules(folder / path)

    def _settings(self, folder: Path, place: str = "--local") -> dict[str, str]:
        listed: str = self._git(folder).config(place, "--list", "-z")
        return dict(item.partition("\n")[::2] for item in listed.split("\0"))

    def _call(self, folder: Path, url: str, command: str, *arguments: str) -> str:
        """Runs a command that may contact `url`."""
        lent = self._credentials.access_to(url, self._scratch) if self._credentials else None
        if lent is None or url not in self._needs_credentials:
            try:
                return str(getattr(self._git(folder), command)(*arguments))
            except CalledProcessError:
                if lent is None:
                    raise
        with lent as access:
            output = str(getattr(self._git(folder, access), command)(*arguments))
        self._needs_credentials.add(url)
        return output

    def _missing(self, ref: str) -> DiagnosticError:
        detail = f'{public_url(self._url)} has no branch, tag or commit "{ref}".'
        return error("Cannot fetch the module", detail)

    def _write_key(self, encoded: str) -> Path:
        try:
            key = base64.b64decode(encoded.replace(" ", "+"), validate=True)
        except ValueError:
            raise error("Invalid module source address", '"sshkey" is not base64.') from None
        path = self._scratch / "key"
        path.touch(0o600)
        path.write_bytes(key)
        return path

    def _git(self, folder: Path, access: GitAccess = _NO_ACCESS) -> Any:
        """Prepares one call, which gets what is left of the time for the whole fetch."""
        from reconciler.system.git import Git

        parts = urlsplit(self._url)
        secret = parts.password or (parts.scheme != "ssh" and parts.username) or ""
        seconds = self._deadline - time.monotonic()
        environment = self._environment | access.environment
        if self._key:
            ssh = environment.get("GIT_SSH_COMMAND", "ssh")
            environment["GIT_SSH_COMMAND"] = f"{ssh} -i {shlex.quote(str(self._key))}"
        git = Git(folder, environment, seconds, (secret, unquote(secret), *access.secrets))
        return git(c=[*_STALL_LIMITS, *(f"{key}={value}" for key, value in access.config)])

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


def _full_names(ref: str) -> list[str]:
    """What the ref may stand for at the remote. OpenTofu looks it up in a clone of that."""
    names = [f"{prefix}{ref}" for prefix in ("", "refs/tags/", "refs/heads/", "refs/")]
    if tracking := _REMOTE_BRANCH.fullmatch(ref):
        branch = tracking["branch"] or "HEAD"
        return [f"refs/tags/{ref}", branch if branch == "HEAD" else f"refs/heads/{branch}", *names]
    return names


def _check(parameters: Mapping[str, str], ref: str) -> None:
    summary = "Invalid module source address"
    if parameters.keys() - _PARAMETERS:
        raise error(summary, f"A git source takes only the parameters {', '.join(_PARAMETERS)}.")
    if not _REF.fullmatch(ref) or not ref.isprintable():
        raise error(summary, f"{ref!r} is not the name of a branch, tag or commit.")
    if not parameters.get("depth", "1").isdecimal():
        raise error(summary, '"depth" takes a whole number.')
