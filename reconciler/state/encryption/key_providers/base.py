"""The interface of a key provider."""

from __future__ import annotations

from base64 import b64decode
from typing import Annotated, Protocol, TypeAlias

from msgspec import Meta

from reconciler.state.encryption.request import EncryptionRequest

KeyLength: TypeAlias = Annotated[int, Meta(ge=1, le=1024)]


class KeyProvider(Protocol):
    """Made from an `EncryptionRequest`, which checks the settings and contacts nothing.

    `chained` is the key of the provider that the `chain` argument names, and otherwise empty.
    """

    needs_metadata: bool = True
    """If so, the metadata alone decides the key, and that key both encrypts and decrypts."""

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        """Returns a key to encrypt with, and the metadata to store with the ciphertext."""

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        """Raises `msgspec.DecodeError` for the metadata of another kind of provider."""


def from_base64(request: EncryptionRequest, name: str, text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise request.invalid(f'"{name}" must be in base64.') from None
