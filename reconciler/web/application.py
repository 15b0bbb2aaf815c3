"""Puts the routes together, and turns each kind of error into an HTTP response."""

from __future__ import annotations

import asyncio

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from reconciler.daemon.control.errors import ForbiddenError, NotFoundError, RefusedError
from reconciler.daemon.control.gateway import Gateway
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.history import QueryError
from reconciler.web import api, probes, webhooks
from reconciler.web.pages import (
    account,
    commands,
    history,
    login,
    objects,
    overviews,
    previews,
    runs,
    single_sign_on,
    stacks,
)
from reconciler.web.requests import control_of
from reconciler.web.throttle import GuessThrottle

_STATUS: dict[type[Exception], int] = {
    QueryError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    RefusedError: 409,
    DatabaseError: 503,
}


def application(gateway: Gateway) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.gateway = gateway
    app.state.rate_limiter = webhooks.RateLimiter()
    app.state.guess_throttle = GuessThrottle()
    app.state.provider_calls = asyncio.Semaphore(single_sign_on.MOST_PROVIDER_CALLS)
    for router in api.ROUTERS:
        app.include_router(router)
    pages = login, overviews, stacks, objects, commands, history, previews, runs
    for part in (webhooks, probes, single_sign_on, account, *pages):
        app.include_router(part.router)
    for kind in (HTTPException, RequestValidationError, *_STATUS):
        app.add_exception_handler(kind, _refuse)
    return app


def _refuse(request: Request, problem: Exception) -> Response:
    if isinstance(problem, RequestValidationError):
        faults = [f"{fault['loc'][-1]}: {fault['msg']}." for fault in problem.errors()]
        problem = HTTPException(400, " ".join(faults))
    elif not isinstance(problem, HTTPException):
        status = next(code for kind, code in _STATUS.items() if isinstance(problem, kind))
        problem = HTTPException(status, str(problem))
    caller = getattr(request.state, "caller", None)
    is_bad_command = request.method == "POST" and problem.status_code == 400
    if is_bad_command and caller and caller.is_token and not control_of(request).rights.operable:
        # Mending the body would not help.
        problem = HTTPException(403, f'The token "{caller.name}" is read-only.')
    if request.scope["path"].startswith(("/api/", "/webhooks/")):
        return JSONResponse({"detail": problem.detail}, problem.status_code, problem.headers)
    return login.refusal(request, problem.status_code, problem.detail, problem.headers)
