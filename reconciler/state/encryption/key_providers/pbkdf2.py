"""`pbkdf2` derives a key from a passphrase, or from the key of another provider."""

from __future__ import annotations

import os
from hashlib import pbkdf2_hmac
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json

from reconciler.state.encryption.key_providers.base import KeyLength, KeyProvider
from reconciler.state.encryption.request import EncryptionRequest

_SHORTEST_PASSPHRASE = 16
_MOST_ITERATIONS = 100_000_000
"""About a minute's work. Damaged metadata must not occupy a worker for days."""


class _Settings(Struct):
    passphrase: str = ""
    chain: Any = None
    key_length: KeyLength = 32
    iterations: Annotated[int, Meta(ge=200_000, le=_MOST_ITERATIONS)] = 600_000
    hash_function: Literal["sha256", "sha512"] = "sha512"
    salt_length: KeyLength = 32


class _Metadata(Struct):
    salt: bytes
    iterations: Annotated[int, Meta(ge=1, le=_MOST_ITERATIONS)]
    hash_function: Literal["sha256", "sha512"]
    key_length: KeyLength


class Pbkdf2(KeyProvider):
    def __init__(self, request: EncryptionRequest) -> None:
        self._request = request
        self._settings = settings = request.decode(_Settings)
        if bool(settings.passphrase) == (settings.chain is not None):
            raise request.invalid('Set either "passphrase" or "chain".')
        if settings.passphrase:
            self._secret(b"")

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        given = self._settings
        salt = os.urandom(given.salt_length)
        stored = json.encode(
            _Metadata(salt, given.iterations, given.hash_function, given.key_length)
        )
        return self.recover_key(stored, chained), stored

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        how, secret = json.decode(metadata, type=_Metadata), self._secret(chained)
        return pbkdf2_hmac(how.hash_function, secret, how.salt, how.iterations, how.key_length)

    def _secret(self, chained: bytes) -> bytes:
        secret = self._settings.passphrase.encode() or chained
        if len(secret) < _SHORTEST_PASSPHRASE:
            what = "passphrase" if self._settings.passphrase else "chained key"
            why = f"The {what} must have at least {_SHORTEST_PASSPHRASE} characters."
            raise self._request.invalid(why)
        return secret
