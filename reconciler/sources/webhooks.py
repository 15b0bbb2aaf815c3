"""Checks that a webhook comes from a forge that knows the secret. Its body is never parsed."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping


def verify(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """GitHub, Gitea and Forgejo sign the body. GitLab does too, or sends the secret itself."""
    if not secret:
        return False
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    expected = {
        "x-hub-signature-256": f"sha256={signature}",
        "x-gitea-signature": signature,
        "x-forgejo-signature": signature,
        "x-gitlab-token": secret,
    }
    given = {name.lower(): value.encode(errors="replace") for name, value in headers.items()}
    return _has_standard_signature(given, body, secret) or any(
        hmac.compare_digest(given.get(name, b""), value.encode())
        for name, value in expected.items()
    )


def _has_standard_signature(given: Mapping[str, bytes], body: bytes, secret: str) -> bool:
    """GitLab's signing tokens follow the Standard Webhooks specification."""
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        signed = b".".join([given["webhook-id"], given["webhook-timestamp"], body])
        offered = given["webhook-signature"].split()
    except (KeyError, ValueError):
        return False
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    return bool(key) and any(hmac.compare_digest(one, expected) for one in offered)
