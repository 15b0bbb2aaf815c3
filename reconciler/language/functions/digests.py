"""Hashes of strings and of files, in hexadecimal and in base 64."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from reconciler.language.functions.files import PATH, opened
from reconciler.language.functions.signature import function
from reconciler.language.scope import Scope
from reconciler.language.types import STRING


def _declare(name: str, algorithm: str, written: Callable[[bytes], str]) -> None:
    def start() -> Any:
        return hashlib.new(algorithm, usedforsecurity=False)

    @function(STRING, name=name)
    def of_text(text: str) -> str:
        digest = start()
        digest.update(text.encode())
        return written(digest.digest())

    @function(PATH, name=f"file{name}", scoped=True)
    def of_file(scope: Scope, path: str) -> str:
        with opened(scope, path) as file:
            return written(hashlib.file_digest(file, start).digest())


for _algorithm in ("md5", "sha1", "sha256", "sha512"):
    _declare(_algorithm, _algorithm, bytes.hex)
for _algorithm in ("sha256", "sha512"):
    _declare(f"base64{_algorithm}", _algorithm, lambda digest: b64encode(digest).decode())
