"""The metrics, health and readiness endpoints, which need no token."""

from __future__ import annotations

import gzip

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from reconciler.web.requests import gateway_of

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
router = APIRouter(include_in_schema=False)


@router.get("/metrics")
def metrics(request: Request) -> Response:
    text, headers = gateway_of(request).metrics(), {"Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        text, headers["Content-Encoding"] = gzip.compress(text, compresslevel=1), "gzip"
    return Response(text, headers=headers, media_type=_EXPOSITION)


# These two are asynchronous so that they are answered even while every thread is busy.
@router.api_route("/healthz", methods=["GET", "HEAD"])
async def health(request: Request) -> Response:
    return _verdict(gateway_of(request).healthy(), "The scheduler is stuck.")


@router.api_route("/readyz", methods=["GET", "HEAD"])
async def readiness(request: Request) -> Response:
    return _verdict(gateway_of(request).ready(), "The daemon is starting or stopping.")


def _verdict(is_well: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n") if is_well else PlainTextResponse(f"{otherwise}\n", 503)
