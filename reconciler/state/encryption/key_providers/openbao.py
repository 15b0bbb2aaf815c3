"""`openbao` has the transit engine of OpenBao or Vault generate a data key."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Struct, json

from reconciler.state.backends.settings import Text
from reconciler.state.encryption.key_providers.base import KeyProvider, from_base64
from reconciler.state.encryption.key_providers.rest import calling, post
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system.files import resolve_path
from reconciler.system.http import TlsOptions

_DEFAULT_ADDRESS = "https://127.0.0.1:8200"


class _Settings(Struct):
    key_name: Text
    address: str = ""
    token: str = ""
    key_length: Literal[16, 32, 64] = 32
    transit_engine_path: str = "/transit"
    associated_data: str = ""


class _Metadata(Struct, omit_defaults=True):
    ciphertext: bytes
    associated_data: str = ""


class _DataKey(Struct):
    plaintext: bytes
    ciphertext: str = ""


class _Answer(Struct):
    data: _DataKey


class OpenBao(KeyProvider):
    def __init__(self, request: EncryptionRequest) -> None:
        self._request, self._settings = request, request.decode(_Settings)
        from_base64(request, "associated_data", self._settings.associated_data)
        address = self._settings.address or self._variable("ADDR") or _DEFAULT_ADDRESS
        self._address = request.url("address", address).geturl().rstrip("/")

    def new_key(self, chained: bytes) -> tuple[bytes, bytes]:
        associated = self._settings.associated_data
        key = self._call("datakey/plaintext", associated, bits=8 * self._settings.key_length)
        if not key.ciphertext:
            raise self._request.failed("The server returned a key without its ciphertext")
        return key.plaintext, json.encode(_Metadata(key.ciphertext.encode(), associated))

    def recover_key(self, metadata: bytes, chained: bytes) -> bytes:
        stored = json.decode(metadata, type=_Metadata)
        ciphertext = stored.ciphertext.decode()
        return self._call("decrypt", stored.associated_data, ciphertext=ciphertext).plaintext

    def _call(self, operation: str, associated: str, **body: Any) -> _DataKey:
        settings, variable = self._settings, self._variable
        engine = settings.transit_engine_path.strip("/") or "transit"
        url = f"{self._address}/v1/{engine}/{operation}/{quote(settings.key_name, safe='')}"
        headers = {
            "X-Vault-Request": "true",
            "X-Vault-Token": settings.token or variable("TOKEN"),
            "X-Vault-Namespace": variable("NAMESPACE"),
        }
        body |= {"associated_data": associated} if associated else {}
        given = {name: value for name, value in headers.items() if value}
        with calling(self._request, tls=self._tls()) as caller:
            return post(caller, url, given, body, _Answer).data

    def _tls(self) -> TlsOptions:
        return TlsOptions(
            authorities=self._pem("CACERT")
            or self._variable("CACERT_BYTES")
            or self._pem("CAPATH"),
            certificate=self._pem("CLIENT_CERT"),
            key=self._pem("CLIENT_KEY"),
            insecure=self._variable("SKIP_VERIFY").lower() in ("1", "t", "true"),
            server_name=self._variable("TLS_SERVER_NAME"),
        )

    def _pem(self, variable: str) -> str:
        """Reads the file that a variable names, or all files in that folder."""
        if not (name := self._variable(variable)):
            return ""
        path = resolve_path(name, self._request.directory, self._request.environment)
        try:
            files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
            return "\n".join(file.read_text("ascii", "ignore") for file in files)
        except OSError as cause:
            raise self._request.failed(f"Cannot read {path}: {cause.strerror}") from None

    def _variable(self, name: str) -> str:
        environment = self._request.environment
        return environment.get(f"BAO_{name}") or environment.get(f"VAULT_{name}", "")
