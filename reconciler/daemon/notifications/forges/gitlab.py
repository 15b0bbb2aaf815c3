"""GitLab, whose merge requests are called pull requests here too."""

from __future__ import annotations

import re
from datetime import datetime
from typing import ClassVar
from urllib.parse import quote

from msgspec import Struct

from reconciler.daemon.notifications.forges.base import ForgeClient, checked_answer
from reconciler.daemon.notifications.forges.model import (
    CommitId,
    Moment,
    PullRequest,
    Repository,
    RequestState,
    User,
)
from reconciler.daemon.notifications.model import CommitState, CommitStatus

_DEVELOPER = 30
_STATES = {"merged": RequestState.MERGED, "closed": RequestState.CLOSED}
"""A request is `locked` for a moment while it is merged, and counts as open until then."""


class _Project(Struct):
    id: int
    default_branch: str | None = None
    visibility: str = ""


class _User(Struct):
    id: int = 0
    username: str = ""


class _MergeRequest(Struct):
    iid: int
    state: str
    source_branch: str
    target_branch: str
    target_project_id: int
    source_project_id: int | None = None
    title: str = ""
    web_url: str = ""
    author: _User | None = None
    sha: CommitId | None = None
    merge_commit_sha: CommitId | None = None
    squash_commit_sha: CommitId | None = None

    def request(self) -> PullRequest:
        state, author = _STATES.get(self.state, RequestState.OPEN), self.author or _User()
        is_fork = self.source_project_id != self.target_project_id
        # A fast-forward makes no merge commit.
        merged = self.merge_commit_sha or self.squash_commit_sha or self.sha or ""
        return PullRequest(
            number=self.iid,
            title=self.title,
            url=self.web_url,
            author=User(author.id, author.username),
            state=state,
            base=self.target_branch,
            branch=self.source_branch,
            head=self.sha or "",
            head_ref=f"refs/merge-requests/{self.iid}/head",
            fork=str(self.source_project_id or "") if is_fork else None,
            merge_commit=merged if state is RequestState.MERGED else "",
        )


class _Member(Struct):
    access_level: int


class _Push(Struct):
    ref: str | None = None
    commit_to: str | None = None


class _Event(Struct):
    author_id: int
    author_username: str = ""
    push_data: _Push | None = None


class _StateEvent(Struct):
    state: str
    created_at: Moment


class GitLab(ForgeClient):
    STATE_NAMES: ClassVar = {CommitState.FAILURE: "failed"}
    COMMENT_BYTES = 1_000_000
    _COMMENTS = "/merge_requests/{number}/notes"
    _EDIT_COMMENT = "PUT", "/merge_requests/{number}/notes/{comment}"

    def repository(self) -> Repository:
        found = self._get(self._url(), _Project)
        return Repository(str(found.id), found.default_branch or "", found.visibility == "private")

    def open_requests(self, base: str) -> list[PullRequest]:
        url = self._url(f"/merge_requests?state=opened&target_branch={quote(base, safe='')}")
        return [one.request() for one in self._list(url, _MergeRequest)]

    def request(self, number: int) -> PullRequest | None:
        found = self._find(self._url(f"/merge_requests/{number}"), _MergeRequest)
        return found.request() if found else None

    def may_write(self, user: User, request: PullRequest) -> bool:
        member = self._find(self._url(f"/members/all/{user.id}"), _Member)
        return member is not None and member.access_level >= _DEVELOPER

    def pusher(self, request: PullRequest) -> User | None:
        path = "/events?action=pushed&per_page=100"
        events = self._find(self._url(path, request.fork), list[_Event]) if request.fork else []
        for event in events or ():
            if event.push_data == _Push(request.branch, request.head):
                return User(event.author_id, event.author_username)
        return None

    def reopenings(self, number: int) -> list[datetime]:
        url = self._url(f"/merge_requests/{number}/resource_state_events")
        return [one.created_at for one in self._list(url, _StateEvent) if one.state == "reopened"]

    def post_status(self, status: CommitStatus) -> None:
        path, fields = self._status_call(status)
        if ref := self._pipeline_ref(status):
            fields["ref"] = ref
        answer = self._write("POST", path, fields)
        if answer.is_error and "Cannot transition status" in answer.text:
            # An unfinished job cannot become pending, or stay running, with a new description.
            # Once it has ended, GitLab starts a new job in its place.
            answer = self._write("POST", path, fields, state="canceled")
            answer = self._write("POST", path, fields) if answer.is_success else answer
        checked_answer(answer)

    def _pipeline_ref(self, status: CommitStatus) -> str:
        """Without a ref, GitLab adds the status to the commit's newest pipeline of any branch."""
        if status.ref in ("", "HEAD"):
            return self.repository().default_branch
        if status.commit.startswith(status.ref) and len(status.ref) >= 7:
            return ""  # The source is pinned to the commit, and follows no branch.
        return re.sub("^refs/(heads|tags)/", "", status.ref)

    def _url(self, path: str = "", repository: str = "") -> str:
        project = quote(repository or self.forge.repository, safe="")
        return f"{self.forge.api_url}/projects/{project}{path}"
