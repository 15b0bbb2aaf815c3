"""Turns a failed HTTP call into a `DeliveryError`, which says whether and when to try again.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

import time
from urllib.parse import urlsplit

import httpx

from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.system.http import retry_after
from reconciler.system.http_calls import CallError, RedirectError

_RATE_LIMIT_SECONDS = 60.0


def refusal(answer: httpx.Response, advice: str = "") -> DeliveryError:
    """The answer's body is left out, since it may repeat a token."""
    status, wait = f"HTTP {answer.status_code}", _wait_after(answer)
    return DeliveryError(f"{status}; {advice}" if advice and wait is None else status, wait)


def unreachable(failure: CallError, url: str) -> DeliveryError:
    """A webhook's host and path may both be secret, so neither is shown."""
    if isinstance(failure, RedirectError):
        return DeliveryError("the server redirects the request, and it cannot follow")
    host = urlsplit(url).hostname
    return DeliveryError(str(failure).replace(host, "the server") if host else "no host", wait=0.0)


def _wait_after(answer: httpx.Response) -> float | None:
    headers, code = answer.headers, answer.status_code
    if code in (403, 429) and "retry-after" not in headers:
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return float(reset) - time.time()
        return _RATE_LIMIT_SECONDS if code == 429 or "rate limit" in answer.text else None
    # GitHub answers 403 at a rate limit, and GitLab 409 while it sets another of the statuses.
    may_pass = answer.is_server_error or code in (403, 408, 409, 429)
    return retry_after(headers) if may_pass else None
