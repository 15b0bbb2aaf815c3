"""Has git say what `.gitattributes` does to files on checkout, and do it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reconciler.sources.git.cache import GitCache
from reconciler.system.git_access import GitAccess

ATTRIBUTES_FILE = ".gitattributes"
_CHANGES_CONTENT = re.compile(rb"eol=crlf|ident|working-tree-encoding|filter=lfs")
_ASKED = ("filter", "text", "crlf", "eol", "ident", "working-tree-encoding")
_CONFIG = (("core.bare", "false"), ("core.attributesFile", os.devnull))
_WITHOUT_MACHINE_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
}
"""A commit has the same content on every machine, and no filter's program is run."""


class Attributes(NamedTuple):
    filter: str
    text: str
    crlf: str
    eol: str
    ident: str
    encoding: str

    @property
    def converts(self) -> bool:
        is_encoded = self.encoding not in ("unspecified", "unset")
        return self.eol == "crlf" or self.ident == "set" or is_encoded


def may_change_content(rules: bytes) -> bool:
    """Most attribute files cannot, and then git need not be asked."""
    return _CHANGES_CONTENT.search(rules) is not None


class AttributeRules:
    """A work tree that holds only a commit's attribute files, with an index of its own."""

    def __init__(self, cache: GitCache, scratch: Path) -> None:
        self._cache, self._output = cache, scratch / "output"
        places = {"GIT_WORK_TREE": f"{scratch}/rules", "GIT_INDEX_FILE": f"{scratch}/index"}
        self._access = GitAccess(_CONFIG, _WITHOUT_MACHINE_SETTINGS | places)

    def of(self, paths: list[str]) -> list[Attributes]:
        feed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        answer = self._run("check-attr", "--stdin", "-z", *_ASKED, feed=feed)
        values = iter(os.fsdecode(answer).split("\0")[2::3])  # Each follows a path and a name.
        return [Attributes(*(next(values) for _ in _ASKED)) for _ in paths]

    def convert(self, blobs: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
        """Takes each path's blob, and yields each path with the content that a checkout has."""
        feed = b"".join(os.fsencode(f"100644 {blob}\t{path}\0") for path, blob in blobs.items())
        self._run("update-index", "-z", "--index-info", feed=feed)
        self._run("checkout-index", "--all", f"--prefix={self._output}/")
        for path in blobs:
            yield path, (self._output / path).read_bytes()

    def _run(self, *command: str, feed: bytes = b"") -> bytes:
        return self._cache.run(*command, access=self._access, feed=feed)


@contextmanager
def attribute_rules(cache: GitCache, files: Mapping[str, bytes]) -> Iterator[AttributeRules]:
    with TemporaryDirectory(prefix="attributes-") as scratch:
        for path, content in files.items():
            file = Path(scratch, "rules", path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        yield AttributeRules(cache, Path(scratch))
