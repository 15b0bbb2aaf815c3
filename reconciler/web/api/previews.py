"""Previews of pull requests and of commits."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from reconciler.daemon.previews.model import PreviewDetail, PreviewSummary
from reconciler.web.api.routing import ApiRouter, Command, Reason
from reconciler.web.requests import Daemon

router = ApiRouter()


class Allowance(Command, frozen=True):
    """May name the commit that was read, by 7 or more of its first characters."""

    commit: str = ""


class PushedCommit(Command, frozen=True):
    """Names a commit that has been pushed to a branch, in full."""

    commit: Annotated[str, Meta(pattern="^[0-9a-f]{40}([0-9a-f]{24})?$(?!\n)")]


class PreviewAnswer(Command, frozen=True):
    """Names the pull request, and the digest of the stack's changes in its preview."""

    pull_request: Annotated[int, Meta(ge=1, lt=2**31)]
    digest: str
    comment: Reason = ""


@router.view("/previews")
def list_previews(daemon: Daemon) -> list[PreviewSummary]:
    """The previews, with the open ones first."""
    return daemon.previews()


@router.view("/previews/{source}/{preview_id}")
def get_preview(daemon: Daemon, source: str, preview_id: str) -> PreviewDetail:
    """Gives one preview, with the plan of each stack. A pull request's id is its number."""
    return daemon.preview(source, preview_id)


@router.command("/previews/{source}/{preview_id}")
def allow_preview(daemon: Daemon, source: str, preview_id: str, sent: Allowance) -> PreviewDetail:
    """Has its newest commit planned, whoever wrote it and whatever code it brings."""
    return daemon.allow_preview(source, preview_id, sent.commit, sent.reason)


@router.command("/stacks/{name}/preview")
def preview_commit(daemon: Daemon, name: str, sent: PushedCommit) -> PreviewDetail:
    """Starts a preview of a commit for this stack. Ask for it until it is not `planning`."""
    return daemon.preview_commit(name, sent.commit, sent.reason)


@router.command("/stacks/{name}/approve-preview")
def approve_preview(daemon: Daemon, name: str, sent: PreviewAnswer) -> PreviewDetail:
    """The approval carries over to the merge, if that makes the same changes."""
    comment = "\n".join(filter(None, [sent.comment, sent.reason]))
    return daemon.approve_preview(name, sent.pull_request, sent.digest, comment)
