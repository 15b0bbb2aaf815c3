"""UUIDs, password hashes and decryption. A random result is unknown until apply."""

from __future__ import annotations

import re
from functools import lru_cache
from uuid import NAMESPACE_DNS, NAMESPACE_OID, NAMESPACE_URL, NAMESPACE_X500, UUID, uuid4, uuid5

from bcrypt import checkpw, gensalt, hashpw

from reconciler.language.functions.encoding import from_base64, from_utf8
from reconciler.language.functions.signature import INTEGER, FunctionError, function
from reconciler.language.kept_values import kept_value
from reconciler.language.scope import Scope
from reconciler.language.types import STRING
from reconciler.language.values import Value
from reconciler.system.limits import MAX_BCRYPT_COST

_NAMESPACES = {
    "dns": NAMESPACE_DNS,
    "url": NAMESPACE_URL,
    "oid": NAMESPACE_OID,
    "x500": NAMESPACE_X500,
}
_DASHED = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID = rf"(?i)(?:urn:uuid:)?{_DASHED}|\{{{_DASHED}\}}|[0-9a-f]{{32}}"
_USUAL_COST, _LEAST_COST, _LONGEST_PASSWORD = 10, 4, 72


@function(scoped=True)
def uuid(scope: Scope) -> Value:
    return kept_value(scope, lambda: str(uuid4()))


@function(STRING, STRING)
def uuidv5(namespace: str, name: str) -> str:
    if namespace not in _NAMESPACES and not re.fullmatch(_UUID, namespace):
        raise FunctionError("the namespace must be dns, url, oid, x500 or a UUID", 0)
    return str(uuid5(_NAMESPACES.get(namespace) or UUID(namespace.lower()), name))


@function(STRING, rest=INTEGER, most=2, scoped=True)
def bcrypt(scope: Scope, password: str, cost: int = _USUAL_COST) -> Value:
    if cost > MAX_BCRYPT_COST:
        raise FunctionError(f"the cost may be {MAX_BCRYPT_COST} at most", 1)
    if len(password.encode()) > _LONGEST_PASSWORD:
        raise FunctionError(f"the password may have {_LONGEST_PASSWORD} bytes at most", 0)
    cost = cost if cost >= _LEAST_COST else _USUAL_COST
    return kept_value(
        scope,
        lambda: _new_hash(password, cost),
        lambda kept: kept.startswith(f"$2a${cost:02}$") and _is_hash_of(password, kept),
    )


def _new_hash(password: str, cost: int) -> str:
    return hashpw(password.encode(), gensalt(cost, prefix=b"2a")).decode()


@lru_cache(maxsize=4096)
def _is_hash_of(password: str, hashed: str) -> bool:
    """A quicker digest beside the hash would make the password easy to guess."""
    return checkpw(password.encode(), hashed.encode())


@function(STRING, STRING)
def rsadecrypt(ciphertext: str, private_key: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    data = from_base64(ciphertext)
    is_openssh = "OPENSSH PRIVATE KEY" in private_key
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    try:
        key = load(private_key.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise FunctionError("an RSA private key without a passphrase is required", 1)
    # OpenSSL answers bad padding with random bytes and no error, so the padding is read here.
    numbers, size = key.private_numbers(), (key.key_size + 7) // 8
    block = pow(int.from_bytes(data), numbers.d, numbers.public_numbers.n).to_bytes(size)
    if len(data) != size or not re.match(rb"\x00\x02[^\x00]{8,}\x00", block):
        raise FunctionError("the text was not encrypted for this key", 0)
    return from_utf8(key.decrypt(data, padding.PKCS1v15()))
