"""GitHub and GitHub Enterprise, with a token or as an App."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar
from urllib.parse import quote

import httpx
from msgspec import Struct

from reconciler.daemon.notifications.forges.base import decoded
from reconciler.daemon.notifications.forges.model import Moment, PullRequest, User
from reconciler.daemon.notifications.forges.pulls import PullsClient
from reconciler.daemon.notifications.model import CommitState, Forge

_TOKEN_SECONDS = 3000.0
"""An installation's token lasts an hour."""


class _Activity(Struct):
    after: str
    actor: User | None = None


class _Event(Struct):
    event: str
    created_at: Moment


class _Installation(Struct):
    id: int
    app_slug: str


class _Token(Struct):
    token: str


class GitHub(PullsClient):
    STATE_NAMES: ClassVar = {CommitState.RUNNING: "pending", CommitState.CANCELED: "error"}
    COMMENT_BYTES = 65_536
    _HEADERS: ClassVar = {
        "X-GitHub-Api-Version": "2022-11-28",
        "Accept": "application/vnd.github+json",
    }

    def pusher(self, request: PullRequest) -> User | None:
        path = f"/activity?ref={quote(f'refs/heads/{request.branch}', safe='')}&per_page=1"
        pushes = self._find(self._url(path, request.fork), list[_Activity]) if request.fork else []
        return pushes[0].actor if pushes and pushes[0].after == request.head else None

    def reopenings(self, number: int) -> list[datetime]:
        events = self._list(self._url(f"/issues/{number}/events"), _Event)
        return [one.created_at for one in events if one.event == "reopened"]


class GitHubApp(GitHub):
    """Here `Forge.token` is the App's private key, which it trades for short-lived tokens."""

    def __init__(self, forge: Forge, environment: Mapping[str, str]) -> None:
        super().__init__(forge, environment)
        self._token = self._slug = ""
        self._renew_at = 0.0

    def _authorization(self) -> str:
        if time.time() >= self._renew_at:
            as_app = {"Authorization": f"Bearer {signed_claims(self.forge)}"}
            answer = self._call("GET", self._url("/installation"), headers=as_app)
            installation = decoded(answer, _Installation)
            url = f"{self.forge.api_url}/app/installations/{installation.id}/access_tokens"
            self._token = decoded(self._call("POST", url, headers=as_app), _Token).token
            self._slug, self._renew_at = installation.app_slug, time.time() + _TOKEN_SECONDS
        return f"Bearer {self._token}"

    def _call(
        self, method: str, url: str, content: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        answer = super()._call(method, url, content, headers)
        if answer.status_code == httpx.codes.UNAUTHORIZED and self._renew_at:
            self._renew_at = 0.0  # The token was revoked.
            return super()._call(method, url, content, headers)
        return answer

    def _own_user(self) -> User:
        """An installation cannot ask for `/user`. It comments as the App's bot."""
        return self._get(f"{self.forge.api_url}/users/{quote(f'{self._slug}[bot]')}", User)


def signed_claims(forge: Forge) -> str:
    """Raises ValueError if the key is unfit. The times allow for a clock that is a minute off."""
    import jwt

    now = int(time.time())
    claims = {"iat": now - 60, "exp": now + 540, "iss": forge.app_id}
    try:
        return jwt.encode(claims, forge.token, algorithm="RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise ValueError("the App's `private_key` is not an RSA private key in PEM") from None
