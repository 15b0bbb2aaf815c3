"""Encrypts with one method, and decrypts with that method or one of its fallbacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, json

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.encryption.envelope import VERSION, Envelope, KeyMetadata, read_envelope
from reconciler.state.errors import DecryptionError
from reconciler.state.format import decode_state
from reconciler.state.model import State


class Method(Protocol):
    """Any call may raise `DiagnosticError`."""

    address: str

    def prepare(self) -> None:
        """Gets the key that `encrypt` will use."""

    def encrypt(self, data: bytes) -> tuple[KeyMetadata, bytes]: ...

    def decrypt(self, metadata: KeyMetadata, data: bytes) -> bytes: ...


class Decrypted(Struct, frozen=True):
    data: bytes
    outdated: bool = False
    """Whether a fallback had to read it, in which case it should be written again."""


class Codec:
    """Empty data stands for nothing stored, and stays empty in both directions."""

    def __init__(self, methods: Sequence[Method | None] = (None,), block: str = "state") -> None:
        """None is the `unencrypted` method. `block` is where users configure the methods."""
        self._primary, self._methods, self._block = methods[0], methods, block

    @property
    def encrypts(self) -> bool:
        return self._primary is not None

    def prepare(self) -> None:
        """Gets the key ahead of a run, so that nothing is created that could not be recorded."""
        if self._primary is not None:
            self._primary.prepare()

    def encrypt(self, data: bytes, serial: int | None = None, lineage: str = "") -> bytes:
        if self._primary is None or not data:
            return data
        metadata, ciphertext = self._primary.encrypt(data)
        envelope = Envelope(
            serial=serial,
            lineage=lineage,
            meta=dict(metadata),
            encrypted_data=ciphertext,
            encryption_version=VERSION,
        )
        return json.encode(envelope)

    def decrypt(self, data: bytes, what: str) -> Decrypted:
        """`what` names the data in errors, as in "the saved plan"."""
        return self._decrypt(data, read_envelope(data, what), what)

    def read_state(self, data: bytes, where: str) -> tuple[State, Decrypted]:
        what = f"the state in {where}"
        envelope = read_envelope(data, what)
        decrypted = self._decrypt(data, envelope, what)
        state = decode_state(decrypted.data, where)
        if envelope and (
            envelope.serial not in (None, state.serial)
            or envelope.lineage not in ("", state.lineage)
        ):
            raise DecryptionError.of(
                f"Cannot read {what}",
                "Its serial or lineage is not the one that is encrypted in it, so it has been "
                "edited. It was left as it is: restore its backup.",
            )
        return state, decrypted

    def reencrypt(self, data: bytes, what: str) -> bytes:
        """Returns the very same data unless only a fallback can read it."""
        envelope = read_envelope(data, what)
        decrypted = self._decrypt(data, envelope, what)
        if not decrypted.outdated:
            return data
        clear = envelope or Envelope()
        return self.encrypt(decrypted.data, clear.serial, clear.lineage)

    def accept_unencrypted(self, data: bytes, what: str) -> Decrypted:
        """Raises unless the `unencrypted` method is configured: anyone could have written this."""
        if data and None not in self._methods:
            raise DecryptionError.of(
                f"Refusing to read {what}, which is not encrypted",
                'To encrypt it, declare `method "unencrypted" "migrate" {}`, put '
                f"`fallback {{ method = method.unencrypted.migrate }}` in the `{self._block}` "
                "block, and apply once.",
            )
        return Decrypted(data, outdated=self.encrypts and bool(data))

    def _decrypt(self, data: bytes, envelope: Envelope | None, what: str) -> Decrypted:
        if envelope is None:
            return self.accept_unencrypted(data, what)
        reasons = []
        for method in filter(None, self._methods):
            try:
                content = method.decrypt(envelope.meta or {}, envelope.encrypted_data)
            except DiagnosticError as failure:
                found = failure.diagnostics[0]
                reasons.append(f"{method.address}: {found.summary}. {found.detail}".strip())
            else:
                return Decrypted(content, outdated=method is not self._primary)
        keys = " and ".join(sorted(envelope.meta or ())) or "a method that has no key provider"
        remedy = (
            "If the key has changed, keep the old one in a `fallback` block."
            if reasons
            else f"No method is configured for it. Set `{self._block}` in the `encryption` block "
            "or in TF_ENCRYPTION."
        )
        lines = [f"It is encrypted with {keys}, and was left as it is. {remedy}", *reasons]
        raise DecryptionError.of(f"Cannot decrypt {what}", "\n".join(lines))


UNENCRYPTED = Codec()


def lineage_and_serial(data: bytes, where: str) -> tuple[str, int]:
    """Reads what a stored state shows without its key."""
    found = read_envelope(data, f"the state in {where}") or decode_state(data, where)
    return found.lineage, found.serial or 0
