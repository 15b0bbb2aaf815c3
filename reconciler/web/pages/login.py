"""The routes that need no token: signing in and out, static files, and the error page."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from reconciler.web.access import (
    CHALLENGE,
    begin_session,
    end_session,
    from_our_pages,
    token_caller,
)
from reconciler.web.pages.rendering import ASSETS, asset, page, root_of
from reconciler.web.requests import Form, gateway_of

router = APIRouter(include_in_schema=False)


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    # Pages name an asset with a digest of its content.
    lasting = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset(name), headers=lasting, media_type=ASSETS[name])


@router.get("/login")
def sign_in_form(request: Request) -> Response:
    return sign_in_page(request, "")


@router.post("/login", dependencies=[Depends(from_our_pages)])
async def sign_in(request: Request, form: Form) -> Response:
    token, onward = form.get("token", "").strip(), form.get("onward", "")
    caller = await token_caller(request, token)
    if caller is None:
        return sign_in_page(request, onward, 401, "The daemon does not know this token.")
    if not caller.is_token:  # Its session could make the token's successor.
        return sign_in_page(
            request,
            onward,
            401,
            "A personal token is for the command line. Use single sign-on here.",
        )
    # Whatever follows "./" is a path on this host.
    response = RedirectResponse(f"./{onward}", 303)
    is_https = request.headers.get("origin", "").startswith("https:")
    await run_in_threadpool(
        begin_session, request, response, caller, is_https=is_https, token=token
    )
    return response


@router.post("/logout", dependencies=[Depends(from_our_pages)])
def sign_out(request: Request) -> Response:
    response = RedirectResponse("./login", 303)
    end_session(request, response)
    return response


def refusal(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None
) -> Response:
    """Shows an error, or the sign-in form, which then leads to the page that was asked for."""
    stack = request.path_params.get("name", "") if request.method == "POST" else ""
    path, query = request.scope["raw_path"][1:], request.scope["query_string"]
    # A button leads back to its page. The query keeps the reader with the same plan.
    path = (path.rpartition(b"/")[0] or path) if request.method == "POST" else path
    onward = (path + b"?" + query).rstrip(b"?").decode(errors="replace")
    if status == 401:
        return sign_in_page(request, onward, status)
    is_refused = stack and status < 500
    title = "Nothing was changed" if is_refused else HTTPStatus(status).phrase.capitalize()
    about = {"title": title, "detail": detail, "stack": stack if status != 404 else ""}
    return page(request, "refusal.html", {**about, "onward": onward}, status, headers)


def sign_in_page(request: Request, onward: str, status: int = 200, problem: str = "") -> Response:
    gateway, single_sign_on = gateway_of(request), ""
    if gateway.authenticator.has_single_sign_on:
        # The provider sends the browser back to the public URL, so its cookie has to be set there.
        root = f"{gateway.public_url}/" if gateway.public_url else root_of(request)
        single_sign_on = f"{root}login/start?{urlencode({'onward': onward})}"
    values = {"onward": onward, "problem": problem, "single_sign_on": single_sign_on}
    return page(request, "login.html", values, status, CHALLENGE if status == 401 else None)
