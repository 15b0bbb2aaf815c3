"""`external` asks a program for keys."""

from __future__ import annotations

from msgspec import Raw, Struct, field, json

from reconciler.state.encryption.key_providers.base import KeyProvider
from reconciler.state.encryption.programs import Command, call_program
from reconciler.state.encryption.request import EncryptionRequest

_MAGIC = "OpenTofu-External-Key-Provider"
_NULL = Raw(b"null")


class _Settings(Struct):
    command: Command


class _Metadata(Struct):
    external_data: Raw = _NULL


class _Keys(Struct, forbid_unknown_fields=True):
    encryption_key: bytes | None = None
    decryption_key: bytes | None = None


class _Answer(Struct, forbid_unknown_fields=True):
    keys: _Keys = field(default_factory=_Keys)
    meta: _Metadata | None = None


class External(KeyProvider):
    needs_metadata = False

    def __init__(self, request: EncryptionRequest) -> None:
        self._request, self._command = request, request.decode(_Settings).command

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        answer = self._ask(_Metadata())
        if not answer.keys.encryption_key:
            raise self._request.failed(f'"{self._command[0]}" returned no encryption key')
        return answer.keys.encryption_key, json.encode(answer.meta or _Metadata())

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        stored = json.decode(metadata or b"{}", type=_Metadata)
        return self._ask(stored).keys.decryption_key or b""

    def _ask(self, stored: _Metadata) -> _Answer:
        given = None if stored.external_data == _NULL else stored
        return call_program(self._request, self._command, _MAGIC, given, _Answer)
