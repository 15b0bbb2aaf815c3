"""AES-GCM as OpenTofu lays it out: a random nonce, then the ciphertext, then the tag."""

from __future__ import annotations

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_LENGTHS = (16, 24, 32)
_NONCE_BYTES = 12


def encrypt(key: bytes, data: bytes, associated: bytes = b"") -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, associated)


def decrypt(key: bytes, data: bytes, associated: bytes = b"") -> bytes:
    """Raises ValueError if the key is wrong or the data was changed."""
    try:
        return AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], associated)
    except InvalidTag:
        raise ValueError("the authentication tag does not match") from None
