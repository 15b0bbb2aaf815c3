"""What the API's routes share: the prefix, the token, and JSON in and out."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Response
from msgspec import Meta, Struct

from reconciler.system.limits import MAX_REASON_LENGTH
from reconciler.web.access import bearer
from reconciler.web.openapi import RouteTypes
from reconciler.web.requests import PRIVATE, Body

Reason = Annotated[str, Meta(max_length=MAX_REASON_LENGTH)]
_Function = Callable[..., object]


class Command(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every command takes a reason, for the audit trail."""

    reason: Reason = ""


class ApiRouter(APIRouter):
    """A route's function returns a view, which is sent as JSON.

    Its parameter `sent`, if it has one, gets the request's body as that parameter's type. The API's
    description takes both types from the function's annotations.
    """

    def __init__(self) -> None:
        super().__init__(prefix="/api/v1", dependencies=[Depends(bearer)])

    def view(self, path: str) -> Callable[[_Function], None]:
        return partial(self._add, "GET", path, None)

    def command(self, path: str, body: type[Struct] | None = None) -> Callable[[_Function], None]:
        """`body` is for the description of a route that reads its body by itself."""
        return partial(self._add, "POST", path, body)

    def _add(self, method: str, path: str, body: type[Struct] | None, function: _Function) -> None:
        signature = inspect.signature(function, eval_str=True)
        sent = signature.parameters.get("sent")

        def endpoint(**arguments: Any) -> Response:
            if sent:
                arguments["sent"] = _read(arguments["sent"], sent.annotation)
            return answer(function(**arguments))

        # FastAPI finds the route's parameters in the signature. It hands `sent` over as bytes.
        given = [
            p.replace(annotation=Body) if p is sent else p for p in signature.parameters.values()
        ]
        vars(endpoint)["__signature__"] = inspect.Signature(given)
        endpoint.__name__, endpoint.__doc__ = function.__name__, function.__doc__
        types = RouteTypes(signature.return_annotation, sent.annotation if sent else body)
        self.add_api_route(path, endpoint, methods=[method], openapi_extra=types)


def _read(body: bytes, kind: type[Struct]) -> Struct:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (ValueError, RecursionError) as problem:
        fields = ", ".join(kind.__struct_encode_fields__)
        raise HTTPException(400, f"Send a JSON object with {fields}. {problem}.") from None


def answer(view: object) -> Response:
    return Response(msgspec.json.encode(view), headers=PRIVATE, media_type="application/json")
