import base64
import hmac

import pytest

from reconciler.sources.webhooks import verify

# RFC 4231, test case 2.
SECRET, BODY = "Jefe", b"what do ya want for nothing?"
SIGNATURE = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Hub-Signature-256": f"sha256={SIGNATURE}"},
        {"x-gitea-signature": SIGNATURE},
        {"X-Gitlab-Token": SECRET},
    ],
)
def test_a_delivery_needs_the_secret(headers):
    assert verify(headers, BODY, SECRET)
    assert not verify(headers, BODY, "other")
    assert verify(headers, BODY + b" ", SECRET) == ("X-Gitlab-Token" in headers)


def test_a_signing_token_covers_the_id_the_time_and_the_body():
    signature = base64.b64encode(hmac.digest(b"key", b"7.100." + BODY, "sha256")).decode()
    headers = {
        "Webhook-Id": "7",
        "Webhook-Timestamp": "100",
        "Webhook-Signature": f"v1,{signature}",
    }
    assert verify(headers, BODY, "whsec_a2V5")
    assert not verify(headers | {"Webhook-Id": "8"}, BODY, "whsec_a2V5")
    assert not verify(headers, BODY, "whsec_b3RoZXI=")


def test_missing_and_odd_headers_are_refused():
    assert not verify({}, BODY, SECRET)
    assert not verify({"X-Gitlab-Token": ""}, BODY, "")
    assert not verify({"X-Hub-Signature-256": "sha256=é\udcff"}, BODY, SECRET)
