"""What all routes share: the daemon, a body of bounded size, and the headers of every answer."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from reconciler.daemon.control import Control
from reconciler.daemon.control.gateway import Gateway
from reconciler.system.limits import MAX_REQUEST_BYTES, MAX_REQUEST_SECONDS, MIB

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
PRIVATE = {"Cache-Control": "no-store"}
HANG_UP = {"Connection": "close"}
"""Headers that close the connection, for a response that leaves the request's body unread."""


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def control_of(request: Request) -> Control:
    """Binds the daemon to the caller, whom authentication has put into `request.state`."""
    return Control(gateway_of(request).daemon, request.state.caller)


# FastAPI would give a dependency that is not asynchronous a trip to another thread.
async def _control(request: Request) -> Control:
    return control_of(request)


async def read_body(
    request: Request, limit: int, on_large: Callable[[], None] = lambda: None
) -> bytes:
    """`on_large` is called as the body passes 1 MiB, and may refuse the rest."""
    too_large = HTTPException(413, f"The body is larger than {limit:,} bytes.", HANG_UP)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_REQUEST_SECONDS):
            async for chunk in request.stream():
                if len(body) <= MIB < len(body) + len(chunk):
                    on_large()
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        message = f"The body did not arrive within {MAX_REQUEST_SECONDS} seconds."
        raise HTTPException(408, message, HANG_UP) from None
    return bytes(body)


async def _small_body(request: Request) -> bytes:
    return await read_body(request, MAX_REQUEST_BYTES)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await _small_body(request)).decode(errors="replace")))


Daemon = Annotated[Control, Depends(_control)]
"""For the routes of a router that authenticates its callers."""
Body = Annotated[bytes, Depends(_small_body)]
Form = Annotated[dict[str, str], Depends(_form)]
