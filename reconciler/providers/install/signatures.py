"""OpenPGP signatures on a release's checksums, checked with Sequoia."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress


def is_signed(document: bytes, signature: bytes, armored_keys: Sequence[str]) -> bool:
    """A key that has expired since it signed still counts, as it does in OpenTofu."""
    from pysequoia import Cert, Sig, verify

    certificates: list[Cert] = []
    for key in armored_keys:
        with suppress(RuntimeError):
            certificates += Cert.split_bytes(key.encode())
    try:
        result = verify(document, lambda _: certificates, signature=Sig.from_bytes(signature))
    except RuntimeError:
        return False
    return bool(result.valid_sigs)
