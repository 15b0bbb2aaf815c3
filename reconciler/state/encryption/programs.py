"""Runs the programs of the `external` key provider and method, by OpenTofu's protocol.

The program prints a header line, reads one JSON document and prints another.
"""

from __future__ import annotations

from collections.abc import Sequence
from subprocess import TimeoutExpired
from typing import Annotated, Any, TypeAlias, TypeVar

from msgspec import DecodeError, Meta, Struct, json

from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system import processes

Command: TypeAlias = Annotated[tuple[str, ...], Meta(min_length=1)]
_Answer = TypeVar("_Answer")
_SECONDS = 60
_ERROR_CHARACTERS = 1000


class _Header(Struct):
    magic: str
    version: int


def call_program(
    request: EncryptionRequest, command: Sequence[str], magic: str, given: Any, shape: type[_Answer]
) -> _Answer:
    """Its errors never quote the program's output, which holds keys or the state."""
    name = command[0]
    # A stack whose folder is gone still needs its key.
    directory = request.directory if request.directory.is_dir() else "/"
    try:
        done = processes.run(
            command, request.environment, _SECONDS, json.encode(given), cwd=directory
        )
    except OSError as cause:
        raise request.failed(f'"{name}" cannot be run: {cause.strerror}') from None
    except ValueError:
        raise request.invalid("A command cannot hold a NUL character.") from None
    except TimeoutExpired:
        raise request.failed(f'"{name}" did not finish in {_SECONDS} seconds') from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-_ERROR_CHARACTERS:]
        raise request.failed(f'"{name}" ended with status {done.returncode}. {said}')
    header, _, answer = done.stdout.partition(b"\n")
    expected = _Header(magic, 1)
    if _decoded(header, _Header) != expected:
        raise request.failed(
            f'The first line from "{name}" is not {json.encode(expected).decode()}'
        )
    if (result := _decoded(answer, shape)) is None:
        raise request.failed(f'The answer of "{name}" is not the JSON that the protocol asks for')
    return result


def _decoded(data: bytes, shape: type[_Answer]) -> _Answer | None:
    try:
        return json.decode(data, type=shape)
    except (DecodeError, ValueError, RecursionError):
        return None
