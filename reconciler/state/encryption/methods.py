"""The encryption methods. `unencrypted` needs no code, and is None."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from reconciler.language.diagnostics import error, suggest
from reconciler.state.encryption import aes_gcm
from reconciler.state.encryption.codec import Method
from reconciler.state.encryption.envelope import KeyMetadata
from reconciler.state.encryption.keyring import Bytes, Key, Keyring
from reconciler.state.encryption.programs import Command, call_program
from reconciler.state.encryption.request import EncryptionRequest

_MAGIC = "OpenTofu-External-Encryption-Method"


class _KeyedMethod:
    def __init__(self, request: EncryptionRequest, keyring: Keyring) -> None:
        self.address = request.address
        self._request, self._keyring = request, keyring

    def prepare(self) -> None:
        self._keyring.renew_if_old()
        self._encryption_key()

    def _encryption_key(self) -> Key:
        return self._keyring.encryption_key(self._request, "keys")

    def _decryption_key(self, metadata: KeyMetadata) -> bytes:
        key = self._keyring.decryption_key(self._request, "keys", metadata)
        if not key and self._request.settings.get("keys") is not None:
            raise error("Its key provider gave no decryption key")
        return key


class _AesGcmSettings(Struct):
    keys: Any
    aad: Bytes = ()


class AesGcm(_KeyedMethod):
    def __init__(self, request: EncryptionRequest, keyring: Keyring) -> None:
        super().__init__(request, keyring)
        self._associated = bytes(request.decode(_AesGcmSettings).aad)

    def encrypt(self, data: bytes) -> tuple[KeyMetadata, bytes]:
        key = self._encryption_key()
        return key.metadata, aes_gcm.encrypt(key.value, data, self._associated)

    def decrypt(self, metadata: KeyMetadata, data: bytes) -> bytes:
        key = self._decryption_key(metadata)
        try:
            return aes_gcm.decrypt(key, data, self._associated)
        except ValueError:
            raise error("The key is wrong, or the data is damaged") from None

    def _encryption_key(self) -> Key:
        key = super()._encryption_key()
        if len(key.value) not in aes_gcm.KEY_LENGTHS:
            why = f"AES-GCM takes a key of 16, 24 or 32 bytes, and this one has {len(key.value)}."
            raise self._request.invalid(why)
        return key


class _ExternalSettings(Struct):
    encrypt_command: Command
    decrypt_command: Command
    keys: Any = None


class _Message(Struct, omit_defaults=True):
    payload: bytes
    key: bytes = b""


class ExternalMethod(_KeyedMethod):
    def __init__(self, request: EncryptionRequest, keyring: Keyring) -> None:
        super().__init__(request, keyring)
        self._settings = request.decode(_ExternalSettings)

    def prepare(self) -> None:
        """Also tries both programs, since a state that they cannot read back would be lost."""
        super().prepare()
        sample = b'{"lineage":"","serial":0}'
        if self.decrypt(*self.encrypt(sample)) != sample:
            raise self._request.failed('"decrypt_command" does not undo "encrypt_command"')

    def encrypt(self, data: bytes) -> tuple[KeyMetadata, bytes]:
        key = self._encryption_key()
        return key.metadata, self._run(self._settings.encrypt_command, key.value, data)

    def decrypt(self, metadata: KeyMetadata, data: bytes) -> bytes:
        return self._run(self._settings.decrypt_command, self._decryption_key(metadata), data)

    def _run(self, command: Command, key: bytes, data: bytes) -> bytes:
        answer = call_program(self._request, command, _MAGIC, _Message(data, key), _Message)
        if not answer.payload:  # It would pass for a state with nothing in it.
            raise self._request.failed(f'"{command[0]}" returned an empty payload')
        return answer.payload


_METHODS: dict[str, type[AesGcm | ExternalMethod]] = {"aes_gcm": AesGcm, "external": ExternalMethod}


class _NoSettings(Struct):
    pass


def open_method(request: EncryptionRequest, keyring: Keyring) -> Method | None:
    kind = request.kind
    if kind == "unencrypted":
        request.decode(_NoSettings)
        return None
    if kind not in _METHODS:
        known = [*_METHODS, "unencrypted"]
        detail = f"The supported methods are {', '.join(known)}.{suggest(kind, known)}"
        raise error(f'The encryption method "{kind}" is not supported', detail, request.where)
    return _METHODS[kind](request, keyring)
