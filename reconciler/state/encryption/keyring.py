"""Asks key providers for keys, and keeps their answers.

Deriving a key takes most of a second, and a key management service bills each call. So one key
encrypts everything for a day, and a key that has decrypted something is remembered by its metadata.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from threading import RLock
from typing import Annotated, TypeAlias

from msgspec import DecodeError, Meta, Struct, ValidationError, convert

from reconciler.language.diagnostics import error, suggest
from reconciler.state.encryption import key_providers
from reconciler.state.encryption.envelope import KeyMetadata
from reconciler.state.encryption.key_providers.base import KeyProvider
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.state.extras import import_with_extra

KEY_PROVIDERS = {
    "aws_kms": "AwsKms",
    "azure_vault": "AzureVault",
    "external": "External",
    "gcp_kms": "GcpKms",
    "openbao": "OpenBao",
    "pbkdf2": "Pbkdf2",
}
"""Each is imported when first used, as their clients are slow to load."""
_EXTRAS = {"azure_vault": "azurerm", "gcp_kms": "gcs"}
KEY_LIFETIME = 24 * 3600.0
"""A daemon then asks for a new key, so that the rotation of a service's key takes effect."""
_REMEMBERED_KEYS = 256

Bytes: TypeAlias = tuple[Annotated[int, Meta(ge=0, le=255)], ...]
"""The language has no type for bytes, so they are written as a list of numbers."""


class _WrittenKeys(Struct, frozen=True):
    encryption_key: Bytes
    decryption_key: Bytes | None = None


class Key(Struct, frozen=True):
    value: bytes
    metadata: KeyMetadata = {}

    def __repr__(self) -> str:
        return "Key(...)"


class Keyring:
    """Belongs to one configuration, and may be used from any thread.

    A `user` is a block with an `argument` that names a key provider, or has the keys written out.
    """

    def __init__(self, requests: Mapping[str, EncryptionRequest]) -> None:
        self._requests = requests
        self._lock = RLock()
        self._providers: dict[str, KeyProvider] = {}
        self._for_encrypting: dict[str, Key] = {}
        self._for_decrypting: dict[tuple[str, bytes, bytes], bytes] = {}
        self._renewed = time.monotonic()

    def check(self, user: EncryptionRequest, argument: str) -> None:
        """Checks the settings of the key providers behind an argument, and asks none of them."""
        source = self._source(user, argument)
        if isinstance(source, EncryptionRequest):
            self._provider(source)
            self.check(source, "chain")

    def renew_if_old(self) -> None:
        with self._lock:
            if time.monotonic() - self._renewed >= KEY_LIFETIME:
                self._for_encrypting.clear()
                self._renewed = time.monotonic()

    def encryption_key(self, user: EncryptionRequest, argument: str) -> Key:
        source = self._source(user, argument)
        if isinstance(source, _WrittenKeys):
            return Key(bytes(source.encryption_key))
        with self._lock:
            if source.address not in self._for_encrypting:
                self._for_encrypting[source.address] = self._new_key(source)
            return self._for_encrypting[source.address]

    def decryption_key(self, user: EncryptionRequest, argument: str, stored: KeyMetadata) -> bytes:
        source = self._source(user, argument)
        if isinstance(source, _WrittenKeys):
            return bytes(source.decryption_key or ())
        with self._lock:
            provider, metadata = self._provider(source), stored.get(_metadata_name(source), b"")
            if not metadata and provider.needs_metadata:
                raise error(
                    f"It has no metadata for {_metadata_name(source)}",
                    "If the key provider was renamed, give it its old address as "
                    "`encrypted_metadata_alias`.",
                )
            chained = self.decryption_key(source, "chain", stored)
            known = source.address, metadata, chained
            try:
                key = self._for_decrypting.get(known) or provider.recover_key(metadata, chained)
            except (DecodeError, UnicodeError, RecursionError) as cause:
                summary = f"Its metadata is not that of a {source.kind} key provider"
                raise error(summary, f"{cause}.") from None
            self._remember(known, key)
            return key

    def _new_key(self, source: EncryptionRequest) -> Key:
        provider, name = self._provider(source), _metadata_name(source)
        chained = self.encryption_key(source, "chain")
        if name in chained.metadata:
            raise source.invalid(f'Two key providers in its chain have the alias "{name}".')
        key, metadata = provider.new_key(chained.value)
        if provider.needs_metadata:
            self._remember((source.address, metadata, chained.value), key)
        return Key(key, {**chained.metadata, name: metadata})

    def _remember(self, known: tuple[str, bytes, bytes], key: bytes) -> None:
        keys = self._for_decrypting
        keys.pop(known, None)
        keys[known] = key
        if len(keys) > _REMEMBERED_KEYS:
            del keys[next(iter(keys))]

    def _source(self, user: EncryptionRequest, argument: str) -> EncryptionRequest | _WrittenKeys:
        given = user.settings.get(argument)
        if given is None:
            return _WrittenKeys(())
        if isinstance(given, str) and given in self._requests:
            return self._requests[given]
        try:
            return convert(given, _WrittenKeys)
        except ValidationError:
            why = f'"{argument}" takes a key provider, as in key_provider.pbkdf2.main.'
            raise user.invalid(why) from None

    def _provider(self, request: EncryptionRequest) -> KeyProvider:
        if request.address not in self._providers:
            kind = request.kind
            if kind not in KEY_PROVIDERS:
                detail = (
                    "The supported key providers are "
                    f"{', '.join(KEY_PROVIDERS)}.{suggest(kind, KEY_PROVIDERS)}"
                )
                raise error(f'The key provider "{kind}" is not supported', detail, request.where)
            name, user = f"{key_providers.__name__}.{kind}", f'The key provider "{kind}"'
            module = import_with_extra(name, _EXTRAS.get(kind), user, request.where)
            self._providers[request.address] = getattr(module, KEY_PROVIDERS[kind])(request)
        return self._providers[request.address]


def _metadata_name(request: EncryptionRequest) -> str:
    return request.alias or request.address
