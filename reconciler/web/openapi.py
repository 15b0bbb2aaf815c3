"""The API's description. FastAPI knows the routes and parameters, and msgspec the bodies.

The views are msgspec's Structs, which FastAPI cannot describe. So a route keeps its types in
`RouteTypes`, and their schemas are made only when someone asks for the description.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from msgspec import Struct
from starlette.routing import BaseRoute

from reconciler import __version__

_REFERENCE = "#/components/schemas/{name}"
_REFUSALS = {
    "400": "A parameter or the body is wrong.",
    "401": "The token is missing or unknown.",
    "404": "There is no such stack or run, or none that the caller may see.",
}
_COMMAND_REFUSALS = {
    "403": "The caller is not an operator of the stack.",
    "409": "The command cannot be carried out in the stack's present status. Nothing was changed.",
}


class Problem(Struct, frozen=True):
    """What is wrong and what to do, for people."""

    detail: str


class RouteTypes(dict[str, Any]):
    """A route's `openapi_extra`, which is empty to FastAPI and holds the types for us."""

    def __init__(self, answer: Any, body: type[Struct] | None) -> None:
        self.types = answer, body


def description(routes: Sequence[BaseRoute]) -> dict[str, Any]:
    document = get_openapi(title="reconciler", version=__version__, routes=routes)
    schemas: dict[str, Any] = {}

    def content(kind: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        schemas.update(components)
        return {"content": {"application/json": {"schema": schema}}}

    for route in routes:
        if isinstance(route, APIRoute) and isinstance(route.openapi_extra, RouteTypes):
            answer, body = route.openapi_extra.types
            assert route.methods
            (method,) = route.methods
            is_command = method == "POST"
            operation = document["paths"][route.path_format][method.lower()]
            operation["operationId"] = route.name
            refusals = _REFUSALS | _COMMAND_REFUSALS if is_command else _REFUSALS
            success = "The command is recorded, and its run follows." if is_command else "Success."
            operation["responses"] = {"200": {"description": success, **content(answer)}} | {
                code: {"description": refusals[code], **content(Problem)}
                for code in sorted(refusals)
            }
            if body:
                is_required = any(field.required for field in msgspec.structs.fields(body))
                operation["requestBody"] = {"required": is_required, **content(body)}
    document["components"]["schemas"] = schemas
    return document
