"""Runs git through GitPython, with only the environment that it is given and a time limit.

Importing this module is slow, and raises ImportError if git is not installed.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from subprocess import PIPE, CalledProcessError, Popen
from typing import Any

import git

from reconciler.system import processes
from reconciler.system.urls import public_url

_OTHER_REPOSITORY = re.compile(r"GIT_(\w*DIR|WORK_TREE|INDEX_FILE|\w*OBJECT_DIRECTOR\w+|NAMESPACE)")
_FIXED_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "LC_ALL": "C",  # Callers tell failures apart by their English text.
}
_SHOWN_CHARACTERS = 2000


class Git(git.Git):
    """Each command of git is a method, which raises OSError, TimeoutExpired or CalledProcessError.

    The `stderr` of the last is text without credentials. `running` is as in `processes.run`.
    """

    class CatFileContentStream(git.Git.CatFileContentStream):
        def __del__(self) -> None:
            """Leaves the rest of an oversized object unread. Its caller ends `cat-file`."""

    def __init__(
        self,
        directory: Path,
        environment: Mapping[str, str],
        timeout: float,
        secrets: Collection[str] = (),
        running: set[Popen[bytes]] | None = None,
    ) -> None:
        super().__init__(directory)
        kept = {k: v for k, v in environment.items() if not _OTHER_REPOSITORY.fullmatch(k)}
        self._variables = kept | _FIXED_VARIABLES
        self._timeout, self._secrets, self._running = timeout, secrets, running

    def execute(self, command: Sequence[str], **options: Any) -> Any:  # type: ignore[override]
        """GitPython's own always adds the process's environment, and kills no whole group.

        `istream` takes bytes here, and `env` may name another index or work tree.
        """
        program = shutil.which(command[0], path=self._variables.get("PATH"))
        where = {"executable": program, "cwd": self.working_dir}
        if options.get("as_process"):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), PIPE)
            process = processes.start(command, self._variables, **where, **pipes)
            return self.AutoInterrupt(process, command)
        variables, feed = self._variables | options.get("env", {}), options.get("istream", b"")
        done = processes.run(command, variables, self._timeout, feed, self._running, **where)
        if done.returncode:
            raise CalledProcessError(done.returncode, "git", stderr=self._scrubbed(done.stderr))
        return os.fsdecode(done.stdout) if options.get("stdout_as_string", True) else done.stdout

    @staticmethod
    def parse_commit(content: bytes) -> git.Commit:
        """Gives the people, dates and message. The ids of the tree and parents are left out.

        GitPython fails on SHA-256 ids and unknown encodings, and takes a SHA-256 repository's
        signature for the message. So it is shown no other headers.
        """
        headers, _, message = content.partition(b"\n\n")
        people = dict(re.findall(rb"(?m)^(author|committer) (.*)", headers))
        lines = [b"%s %s" % (role, people.get(role, b"")) for role in (b"author", b"committer")]
        plain = b"\n".join([b"tree " + b"0" * 40, *lines, b"", message])
        return git.Commit(None, bytes(20))._deserialize(BytesIO(plain))  # type: ignore[arg-type]

    def _scrubbed(self, complaint: bytes) -> str:
        text = complaint.decode(errors="replace")
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "***")
        return public_url(text).strip()[-_SHOWN_CHARACTERS:]

    def _parse_object_header(self, header_line: str | bytes) -> tuple[str, str, int]:
        """GitPython's own refuses SHA-256 ids, and reports a missing object like a dead git."""
        match os.fsdecode(header_line).split():
            case [*_, "missing" | "ambiguous"]:
                raise KeyError(header_line)
            case [name, kind, size]:
                return name, kind, int(size)
        raise ValueError(header_line)
