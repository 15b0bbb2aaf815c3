"""Fills in the templates. Every value is escaped, and control characters are spelt out.

Links are relative, so that a proxy can serve the pages under any path.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse

from reconciler import __version__
from reconciler.daemon.history import shown_outcome
from reconciler.reports.lines import FORCES_REPLACEMENT, printable
from reconciler.system.limits import MAX_REASON_LENGTH
from reconciler.web import wording
from reconciler.web.access import visitor
from reconciler.web.pages.labels import key_of
from reconciler.web.pages.listing import link
from reconciler.web.pages.offers import RECEIPTS
from reconciler.web.pages.terminal import terminal_html
from reconciler.web.requests import PRIVATE, control_of

if TYPE_CHECKING:
    from jinja2 import Environment

ASSETS = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}


def page_router() -> APIRouter:
    """A router for pages that only someone who has signed in may see."""
    return APIRouter(include_in_schema=False, dependencies=[Depends(visitor)])


def page(
    request: Request,
    template: str,
    values: Mapping[str, object],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    caller = getattr(request.state, "caller", None)
    shared = {
        "root": root_of(request),
        "caller": caller,
        "may_operate": caller and _may_operate(request),
        "operable": control_of(request).rights.operable if caller else (),
        "receipt": RECEIPTS.get(request.query_params.get("done", "")),
        "link": partial(link, request.query_params),
    }
    html = _templates().get_template(template).render({**shared, **values})
    return HTMLResponse(html.encode(errors="replace"), status, {**PRIVATE, **(headers or {})})


def _may_operate(request: Request) -> bool:
    """Whether the visitor is an operator of the page's stack, or elsewhere of any stack."""
    operable, stack = control_of(request).rights.operable, request.path_params.get("name")
    return stack in operable if stack else bool(operable)


def root_of(request: Request) -> str:
    path: bytes = request.scope["raw_path"]
    return "../" * (path.count(b"/") - 1) or "./"


@cache
def asset(name: str) -> bytes:
    return (files("reconciler.web") / "static" / name).read_bytes()


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("reconciler.web"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    words = (
        wording.ago,
        wording.ahead,
        wording.causes,
        wording.duration,
        wording.exact,
        wording.fate,
        wording.gist,
        wording.named_objects,
        wording.person,
        shown_outcome,
        key_of,
        wording.counted,
        wording.pending,
        wording.run_gist,
    )
    templates.filters |= {f.__name__: f for f in (*words, wording.short, terminal_html)}
    templates.filters["number"] = "{:,}".format
    templates.globals |= {
        "version": __version__,
        "assets": sha256(b"".join(map(asset, ASSETS))).hexdigest()[:10],
        "MAX_REASON_LENGTH": MAX_REASON_LENGTH,
        "FORCES_REPLACEMENT": FORCES_REPLACEMENT,
    }
    templates.globals["parts"] = templates.get_template("parts.html").module
    return templates


def _visible(value: object) -> object:
    if type(value) is str and not value.isprintable():
        return "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return value
