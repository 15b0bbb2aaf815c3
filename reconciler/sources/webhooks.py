"""Whether a delivery comes from a forge that knows the secret. Its body is never parsed."""

from __future__ import annotations

import hmac
from collections.abc import Mapping


def verify(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """GitHub, Gitea and Forgejo sign the body. GitLab sends the secret itself."""
    if not secret:
        return False
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    expected = {
        "x-hub-signature-256": f"sha256={signature}",
        "x-gitea-signature": signature,
        "x-forgejo-signature": signature,
        "x-gitlab-token": secret,
    }
    return any(
        hmac.compare_digest(value.encode(errors="replace"), expected[name.lower()].encode())
        for name, value in headers.items()
        if name.lower() in expected
    )
