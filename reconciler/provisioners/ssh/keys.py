"""Parses keys and certificates from arguments. No error message quotes their text."""

from __future__ import annotations

import re
import warnings
from base64 import b64decode
from io import StringIO

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.utils import CryptographyDeprecationWarning
from msgspec import Struct
from paramiko.pkey import PublicBlob

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.provisioners.connection import Endpoint

_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(AAAA[A-Za-z0-9+/]+=*)")
_UNREADABLE = (ValueError, UnsupportedAlgorithm, paramiko.SSHException)
_OPENSSH = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH

warnings.filterwarnings("ignore", "SSH DSA", CryptographyDeprecationWarning)


class PublicKey(Struct, frozen=True):
    type: str
    base64: str

    def __str__(self) -> str:
        return f"{self.type} {self.base64}"

    @property
    def blob(self) -> bytes:
        return b64decode(self.base64)

    def certificate(self) -> serialization.SSHCertificate | None:
        found = serialization.load_ssh_public_identity(str(self).encode())
        return found if isinstance(found, serialization.SSHCertificate) else None


def public_keys(text: str) -> list[PublicKey]:
    """Parses the keys in the lines of a `.pub` file, of known_hosts or of ssh-keyscan."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith(("#", "@revoked"))]
    found = [PublicKey(*match.groups()) for line in lines if (match := _PUBLIC_KEY.search(line))]
    return [key for key in found if len(key.base64) % 4 == 0]


def public_key(key: serialization.SSHCertPublicKeyTypes) -> PublicKey:
    return PublicKey(*key.public_bytes(*_OPENSSH).decode().split())


def invalid(endpoint: Endpoint, argument: str, detail: str) -> DiagnosticError:
    name = endpoint.prefix + argument
    return error("Invalid connection", f"The {name} {detail}", path=(name,))


def private_key(endpoint: Endpoint) -> paramiko.PKey | None:
    """Loads the endpoint's private key, with its certificate if it has one."""
    if not endpoint.private_key:
        if endpoint.certificate:
            raise invalid(endpoint, "certificate", "needs the private key that it was issued for.")
        return None
    key = _load(endpoint)
    if endpoint.certificate:
        key.public_blob = _certificate(endpoint, key)
    return key


def _load(endpoint: Endpoint) -> paramiko.PKey:
    data = "".join(f"{line.strip()}\n" for line in endpoint.private_key.splitlines()).encode()
    if b"PRIVATE KEY-----" not in data:
        raise invalid(
            endpoint,
            "private_key",
            "holds no key in OpenSSH or PEM form. It takes the text of the private key, as "
            "file(...) gives it: not a path, a public key or a PuTTY file.",
        )
    openssh = b"OPENSSH PRIVATE KEY" in data
    load = serialization.load_ssh_private_key if openssh else serialization.load_pem_private_key
    try:
        # Proving an RSA key's primes takes longer than a login, and this key is the user's own.
        key = load(data, None, unsafe_skip_rsa_key_validation=True)
    except TypeError:
        detail = "is protected by a passphrase. Decrypt it, or load it into an SSH agent."
        raise invalid(endpoint, "private_key", detail) from None
    except _UNREADABLE:
        raise invalid(endpoint, "private_key", "is damaged or of an unknown kind.") from None
    if isinstance(key, rsa.RSAPrivateKey):
        return paramiko.RSAKey(key=key)
    if isinstance(key, ec.EllipticCurvePrivateKey) and re.fullmatch(
        "secp(256|384|521)r1", key.curve.name
    ):
        return paramiko.ECDSAKey(vals=(key, key.public_key()))
    if isinstance(key, ed25519.Ed25519PrivateKey):
        text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )
        return paramiko.Ed25519Key(file_obj=StringIO(text.decode()))
    raise invalid(endpoint, "private_key", "must be an Ed25519, ECDSA or RSA key.")


def _certificate(endpoint: Endpoint, key: paramiko.PKey) -> PublicBlob:
    for found in public_keys(endpoint.certificate):
        try:
            certificate = found.certificate()
        except _UNREADABLE:
            continue
        if certificate and public_key(certificate.public_key()).blob == key.asbytes():
            return PublicBlob(found.type, found.blob)
    detail = "must be the text of an OpenSSH certificate (a -cert.pub file) for the private key."
    raise invalid(endpoint, "certificate", detail)
