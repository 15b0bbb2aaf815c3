"""`azure_vault` makes a random key, and has Azure Key Vault or a Managed HSM encrypt it."""

from __future__ import annotations

import os
from base64 import b64decode, urlsafe_b64encode
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct, json

from reconciler.state.encryption.key_providers.base import KeyLength, KeyProvider
from reconciler.state.encryption.key_providers.rest import calling, post
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system.azure import AZURE_ERRORS, AZURE_VARIABLES, AzureAuth, AzureLogin

_API_VERSION = "7.4"
_SYMMETRIC_SIZES = (128, 192, 256)


class _Settings(AzureAuth, kw_only=True):
    vault_uri: str
    vault_key_name: Annotated[str, Meta(pattern=r"\A[0-9a-zA-Z-]{1,127}\Z")]
    key_length: KeyLength
    symmetric: bool = False
    symmetric_key_size: int = 0


class _Metadata(Struct):
    ciphertext: bytes
    iv: bytes | None = None
    authentication_tag: bytes | None = None
    additional_authenticated_data: bytes | None = None
    key_version: str = ""
    algo: str = ""


class _Result(Struct):
    kid: str
    """The key's URL, which ends in its version."""
    value: Annotated[str, Meta(min_length=1)]
    iv: str | None = None
    tag: str | None = None
    aad: str | None = None


class AzureVault(KeyProvider):
    def __init__(self, request: EncryptionRequest) -> None:
        self._request = request
        self._settings = settings = request.decode(_Settings, AZURE_VARIABLES)
        request.refuse("ado_service_connection_id", "ado_pipeline_service_connection_id")
        vault = request.url("vault_uri", settings.vault_uri)
        # Each cloud's vaults, and its Managed HSMs, take tokens for the domain that they are in.
        domain = (vault.hostname or "").partition(".")[2]
        if vault.scheme != "https" or not domain:
            raise request.invalid('"vault_uri" must be like https://NAME.vault.azure.net.')
        if settings.symmetric and settings.symmetric_key_size not in _SYMMETRIC_SIZES:
            raise request.invalid('With "symmetric", set "symmetric_key_size" to 128, 192 or 256.')
        self._audience = f"https://{domain}"
        self._key_url = f"https://{vault.netloc}/keys/{settings.vault_key_name}"
        size = settings.symmetric_key_size
        self._algorithm = f"A{size}GCM" if settings.symmetric else "RSA-OAEP-256"

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        key = os.urandom(self._settings.key_length)
        result = self._call("encrypt", self._algorithm, value=key)
        stored = _Metadata(
            ciphertext=self._bytes(result.value),
            iv=self._bytes(result.iv or "") or None,
            authentication_tag=self._bytes(result.tag or "") or None,
            additional_authenticated_data=self._bytes(result.aad or "") or None,
            key_version=result.kid.rpartition("/")[2],
            algo=self._algorithm,
        )
        return key, json.encode(stored)

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        stored = json.decode(metadata, type=_Metadata)
        result = self._call(
            f"{quote(stored.key_version, safe='')}/decrypt".lstrip("/"),
            stored.algo or self._algorithm,
            value=stored.ciphertext,
            iv=stored.iv,
            tag=stored.authentication_tag,
            aad=stored.additional_authenticated_data,
        )
        return self._bytes(result.value)

    def _call(self, operation: str, algorithm: str, **fields: bytes | None) -> _Result:
        """An operation without a version before it uses the key's current one."""
        request, url = self._request, f"{self._key_url}/{operation}?api-version={_API_VERSION}"
        body = {k: urlsafe_b64encode(v).decode().rstrip("=") for k, v in fields.items() if v}
        with calling(request, AZURE_ERRORS) as caller:
            login = AzureLogin(self._settings, request.environment, request.directory, caller)
            headers = {"Authorization": f"Bearer {login.token(self._audience).access_token}"}
            return post(caller, url, headers, {"alg": algorithm, **body}, _Result)

    def _bytes(self, text: str) -> bytes:
        try:
            return b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
        except ValueError:
            raise self._request.failed("The vault's answer is not in base64url") from None
