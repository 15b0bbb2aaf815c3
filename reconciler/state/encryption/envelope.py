"""The JSON document in which OpenTofu stores encrypted data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import DecodeError, Struct, json

from reconciler.state.errors import DecryptionError

VERSION = "v0"

KeyMetadata: TypeAlias = Mapping[str, bytes]
"""By a key provider's address or alias: the JSON from which it finds the key again."""


class Envelope(Struct, kw_only=True, omit_defaults=True):
    serial: int | None = None
    lineage: str = ""
    """A state shows its serial and lineage in the clear, for the backends that look at them."""
    meta: dict[str, bytes] | None = None
    encrypted_data: bytes = b""
    encryption_version: str = ""


def read_envelope(data: bytes, what: str) -> Envelope | None:
    """Returns None if the data is not encrypted. `what` names it in errors."""
    if b'"encrypted_data"' not in data or not data[:64].lstrip().startswith(b"{"):
        return None
    try:
        envelope = json.decode(data, type=Envelope)
    except (DecodeError, ValueError, RecursionError) as cause:
        detail = f"It is damaged ({cause}). It was left as it is: restore its backup."
        raise DecryptionError.of(f"Cannot read {what}", detail) from None
    if envelope.encryption_version not in ("", VERSION):
        raise DecryptionError.of(
            f"Cannot decrypt {what}",
            f'It has the encryption format "{envelope.encryption_version}", and this release '
            f'reads "{VERSION}". It was left as it is. Upgrade reconciler.',
        )
    return envelope if envelope.encryption_version else None
