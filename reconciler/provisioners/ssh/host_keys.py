"""Decides whether a server is the one that was meant, before it is sent any credential."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import MutableMapping
from fnmatch import fnmatchcase
from hashlib import sha256
from time import time

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import SSHCertificateType

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.provisioners.connection import Endpoint
from reconciler.provisioners.ssh.keys import PublicKey, invalid, public_key, public_keys

_KEY_TYPES = {
    "ssh-ed25519": "ssh-ed25519",
    "ecdsa-sha2-nistp256": "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384": "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521": "ecdsa-sha2-nistp521",
    "rsa-sha2-512": "ssh-rsa",
    "rsa-sha2-256": "ssh-rsa",
}
"""Maps each signature algorithm to the type of key that it uses."""
CERTIFICATE_ALGORITHMS = tuple(f"{name}-cert-v01@openssh.com" for name in _KEY_TYPES)


class HostKeys:
    def __init__(self, endpoint: Endpoint, pins: MutableMapping[str, str]) -> None:
        self._endpoint = endpoint
        self._pins = pins
        self._pin_name = endpoint.address.lower()
        self.configured = public_keys(endpoint.host_key)
        if endpoint.host_key and not self.configured:
            detail = 'must be a public key, such as "ssh-ed25519 AAAA...", and not a fingerprint.'
            raise invalid(endpoint, "host_key", detail)

    @property
    def _expected(self) -> list[PublicKey]:
        return self.configured or public_keys(self._pins.get(self._pin_name, ""))

    @property
    def algorithms(self) -> tuple[str, ...]:
        """A server has several keys and shows one, so the expected type is asked for first."""
        wanted = {key.type for key in self._expected}
        plain = sorted(_KEY_TYPES, key=lambda name: _KEY_TYPES[name] not in wanted)
        return (*plain, *CERTIFICATE_ALGORITHMS)

    def accepts(self, shown: paramiko.PKey) -> bool:
        expected = self._expected
        return not expected or _plain(shown) in expected or self._has_valid_certificate(shown)

    def pin(self, shown: paramiko.PKey) -> None:
        """Remembers the key. Call it after a login, so as not to pin a host that refused us."""
        if not self.configured:
            self._pins[self._pin_name] = str(_plain(shown))

    def mismatch(self, shown: paramiko.PKey) -> DiagnosticError:
        argument = f"{self._endpoint.prefix}host_key"
        facts = (
            f"{self._endpoint.address} has the key {_describe(_plain(shown))}, and not "
            f"{' or '.join(map(_describe, self._expected))}"
        )
        if self.configured:
            detail = (
                f"{facts} as {argument} says, nor a valid certificate from that key. No credential "
                f"was sent to it. If it is the right machine, correct {argument}."
            )
            return error("Host key mismatch", detail, path=(argument,))
        return error(
            "Host key changed",
            f"{facts}, which was pinned when this object first connected. No credential was sent "
            f"to it. If it is the right machine, set {argument} in the connection, or run "
            "`reconciler forget-host-keys ADDRESS` with the object's address "
            "(add `--stack NAME` for a daemon's stack).",
        )

    def _has_valid_certificate(self, shown: paramiko.PKey) -> bool:
        """Whether the key has a current certificate for this host from a configured CA."""
        if (blob := shown.public_blob) is None:
            return False
        try:
            certificate = PublicKey(blob.key_type, b64encode(blob.key_blob).decode()).certificate()
            if certificate is None:
                return False
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return False
        host, names = self._endpoint.host.lower().encode(), certificate.valid_principals
        return (
            public_key(certificate.signature_key()) in self.configured
            and certificate.type is SSHCertificateType.HOST
            and certificate.valid_after <= time() < certificate.valid_before
            and not certificate.critical_options
            and (not names or any(fnmatchcase(host, name.lower()) for name in names))
        )


def _plain(key: paramiko.PKey) -> PublicKey:
    return PublicKey(key.get_name(), key.get_base64())


def _describe(key: PublicKey) -> str:
    return f"{key.type} SHA256:{b64encode(sha256(key.blob).digest()).decode().rstrip('=')}"
