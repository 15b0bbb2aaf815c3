"""Reads and writes cache files, any of which may be missing, damaged or impossible to write."""

from __future__ import annotations

import os
from functools import cache
from hashlib import blake2b
from pathlib import Path
from zlib import crc32

from reconciler.system.files import replace_file

_CHECKSUM_BYTES = 4


@cache
def syntax_version() -> str:
    """Returns a digest of the parser's code, so that a change to it invalidates the caches."""
    here = Path(__file__).parent
    names = sorted(name for name in os.listdir(here) if name.endswith((".py", ".lark")))
    sources = [*(here / name for name in names), here.parent / "strings.py"]
    return blake2b(b"".join(map(Path.read_bytes, sources)), digest_size=8).hexdigest()


def read_entry(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    content = data[_CHECKSUM_BYTES:]
    return content if data[:_CHECKSUM_BYTES] == _checksum(content) else None


def write_entry(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Writes the entry atomically. Raises OSError."""
    path.parent.mkdir(mode | (mode & 0o444) >> 2, parents=True, exist_ok=True)
    replace_file(path, _checksum(content) + content, mode, durable=False)


def _checksum(content: bytes) -> bytes:
    return crc32(content).to_bytes(_CHECKSUM_BYTES)
