"""`/api/v1`: one route for each view and each command of the daemon."""

from __future__ import annotations

from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from msgspec import Struct

from reconciler.daemon.control import MAX_PAGE
from reconciler.daemon.views import (
    RunDetail,
    RunSummary,
    SourceView,
    StackDetail,
    StackSummary,
    Timeline,
)
from reconciler.web.access import Operator, bearer
from reconciler.web.openapi import described, description
from reconciler.web.requests import PRIVATE, Body, Daemon

PREFIX = "/api/v1"
Cursor = Annotated[int, Query(ge=0, lt=2**31, description="The cursor of the last answer.")]
_Body = TypeVar("_Body", bound=Struct)
router = APIRouter(prefix=PREFIX, dependencies=[Depends(bearer)])


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    """Names the plan that was reviewed."""

    plan_id: str


class Resumption(Struct, frozen=True, forbid_unknown_fields=True):
    """With `accept`, whatever stopped the stack is taken as it now is."""

    accept: bool = False


class Renaming(Struct, frozen=True, forbid_unknown_fields=True):
    """Names the stack that takes this one's place."""

    new_name: str


@router.get("/stacks", **described(list[StackSummary]))
def list_stacks(daemon: Daemon) -> Response:
    """Lists the stacks that are in trouble first, and otherwise by name."""
    return _json(daemon.stacks())


@router.get("/stacks/{name}", **described(StackDetail))
def get_stack(daemon: Daemon, name: str) -> Response:
    """Gives one stack, with its pending plan, drift, resources and outputs."""
    return _json(daemon.stack(name))


@router.post("/stacks/{name}/approve", **described(StackSummary, Answer, command=True))
def approve(daemon: Daemon, name: str, by: Operator, body: Body) -> Response:
    """The daemon plans again, and applies only if the plan is still the same."""
    return _json(daemon.approve(name, _read(body, Answer).plan_id, by))


@router.post("/stacks/{name}/reject", **described(StackSummary, Answer, command=True))
def reject(daemon: Daemon, name: str, by: Operator, body: Body) -> Response:
    """The plan is not applied unless someone approves it after all."""
    return _json(daemon.reject(name, _read(body, Answer).plan_id, by))


@router.post("/stacks/{name}/sync", **described(StackSummary, command=True))
def sync(daemon: Daemon, name: str, by: Operator) -> Response:
    """Fetches the source, then runs the stack with its attempts reset."""
    return _json(daemon.sync(name, by))


@router.post("/stacks/{name}/pause", **described(StackSummary, command=True))
def pause(daemon: Daemon, name: str, by: Operator) -> Response:
    """An apply that is under way starts nothing new."""
    return _json(daemon.pause(name, by))


@router.post("/stacks/{name}/resume", **described(StackSummary, Resumption, command=True))
def resume(daemon: Daemon, name: str, by: Operator, body: Body) -> Response:
    """Ends a pause. Accepting an orphaned stack forgets it, and leaves its objects and state."""
    return _json(daemon.resume(name, by, _read(body, Resumption).accept))


@router.post("/stacks/{name}/rename", **described(StackSummary, Renaming, command=True))
def rename(daemon: Daemon, name: str, by: Operator, body: Body) -> Response:
    """Gives the state, records and history of a stack that is going away to its new name."""
    return _json(daemon.rename(name, _read(body, Renaming).new_name, by))


@router.post("/pause", **described(list[StackSummary], command=True))
def pause_all(daemon: Daemon, by: Operator) -> Response:
    """Pauses every stack, and any that appears later. Gives those that were not paused before."""
    return _json(daemon.pause_all(by))


@router.post("/resume", **described(list[StackSummary], command=True))
def resume_all(daemon: Daemon, by: Operator) -> Response:
    """Lifts the pause of all stacks, and no other. Gives those that are no longer paused."""
    return _json(daemon.resume_all(by))


@router.get("/runs", **described(list[RunSummary]))
def list_runs(
    daemon: Daemon,
    stack: Annotated[str | None, Query(description="Only this stack's.")] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    before: Annotated[str | None, Query(description="The last run of the page before.")] = None,
) -> Response:
    """The history, newest first."""
    return _json(daemon.history(stack, limit, before))


@router.get("/runs/{run_id}", **described(RunDetail))
def get_run(daemon: Daemon, run_id: str) -> Response:
    """Gives one run, with its plan, timeline and provisioner output."""
    return _json(daemon.run(run_id))


@router.get("/runs/{run_id}/timeline", **described(Timeline))
def get_timeline(daemon: Daemon, run_id: str, after: Cursor = 0) -> Response:
    """To follow a run, ask again with each answer's cursor until it says `finished`."""
    return _json(daemon.timeline(run_id, after))


@router.get("/sources", **described(list[SourceView]))
def list_sources(daemon: Daemon) -> Response:
    """Lists the sources, each with its newest revision or why it cannot be read."""
    return _json(daemon.sources())


@router.get("/openapi.json", include_in_schema=False)
def openapi() -> Response:
    return _json(description(router))


def _read(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (ValueError, RecursionError) as problem:
        fields = ", ".join(kind.__struct_fields__)
        raise HTTPException(400, f"Send a JSON object with {fields}. {problem}.") from None


def _json(view: object) -> Response:
    return Response(msgspec.json.encode(view), headers=PRIVATE, media_type="application/json")
