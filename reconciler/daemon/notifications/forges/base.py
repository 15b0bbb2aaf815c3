"""What the daemon asks of a forge, and the way of calling it that all forges share.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import ClassVar, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from reconciler.daemon.notifications.failures import refusal, unreachable
from reconciler.daemon.notifications.forges.model import PullRequest, Repository, User
from reconciler.daemon.notifications.model import CommitState, CommitStatus, Forge
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.system.http import TlsOptions
from reconciler.system.http_calls import CallError, HttpCaller, RedirectError

T = TypeVar("T")
_DESCRIPTION_LENGTH = 140
"""GitHub's limit, which is the lowest."""
_FIELD_LENGTH = 255
_TIMEOUT_SECONDS = 10.0
_PAGE_SIZE = 100
_MOST_PAGES = 200
_CACHED_ANSWERS = 32
_LONGEST_PAUSE = 3600.0
_ADVICE = {
    401: "the forge does not accept the token of `commit_status`",
    403: "the token of `commit_status` lacks a permission",
    404: "check `forge` and `api_url` in `commit_status`, and that its token sees the repository",
}


class _Comment(msgspec.Struct):
    id: int
    body: str = ""
    user: User | None = None
    author: User | None = None
    """This is GitLab's name for `user`."""


class ForgeClient(ABC):
    """Any thread may call any method. Each raises DeliveryError if the forge does not oblige."""

    STATE_NAMES: ClassVar[Mapping[CommitState, str]]
    """Where the forge's word differs from ours. What was never applied is never a success."""
    COMMENT_BYTES: ClassVar[int]
    _HEADERS: ClassVar[Mapping[str, str]] = {}
    _COMMENTS: ClassVar[str] = "/issues/{number}/comments"
    _EDIT_COMMENT: ClassVar[tuple[str, str]] = "PATCH", "/issues/comments/{comment}"

    def __init__(self, forge: Forge, environment: Mapping[str, str]) -> None:
        self.forge, self._environment = forge, environment
        self._caller: HttpCaller | None = None
        self._lock = threading.RLock()
        """Calls are made one at a time, as GitHub asks."""
        self._limited_until = 0.0
        self._cached: dict[str, httpx.Response] = {}
        self._own_id: int | None = None

    @abstractmethod
    def repository(self) -> Repository: ...

    @abstractmethod
    def open_requests(self, base: str) -> list[PullRequest]:
        """Lists the open requests to merge into that branch."""

    @abstractmethod
    def request(self, number: int) -> PullRequest | None:
        """Returns None if it has been deleted."""

    @abstractmethod
    def may_write(self, user: User, request: PullRequest) -> bool:
        """Whether the author of the request, or one who pushed to it, may write to the base."""

    @abstractmethod
    def pusher(self, request: PullRequest) -> User | None:
        """Who pushed the head commit of a request from a fork, if the forge tells."""

    @abstractmethod
    def reopenings(self, number: int) -> list[datetime]:
        """When the request was opened again after it had been closed."""

    def post_status(self, status: CommitStatus) -> None:
        checked_answer(self._write("POST", *self._status_call(status)))

    def put_comment(self, number: int, marker: str, body: str, known: int | None) -> int:
        """Edits our comment that starts with `marker`, or else adds it. Returns its id."""
        method, path = self._EDIT_COMMENT
        for comment in self._own_comments(number, marker, known):
            answer = self._write(method, path.format(number=number, comment=comment), body=body)
            if answer.status_code != httpx.codes.NOT_FOUND:
                checked_answer(answer)
                return comment
        answer = self._write("POST", self._COMMENTS.format(number=number), body=body)
        return decoded(answer, _Comment).id

    def close(self) -> None:
        if caller := self._caller:
            caller.close()

    def _own_comments(self, number: int, marker: str, known: int | None) -> Iterator[int]:
        """Anyone can write the marker, so a comment has to be by the token's user too."""
        if known is not None:
            yield known
        for comment in self._list(self._url(self._COMMENTS.format(number=number)), _Comment):
            writer = comment.user or comment.author
            if writer and comment.body.startswith(marker):
                self._own_id = self._own_id or self._own_user().id
                if writer.id == self._own_id:
                    yield comment.id

    def _own_user(self) -> User:
        return self._get(f"{self.forge.api_url}/user", User)

    def _status_call(self, status: CommitStatus) -> tuple[str, dict[str, str]]:
        fields = {
            "state": self.STATE_NAMES.get(status.state, status.state.value),
            "context": _fitted(f"reconciler/{status.stack}", _FIELD_LENGTH),
            "description": _fitted(status.description, _DESCRIPTION_LENGTH),
        }
        if 0 < len(status.link) <= _FIELD_LENGTH:
            fields["target_url"] = status.link
        return f"/statuses/{quote(status.commit, safe='')}", fields

    def _url(self, path: str = "", repository: str = "") -> str:
        return f"{self.forge.api_url}/repos/{quote(repository or self.forge.repository)}{path}"

    def _authorization(self) -> str:
        return f"Bearer {self.forge.token}"

    def _get(self, url: str, shape: type[T]) -> T:
        return decoded(self._read(url), shape)

    def _find(self, url: str, shape: type[T]) -> T | None:
        """Returns None if there is no such thing, or the token may not see it."""
        answer = self._read(url)
        is_hidden = answer.status_code in (403, 404) and refusal(answer).wait is None
        return None if is_hidden else decoded(answer, shape)

    def _list(self, url: str, shape: type[T]) -> Iterator[T]:
        """Takes only the query from the link to the next page, whose host may be another."""
        page = httpx.URL(url).copy_merge_params({"per_page": _PAGE_SIZE, "limit": _PAGE_SIZE})
        for _ in range(_MOST_PAGES):
            answer = self._read(str(page))
            items = decoded(answer, list[shape])  # type: ignore[valid-type]
            link = answer.links.get("next")
            if link is None and len(items) >= _PAGE_SIZE:
                # A full page stays the same when another comes to follow it. Only its link differs.
                with self._lock:
                    self._cached.pop(str(page), None)
            yield from items
            if link is None:
                return
            page = page.copy_with(query=httpx.URL(link["url"]).query)
        raise DeliveryError(f"a list has more than {_MOST_PAGES} pages")

    def _read(self, url: str) -> httpx.Response:
        """An answer that has not changed does not count against GitHub's rate limit."""
        with self._lock:
            cached = self._cached.pop(url, None)
            condition = {"If-None-Match": cached.headers["ETag"]} if cached else {}
            try:
                answer = self._call("GET", url, headers=condition)
            except RedirectError as failure:
                raise unreachable(failure, url) from None
            if cached and answer.status_code == httpx.codes.NOT_MODIFIED:
                answer = cached
            if answer.is_success and "ETag" in answer.headers:
                self._cached[url] = answer
                if len(self._cached) > _CACHED_ANSWERS:
                    del self._cached[next(iter(self._cached))]
            return answer

    def _write(
        self, method: str, path: str, fields: Mapping[str, str] | None = None, **more: str
    ) -> httpx.Response:
        """Where a write cannot follow a renamed repository, a GET can, and tells its new name."""
        content = msgspec.json.encode({**(fields or {}), **more})
        with suppress(RedirectError):
            answer = self._call(method, self._url(path), content)
            if answer.status_code != httpx.codes.METHOD_NOT_ALLOWED:
                return answer
        try:
            return self._call(method, self._url(path, self.repository().name), content)
        except RedirectError as failure:
            raise unreachable(failure, self.forge.api_url) from None

    def _call(
        self, method: str, url: str, content: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        """Raises RedirectError too. No call is made until a rate limit has passed."""
        with self._lock:
            if (wait := self._limited_until - time.monotonic()) > 0:
                raise DeliveryError("the forge's rate limit is used up", wait)
            headers = {"Content-Type": "application/json", **self._HEADERS, **(headers or {})}
            headers["Authorization"] = headers.get("Authorization") or self._authorization()
            try:
                if self._caller is None:
                    tls = TlsOptions(extra_authorities_file=self.forge.ca_file)
                    self._caller = HttpCaller(self._environment, _TIMEOUT_SECONDS, (), tls)
                answer = self._caller.call(method, url, headers, content)
            except RedirectError:
                raise
            except CallError as failure:
                self.close()
                self._caller = None  # The next try reads `ca_file` again.
                raise unreachable(failure, url) from None
            if answer.status_code in (403, 429):
                wait = min(refusal(answer).wait or 0.0, _LONGEST_PAUSE)
                self._limited_until = time.monotonic() + wait
            return answer


def decoded(answer: httpx.Response, shape: type[T]) -> T:
    try:
        content = checked_answer(answer).content
        # Gitea sends null for some lists that are empty.
        return msgspec.json.decode(b"[]" if content.strip() == b"null" else content, type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise DeliveryError("the answer is not that of a forge's API; check `api_url`") from None


def checked_answer(answer: httpx.Response) -> httpx.Response:
    if not answer.is_success:
        raise refusal(answer, _ADVICE.get(answer.status_code, ""))
    return answer


def _fitted(text: str, length: int) -> str:
    """One line, without the four-byte characters that some forges' databases refuse."""
    line = re.sub(r"[^\x20-\ud7ff\ue000-\uffff]", "?", " ".join(text.split()))
    return line if len(line) <= length else line[: length - 1] + "…"
