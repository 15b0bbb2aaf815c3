"""Parses files into bodies and expressions.

The parser is imported when it is first needed, so a run whose files are all cached never loads it.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path

from msgspec import msgpack

from reconciler.language.body import Body, Expression
from reconciler.language.diagnostics import Range, SourceFile, error
from reconciler.language.expressions import NativeExpression, syntax_errors_in
from reconciler.language.json_body import JsonBody
from reconciler.language.native_body import NativeBody
from reconciler.language.syntax.nodes import Items, Term
from reconciler.language.syntax.store import read_entry, syntax_version, write_entry
from reconciler.system.limits import MAX_SOURCE_BYTES, MIB
from reconciler.system.unavailable_files import GIT_CRYPT_ADVICE, is_git_crypted, why_unavailable

_KEPT_SECONDS = 30 * 24 * 3600


def read_source(path: Path, name: str, secret: bool = False) -> SourceFile:
    try:
        # Without blocking, so that a pipe that nobody writes to reads as empty.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            regular = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SOURCE_BYTES
            os.set_blocking(file.fileno(), True)
            data = file.read(-1 if regular else MAX_SOURCE_BYTES + 1)
    except OSError as problem:
        why = why_unavailable(path) or problem.strerror
        raise error("Cannot read file", f"{name}: {why}.") from None
    if is_git_crypted(data):
        raise error("Cannot read file", f"{name} is {GIT_CRYPT_ADVICE}.")
    if len(data) > MAX_SOURCE_BYTES:
        limit = f"{MAX_SOURCE_BYTES // MIB} MiB"
        raise error("File too large", f"{name} is larger than the limit of {limit}. Split it.")
    try:
        return SourceFile(name, data.decode("utf-8").removeprefix("\ufeff"), secret)
    except UnicodeDecodeError as problem:
        readable = SourceFile(name, data[: problem.start].decode("utf-8"), secret)
        where = Range(readable, len(readable.text), len(readable.text))
        raise error("Invalid encoding", f"{name} is not UTF-8. Save it as UTF-8.", where) from None


def parse_file(file: SourceFile) -> Body:
    """Parses native syntax, or JSON syntax if the file's name ends in `.json`."""
    return _body(_tree(file), file)


def parse_expression(file: SourceFile) -> Expression:
    from reconciler.language.syntax.parser import parse_term

    with syntax_errors_in(file):
        return NativeExpression(parse_term(file.text), file)


def parse_template(file: SourceFile) -> Expression:
    from reconciler.language.syntax.parser import parse_template_text

    skipped = 1 if file.text.startswith("\ufeff") else 0
    with syntax_errors_in(file):
        return NativeExpression(parse_template_text(file.text[skipped:], skipped), file)


class ParseCache:
    """Keeps syntax trees on disk, under a digest of the text that was parsed."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory and directory / "syntax" / syntax_version()

    def parse(self, file: SourceFile) -> Body:
        if self._directory is None or file.secret:
            return parse_file(file)
        content = file.text.encode("utf-8", "surrogatepass")
        syntax = b"json" if _is_json(file) else b"native"
        path = self._directory / blake2b(content, digest_size=20, person=syntax).hexdigest()
        if stored := read_entry(path):
            with suppress(RecursionError):
                return _body(_decoder().decode(stored), file)
        tree = _tree(file)
        with suppress(OSError, RecursionError, UnicodeError):
            write_entry(path, msgpack.encode(tree))
            self._sweep(self._directory.parent)
        return _body(tree, file)

    def _sweep(self, root: Path) -> None:
        """Removes old trees, since each edit adds one. One that is still used is parsed again."""
        marker = root / "swept"
        now = time.time()
        if not marker.exists() or marker.stat().st_mtime < now - _KEPT_SECONDS / 30:
            marker.touch(0o600)
            for path in root.glob("*/*"):
                if path.stat().st_mtime < now - _KEPT_SECONDS:
                    path.unlink()


@cache
def _decoder() -> msgpack.Decoder[Items | Term]:
    return msgpack.Decoder(Items | Term)


def _is_json(file: SourceFile) -> bool:
    return file.name.endswith(".json")


def _tree(file: SourceFile) -> Items | Term:
    from reconciler.language.syntax.json_parser import parse_json
    from reconciler.language.syntax.parser import parse_body

    with syntax_errors_in(file):
        return parse_json(file.text) if _is_json(file) else parse_body(file.text)


def _body(tree: Items | Term, file: SourceFile) -> Body:
    if isinstance(tree, Items):
        return NativeBody(tree, file)
    return JsonBody.of_file(tree, file)
