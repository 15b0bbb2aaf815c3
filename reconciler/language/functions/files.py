"""Paths and files. Paths start at the stack's directory, and each one looked at is recorded."""

from __future__ import annotations

import os
import posixpath
import stat
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from reconciler.language.functions.signature import FunctionError, Parameter, function
from reconciler.language.scope import Scope
from reconciler.language.sizes import check_length
from reconciler.language.types import BOOL, STRING
from reconciler.system.limits import MAX_STRING_LENGTH
from reconciler.system.unavailable_files import GIT_CRYPT_ADVICE, is_git_crypted, why_unavailable

PATH = Parameter(STRING, inner_marks=True)


def clean(path: str) -> str:
    """Resolves `..` by the text alone, as Terraform does."""
    cleaned = posixpath.normpath(path)
    return cleaned[1:] if cleaned.startswith("//") else cleaned


@function(STRING)
def basename(path: str) -> str:
    return posixpath.basename(path.rstrip("/")) or ("/" if path else ".")


@function(STRING)
def dirname(path: str) -> str:
    return clean(posixpath.dirname(path))


@function(STRING, scoped=True)
def abspath(scope: Scope, path: str) -> str:
    return clean(posixpath.join(scope.environment.directory, path))


@function(STRING, scoped=True)
def pathexpand(scope: Scope, path: str) -> str:
    if not path.startswith("~"):
        return path
    if path[1:2] not in ("", "/"):
        raise FunctionError("only ~ by itself is expanded, and not another user's home", 0)
    home = scope.environment.environ.get("HOME")
    if not home:
        raise FunctionError("~ cannot be expanded, because HOME is not set for this stack", 0)
    return clean(home + path[1:])


def _is_file(scope: Scope, path: str) -> tuple[Path, bool]:
    located = Path(abspath(scope, pathexpand(scope, path)))
    if "\0" in path:
        raise FunctionError("a path cannot hold a NUL character", 0)
    scope.environment.paths_read.add(located)
    try:
        mode = located.stat().st_mode
    except FileNotFoundError:
        if reason := why_unavailable(located):
            raise FunctionError(reason, 0, path) from None
        return located, False
    except OSError as problem:
        raise unreadable(problem, path) from None
    if not stat.S_ISREG(mode):
        what = "a directory" if stat.S_ISDIR(mode) else "a device, pipe or socket"
        raise FunctionError(f"the path names {what}, and not a file", 0, path)
    return located, True


def unreadable(problem: OSError, path: str) -> FunctionError:
    return FunctionError(f"cannot read the path ({os.strerror(problem.errno or 0)})", 0, path)


@contextmanager
def opened(scope: Scope, path: str) -> Iterator[BufferedReader]:
    located, exists = _is_file(scope, path)
    if not exists:
        reason = "there is no file at the path, and it has to exist before the plan is made"
        raise FunctionError(reason, 0, path)
    try:
        with open(located, "rb") as file:
            yield file
    except OSError as problem:
        raise unreadable(problem, path) from None


def _content(scope: Scope, path: str) -> bytes:
    with opened(scope, path) as file:
        size = os.fstat(file.fileno()).st_size
        check_length(size)
        # A file that the kernel makes up has no size, and may have no end.
        return file.read(size or MAX_STRING_LENGTH + 1)


@function(PATH, returns=BOOL, scoped=True)
def fileexists(scope: Scope, path: str) -> bool:
    return _is_file(scope, path)[1]


@function(PATH, scoped=True)
def file(scope: Scope, path: str) -> str:
    content = _content(scope, path)
    if is_git_crypted(content):
        raise FunctionError(f"the file is {GIT_CRYPT_ADVICE}", 0, path)
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise FunctionError("the file is not UTF-8; filebase64() reads any file", 0, path) from None


@function(PATH, scoped=True)
def filebase64(scope: Scope, path: str) -> str:
    return b64encode(_content(scope, path)).decode()
