"""`gcp_kms` makes a random key, and has Google's Cloud KMS encrypt it."""

from __future__ import annotations

import os
from typing import Annotated, TypeVar
from urllib.parse import quote

from msgspec import Meta, Struct, json

from reconciler.state.encryption.key_providers.base import KeyLength, KeyProvider, from_base64
from reconciler.state.encryption.key_providers.rest import calling, post
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system.google import GOOGLE_ERRORS, GoogleAuth, GoogleLogin

_VARIABLES = {
    "access_token": ("GOOGLE_OAUTH_ACCESS_TOKEN",),
    "credentials": ("GOOGLE_CREDENTIALS",),
    "impersonate_service_account": (
        "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT",
        "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
    ),
    "universe_domain": ("GOOGLE_CLOUD_UNIVERSE_DOMAIN",),
}
_KEY_NAME = r"\Aprojects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+\Z"
_Answer = TypeVar("_Answer")


class _Settings(GoogleAuth, kw_only=True):
    kms_encryption_key: Annotated[str, Meta(pattern=_KEY_NAME)]
    key_length: KeyLength
    additional_authenticated_data: str = ""


class _Encrypted(Struct):
    """Both the service's answer and the stored metadata."""

    ciphertext: Annotated[bytes, Meta(min_length=1)]


class _Decrypted(Struct):
    plaintext: bytes


class GcpKms(KeyProvider):
    def __init__(self, request: EncryptionRequest) -> None:
        self._request, self._settings = request, request.decode(_Settings, _VARIABLES)
        request.refuse("universe_domain")
        given = self._settings.additional_authenticated_data
        self._associated = from_base64(request, "additional_authenticated_data", given)

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        key = os.urandom(self._settings.key_length)
        return key, json.encode(self._call("encrypt", _Encrypted, plaintext=key))

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        stored = json.decode(metadata, type=_Encrypted)
        return self._call("decrypt", _Decrypted, ciphertext=stored.ciphertext).plaintext

    def _call(self, operation: str, shape: type[_Answer], **body: bytes) -> _Answer:
        settings, request = self._settings, self._request
        name = quote(settings.kms_encryption_key, safe="/:")
        url = f"https://cloudkms.{settings.universe_domain}/v1/{name}:{operation}"
        body |= {"additionalAuthenticatedData": self._associated} if self._associated else {}
        with calling(request, GOOGLE_ERRORS) as caller:
            login = GoogleLogin(settings, request.environment, request.directory, caller)
            return post(caller, url, login.headers(), body, shape)
