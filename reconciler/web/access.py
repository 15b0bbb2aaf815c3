"""Authenticates the callers of the API and the pages.

The API takes only a bearer token. The pages also take a session's cookie, which is of no use
against the API. A browser sends a cookie whoever asks it to, so a form counts only if the browser
vouches that it came from one of our own pages.
"""

from __future__ import annotations

import asyncio
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from reconciler.daemon.credentials import TOKEN_PREFIX
from reconciler.daemon.rights import Caller
from reconciler.web.requests import gateway_of
from reconciler.web.throttle import LONGEST_WAIT, GuessThrottle

CHALLENGE = {"WWW-Authenticate": "Bearer"}
_UNGUESSABLE_LENGTH = 32
_Bearer = Annotated[
    HTTPAuthorizationCredentials | None,
    Security(HTTPBearer(scheme_name="token", auto_error=False)),
]


async def bearer(request: Request, given: _Bearer) -> Caller:
    if given is None:
        raise HTTPException(401, 'Send a token, as "Authorization: Bearer TOKEN".', CHALLENGE)
    if (caller := await token_caller(request, given.credentials)) is None:
        is_personal = given.credentials.startswith(TOKEN_PREFIX)
        why = " It may have expired or been revoked." if is_personal else ""
        raise HTTPException(401, f"The daemon does not know this token.{why}", CHALLENGE)
    request.state.caller = caller
    return caller


async def token_caller(request: Request, token: str) -> Caller | None:
    """Identifies a token's holder, after any wait that their address has earned by wrong guesses.

    A token that is too long to be guessed never waits, so that a guesser cannot hold up others who
    share its address, as they do behind a proxy.
    """
    authenticator = gateway_of(request).authenticator
    caller = authenticator.by_configured_token(token)
    if caller is None and token.startswith(TOKEN_PREFIX) and authenticator.has_single_sign_on:
        caller = await run_in_threadpool(authenticator.by_personal_token, token)
    if caller and len(token) >= _UNGUESSABLE_LENGTH:
        return caller
    throttle: GuessThrottle = request.app.state.guess_throttle
    address = request.client.host if request.client else ""
    wait = throttle.turn(address, token, is_wrong=caller is None)
    if wait is None:
        message = "Too many wrong tokens have come from your address. Try again shortly."
        raise HTTPException(429, message, {"Retry-After": f"{LONGEST_WAIT:.0f}"})
    await asyncio.sleep(wait)
    return caller


async def visitor(request: Request, given: _Bearer) -> Caller:
    """Identifies the visitor of a page."""
    caller = await bearer(request, given) if given else await _signed_in(request)
    if caller is None:
        raise HTTPException(401, "Sign in first.", CHALLENGE)
    request.state.caller = caller
    if request.method == "POST" and not given:
        await from_our_pages(request)
    return caller


async def from_our_pages(request: Request) -> None:
    """Browsers send Sec-Fetch-Site over https and to loopback, and Origin with every form."""
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        host, public = request.headers.get("host"), urlsplit(gateway_of(request).public_url)
        ours = f"http://{host}", f"https://{host}", f"{public.scheme}://{public.netloc}"
        is_ours = request.headers.get("origin") in ours
    if not is_ours:
        message = (
            "This request did not come from the daemon's own pages, so nothing was done. "
            "If a proxy stands in front of the daemon, set public_url."
        )
        raise HTTPException(403, message)


def begin_session(
    request: Request, response: Response, caller: Caller, *, is_https: bool, token: str = ""
) -> None:
    """It takes the place of any session that the browser has."""
    _close_session(request)
    secret, seconds = gateway_of(request).authenticator.open_session(caller, token)
    set_cookie(response, cookie_name(request), secret, seconds, is_https)


def end_session(request: Request, response: Response) -> None:
    _close_session(request)
    response.delete_cookie(cookie_name(request))


def set_cookie(response: Response, name: str, value: str, seconds: float, is_https: bool) -> None:
    # It is not strict, or links in alerts and the return from the provider would come without it.
    response.set_cookie(
        name, value, max_age=int(seconds), httponly=True, samesite="lax", secure=is_https
    )


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two daemons on one host need different names."""
    return f"reconciler-{gateway_of(request).authenticator.derived_key('cookie name').hex()[:8]}"


async def _signed_in(request: Request) -> Caller | None:
    secret = request.cookies.get(cookie_name(request))
    return (
        await run_in_threadpool(gateway_of(request).authenticator.by_session, secret)
        if secret
        else None
    )


def _close_session(request: Request) -> None:
    if secret := request.cookies.get(cookie_name(request)):
        gateway_of(request).authenticator.close_session(secret)
