import hmac
from http.client import HTTPConnection

import pytest
from fastapi import HTTPException

from reconciler.system import limits
from reconciler.web.webhooks import RateLimiter
from tests.rigs.stacks import job


def signed(secret, body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


def test_a_signed_delivery_wakes_the_fetch_whatever_its_body_says(site):
    site.repository.commit({"auto/hooked/main.tf": job("hooked")})
    body = b'\xff{"ref": "refs/heads/other"'
    for headers in ({}, signed("wrong", body), signed(site.hook_secret, b"other")):
        assert site.http.post("/webhooks/infra", content=body, headers=headers).status_code == 401
    assert site.daemon.status("hooked") is None

    headers = signed(site.hook_secret, body)
    assert site.http.post("/webhooks/infra", content=body, headers=headers).status_code == 202
    site.daemon.reaches("hooked", "synced")


@pytest.mark.parametrize("source", ["mute", "unknown"])
def test_a_source_without_a_secret_takes_none(site, source):
    assert site.http.post(f"/webhooks/{source}", headers=signed("", b"")).status_code == 404


def test_too_large_a_delivery_is_refused_before_it_is_sent(site):
    connection = HTTPConnection(site.url.removeprefix("http://"))
    declared = {"Content-Length": str(limits.MAX_WEBHOOK_BYTES + 1)}
    connection.request("POST", "/webhooks/infra", headers=declared)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_body_of_unknown_length_is_bounded_too(site):
    chunks = iter([b" " * limits.MAX_REQUEST_BYTES, b"{}"])
    answer = site.daemon.request("POST", "/api/v1/stacks/calm/resume", content=chunks)
    assert answer.status_code == 413


def test_a_flood_is_slowed_and_does_not_shut_the_forge_out(site):
    def refusal_within(tries, **options):
        answers = (site.http.post("/webhooks/busy", **options) for _ in range(tries))
        return next(answer for answer in answers if answer.status_code == 429)

    good = signed(site.hook_secret, b"")
    large = refusal_within(3 * limits.LARGE_WEBHOOKS_PER_MINUTE, content=b" " * (limits.MIB + 1))
    assert "large" in large.text
    assert int(refusal_within(3 * limits.WEBHOOKS_PER_MINUTE).headers["retry-after"]) >= 1
    assert site.http.post("/webhooks/busy", headers=good).status_code == 202
    assert " verified" in refusal_within(3 * limits.WEBHOOKS_PER_MINUTE, headers=good).text


def test_an_allowance_refills_up_to_a_minutes_worth():
    moments = iter([0, 0, 0, 30, 30, 9000, 9000, 9000])
    allowances, results = RateLimiter(lambda: next(moments)), []
    for _ in range(8):
        try:
            results.append(allowances.spend("infra", "verified", 2))
        except HTTPException as refusal:
            results.append(refusal.headers["Retry-After"])
    assert results == [None, None, "30", None, "30", None, None, "30"]
