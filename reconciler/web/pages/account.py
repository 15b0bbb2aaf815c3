"""The page that shows people who the daemon takes them for, and manages their tokens."""

from __future__ import annotations

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from reconciler.daemon.control.errors import RefusedError
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.requests import Daemon, Form, gateway_of

router = page_router()


@router.get("/account")
def account_page(request: Request, daemon: Daemon) -> Response:
    return _account(request, daemon)


@router.post("/account")
def create_token(request: Request, daemon: Daemon, form: Form) -> Response:
    """The answer is the page itself, since a redirect would need the token to be kept."""
    try:
        secret = daemon.create_token(form.get("name", "").strip(), form.get("lifetime", "").strip())
    except RefusedError as problem:
        return _account(request, daemon, 409, problem=str(problem))
    return _account(request, daemon, secret=secret)


@router.post("/account/revoke")
def revoke_token(daemon: Daemon, form: Form) -> Response:
    daemon.revoke_token(form.get("name", ""))
    return RedirectResponse("../account", 303)


def _account(
    request: Request, daemon: Daemon, status: int = 200, secret: str = "", problem: str = ""
) -> Response:
    values = {
        "has_rights": bool(daemon.rights.visible),
        "tokens": daemon.tokens(),
        "longest": daemon.longest_token_lifetime(),
        "url": gateway_of(request).public_url or str(request.base_url).rstrip("/"),
        "secret": secret,
        "problem": problem,
    }
    return page(request, "account.html", values, status)
