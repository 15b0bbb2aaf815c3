"""The API's description. FastAPI knows the routes and parameters, and msgspec the bodies.

The views are msgspec's Structs, which FastAPI cannot describe. So a route names its types in
`described`, and their schemas are made only when someone asks for the description.
"""

from __future__ import annotations

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import Struct

from reconciler import __version__

_REFERENCE = "#/components/schemas/{name}"
_REFUSALS = {
    "400": "A parameter or the body is wrong.",
    "401": "The token is missing or unknown.",
    "404": "There is no such stack or run.",
}
_COMMAND_REFUSALS = {
    "403": "The token is read-only.",
    "409": "The command does not fit the stack as it is now. Nothing was changed.",
}


class Problem(Struct, frozen=True):
    """What is wrong and what to do, for people."""

    detail: str


_shapes: list[tuple[Any, type[Struct] | None, bool]] = []


def described(
    answer: Any, body: type[Struct] | None = None, command: bool = False
) -> dict[str, Any]:
    """Arguments for a route's decorator."""
    _shapes.append((answer, body, command))
    return {"openapi_extra": {"x-shape": len(_shapes) - 1}}


def description(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title="reconciler", version=__version__, routes=app.routes)
    schemas: dict[str, Any] = {}

    def content(kind: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        schemas.update(components)
        return {"content": {"application/json": {"schema": schema}}}

    for methods in document["paths"].values():
        for operation in methods.values():
            answer, body, is_command = _shapes[operation.pop("x-shape")]
            refusals = _REFUSALS | _COMMAND_REFUSALS if is_command else _REFUSALS
            success = "The order is recorded, and its run follows." if is_command else "Success."
            operation["responses"] = {"200": {"description": success, **content(answer)}} | {
                code: {"description": refusals[code], **content(Problem)}
                for code in sorted(refusals)
            }
            if body:
                is_required = any(field.required for field in msgspec.structs.fields(body))
                operation["requestBody"] = {"required": is_required, **content(body)}
    document["components"]["schemas"] = schemas
    return document
