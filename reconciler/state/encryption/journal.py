"""Encrypts each group of a journal, wherever that journal is kept.

A run writes a group for nearly every operation, and the state's method may be a program that calls
a remote service. So the groups are encrypted with a random key of the run's own, and only that key
goes through the state's method, once. Each group carries it, and can be read by itself.
"""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence

from reconciler.state.encryption.codec import Codec, Decrypted
from reconciler.state.journal import Journal, damaged_journal

_PREFIX = b"encrypted-1 "
_KEY_BYTES = 32


class EncryptedJournal:
    def __init__(self, journal: Journal, codec: Codec) -> None:
        self.identity = journal.identity
        self.outdated = False
        """Whether the last `read` needed a fallback."""
        self._journal, self._codec = journal, codec
        self._key: tuple[bytes, bytes] | None = None
        """This run's key, and the same key as the groups carry it."""
        self._known_keys: dict[bytes, Decrypted] = {}

    def claim(self) -> str | None:
        return self._journal.claim()

    def confirm(self) -> None:
        self._journal.confirm()

    def exists(self) -> bool:
        return self._journal.exists()

    def read(self) -> Sequence[bytes]:
        groups = [self._decrypt(group) for group in self._journal.read()]
        if not groups:
            self._known_keys.clear()
        self.outdated = any(group.outdated for group in groups)
        return [group.data for group in groups]

    def append(self, group: bytes) -> None:
        self._journal.append(self._encrypt(group))

    def reserve(self) -> None:
        self._journal.reserve()

    def replace(self, groups: Sequence[bytes]) -> None:
        self._journal.replace([self._encrypt(group) for group in groups])

    def release(self) -> None:
        self._key = None
        self._journal.release()

    def _encrypt(self, group: bytes) -> bytes:
        if not self._codec.encrypts:
            return group
        from reconciler.state.encryption import aes_gcm

        if self._key is None:
            key = os.urandom(_KEY_BYTES)
            self._key = key, b64encode(self._codec.encrypt(key))
        key, carried = self._key
        return b"%b%b %b" % (_PREFIX, carried, b64encode(aes_gcm.encrypt(key, group)))

    def _decrypt(self, group: bytes) -> Decrypted:
        what = f"the journal of an interrupted run ({self.identity})"
        if not group.startswith(_PREFIX):
            return self._codec.accept_unencrypted(group, what)
        from reconciler.state.encryption import aes_gcm

        try:
            carried, ciphertext = map(b64decode, group.removeprefix(_PREFIX).split(b" "))
            if carried not in self._known_keys:
                self._known_keys[carried] = self._codec.decrypt(carried, what)
            key = self._known_keys[carried]
            return Decrypted(aes_gcm.decrypt(key.data, ciphertext), key.outdated)
        except ValueError:
            raise damaged_journal(self.identity, "an entry cannot be decrypted") from None
