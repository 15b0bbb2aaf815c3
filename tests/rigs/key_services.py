"""Cloud KMS and Key Vault on loopback, after the vendors' API references.

Clients reach `cloudkms.cloud.test` and `keys.cloud.test` through a proxy that answers itself.
"""

import base64
import json
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.rigs.azure import TOKEN, Azure
from tests.rigs.front import Front

DOMAIN = "cloud.test"
GOOGLE_KEY = "projects/p/locations/global/keyRings/r/cryptoKeys/states"
_OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)


class CloudKms(Front):
    def __init__(self, authority):
        super().__init__(self._answer, authority)
        self._key = AESGCM(os.urandom(32))

    def _encrypt(self, name, data, associated=b""):
        nonce = os.urandom(12)
        return nonce + self._key.encrypt(nonce, data, name + associated)

    def decrypt(self, name, data, associated=b""):
        return self._key.decrypt(data[:12], data[12:], name + associated)

    def _answer(self, request):
        name, _, operation = request.path.removeprefix("/v1/").partition(":")
        if not (request.headers["Authorization"] or "").startswith("Bearer "):
            return 401, {"error": {"code": 401, "message": "Request is missing a credential."}}
        if (request.headers["Host"], name) != (f"cloudkms.{DOMAIN}", GOOGLE_KEY):
            return 404, {"error": {"code": 404, "message": f"CryptoKey {name} not found."}}
        body = {k: base64.b64decode(v) for k, v in json.loads(request.body).items()}
        associated = body.get("additionalAuthenticatedData", b"")
        if operation == "encrypt":
            ciphertext = self._encrypt(name.encode(), body["plaintext"], associated)
            version = f"{name}/cryptoKeyVersions/1"
            return 200, {"name": version, "ciphertext": base64.b64encode(ciphertext).decode()}
        try:
            plaintext = self.decrypt(name.encode(), body["ciphertext"], associated)
        except InvalidTag:
            return 400, {"error": {"code": 400, "message": "Decryption failed."}}
        return 200, {"plaintext": base64.b64encode(plaintext).decode(), "usedPrimary": True}


class KeyVault(Azure):
    """Has the keys `rsa` and `aes`, and plays the cloud's sign-in service too."""

    def __init__(self, authority):
        super().__init__(None, authority)
        self._versions = {}
        self.rotate()

    def rotate(self):
        keys = {"rsa": rsa.generate_private_key(65537, 2048), "aes": AESGCM(os.urandom(32))}
        self._versions[os.urandom(16).hex()] = keys

    def _answer(self, request):
        if request.headers["Host"] != f"keys.{DOMAIN}":
            return super()._answer(request)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            challenge = f'Bearer authorization="{self.tls_url}/tenant", resource="https://{DOMAIN}"'
            return 401, b"", {"WWW-Authenticate": challenge}
        _, name, *version, operation = filter(None, request.path.split("/"))
        version = version[0] if version else list(self._versions)[-1]
        body = json.loads(request.body)
        key, algorithm = self._versions[version].get(name), body.pop("alg")
        expected = {"rsa": "RSA-OAEP-256", "aes": "A256GCM"}.get(name)
        if algorithm != expected or "api-version" not in request.query:
            return 400, {"error": {"code": "BadParameter", "message": "The algorithm is invalid."}}
        given = {k: base64.urlsafe_b64decode(v + "==") for k, v in body.items()}
        result = _operate(key, operation, **given)
        texts = {k: base64.urlsafe_b64encode(v).decode().rstrip("=") for k, v in result.items()}
        return 200, {"kid": f"https://keys.{DOMAIN}/keys/{name}/{version}", **texts}


def _operate(key, operation, value, iv=b"", tag=b""):
    if isinstance(key, rsa.RSAPrivateKey):
        operate = key.public_key().encrypt if operation == "encrypt" else key.decrypt
        return {"value": operate(value, _OAEP)}
    if operation == "decrypt":
        return {"value": key.decrypt(iv, value + tag, None)}
    sealed = key.encrypt(iv := os.urandom(12), value, None)
    return {"value": sealed[:-16], "iv": iv, "tag": sealed[-16:]}
