"""`aws_kms` has AWS Key Management Service generate a data key."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from typing import Any, Literal

from msgspec import Struct, json

from reconciler.state.backends.aws_settings import (
    AwsSettings,
    check_account,
    check_settings,
    open_session,
)
from reconciler.state.backends.settings import Text
from reconciler.state.encryption.key_providers.base import KeyProvider
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system.aws import AWS_ERRORS


class _Settings(AwsSettings, kw_only=True):
    kms_key_id: Text
    key_spec: Literal["AES_128", "AES_256"]
    encryption_context: Mapping[str, str] = {}


class _Metadata(Struct, omit_defaults=True):
    ciphertext_blob: bytes
    encryption_context: Mapping[str, str] = {}


class AwsKms(KeyProvider):
    def __init__(self, request: EncryptionRequest) -> None:
        self._request, self._settings = request, request.decode(_Settings)
        check_settings(self._settings, request)

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        context = self._settings.encryption_context
        answer = self._call("generate_data_key", context, KeySpec=self._settings.key_spec)
        return answer["Plaintext"], json.encode(_Metadata(answer["CiphertextBlob"], context))

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        stored = json.decode(metadata, type=_Metadata)
        blob, context = stored.ciphertext_blob, stored.encryption_context
        return bytes(self._call("decrypt", context, CiphertextBlob=blob)["Plaintext"])

    def _call(self, operation: str, context: Mapping[str, str], **arguments: Any) -> Any:
        """Calls are rare, so each opens a session, and finds credentials that were renewed."""
        settings, request = self._settings, self._request
        arguments |= {"EncryptionContext": context} if context else {}
        try:
            session = open_session(settings, request)
            check_account(settings, session, request)
            with closing(session.client("kms")) as kms:
                return getattr(kms, operation)(KeyId=settings.kms_key_id, **arguments)
        except AWS_ERRORS as cause:
            raise request.failed(cause) from None
