"""Commit statuses on GitHub, GitLab and Gitea."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

import httpx
import msgspec

from reconciler.daemon.notifications.failures import refusal, unreachable
from reconciler.daemon.notifications.model import CommitState, CommitStatus, Forge, ForgeKind
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.sources.git.remote import parse_remote
from reconciler.system.http import TlsOptions
from reconciler.system.http_calls import CallError, HttpCaller, RedirectError

_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}
_DESCRIPTION_LENGTH = 140
"""GitHub's limit, which is the lowest."""
_FIELD_LENGTH = 255
_TIMEOUT_SECONDS = 10.0
_STATE_NAMES = {
    ForgeKind.GITHUB: {CommitState.RUNNING: "pending", CommitState.CANCELED: "error"},
    ForgeKind.GITLAB: {CommitState.FAILURE: "failed"},
    ForgeKind.GITEA: {CommitState.RUNNING: "pending", CommitState.CANCELED: "warning"},
}
"""Where a forge's word differs from ours. A commit that was never applied is never a success."""


def forge_for(
    kind: ForgeKind, git_url: str, token: str, api_url: str = "", repository: str = ""
) -> Forge:
    """Works out from the source's URL what is not given."""
    remote = parse_remote(git_url)
    if remote.scheme == "file" and not (api_url and repository):
        raise ValueError("commit statuses for a local repository need `api_url` and `repository`")
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise ValueError("the token for commit statuses is empty, or is not one word")
    on_web = remote.scheme in ("http", "https")
    site = f"{remote.scheme}://{remote.host}" if on_web else f"https://{remote.host.split(':')[0]}"
    path = remote.path.strip("/").removesuffix(".git")
    if kind is not ForgeKind.GITLAB:
        *above, owner, name = ["", "", *path.split("/")]
        path = f"{owner}/{name}"
        site = "/".join([site, *filter(None, above if on_web else ())])
    public = kind is ForgeKind.GITHUB and site in ("https://github.com", "https://ssh.github.com")
    api_url = api_url or ("https://api.github.com" if public else site + _API_PATHS[kind])
    if not re.match("https?://", api_url):
        raise ValueError("`api_url` has to start with https:// or http://")
    return Forge(
        kind=kind, repository=repository or path, token=token.strip(), api_url=api_url.rstrip("/")
    )


class _Repository(msgspec.Struct):
    id: int
    full_name: str = ""
    default_branch: str | None = None


class ForgeClient:
    """Only the thread of the forge's outbox uses it."""

    def __init__(self, forge: Forge, environment: Mapping[str, str]) -> None:
        self._forge, self._is_gitlab = forge, forge.kind is ForgeKind.GITLAB
        tls = TlsOptions(extra_authorities_file=forge.ca_file)
        self._caller = HttpCaller(environment, _TIMEOUT_SECONDS, pauses=(), tls=tls)

    def close(self) -> None:
        self._caller.close()

    def post_status(self, status: CommitStatus) -> None:
        """Raises DeliveryError."""
        try:
            answer = self._set(status)
        except CallError as failure:
            raise unreachable(failure, self._forge.api_url) from None
        if not answer.is_success:
            raise refusal(answer)

    def _set(self, status: CommitStatus) -> httpx.Response:
        body = {
            "state": _STATE_NAMES[self._forge.kind].get(status.state, status.state.value),
            "context": _fitted(f"reconciler/{status.stack}", _FIELD_LENGTH),
            "description": _fitted(status.description, _DESCRIPTION_LENGTH),
        }
        if 0 < len(status.link) <= _FIELD_LENGTH:
            body["target_url"] = status.link
        if self._is_gitlab and (ref := self._pipeline_ref(status)):
            body["ref"] = ref
        answer = self._post(status.commit, body)
        if self._is_gitlab and "Cannot transition status" in answer.text and answer.is_error:
            # An unfinished job cannot become pending, or stay running, with a new description.
            # Once it has ended, GitLab starts a new job in its place.
            answer = self._post(status.commit, body | {"state": "canceled"})
            return self._post(status.commit, body) if answer.is_success else answer
        return answer

    def _pipeline_ref(self, status: CommitStatus) -> str:
        """Without a ref, GitLab adds the status to the commit's newest pipeline of any branch."""
        if status.ref in ("", "HEAD"):
            return self._look_up().default_branch or ""
        if status.commit.startswith(status.ref) and len(status.ref) >= 7:
            return ""  # The source is pinned to the commit, and follows no branch.
        return re.sub("^refs/(heads|tags)/", "", status.ref)

    def _post(self, commit: str, body: Mapping[str, str]) -> httpx.Response:
        """Where a POST cannot follow a renamed repository, a GET can, and tells its new name."""
        path = f"/statuses/{quote(commit, safe='')}"
        with suppress(RedirectError):
            answer = self._call("POST", self._forge.repository, path, body)
            if answer.status_code != httpx.codes.METHOD_NOT_ALLOWED:
                return answer
        found = self._look_up()
        return self._call("POST", str(found.id) if self._is_gitlab else found.full_name, path, body)

    def _look_up(self) -> _Repository:
        answer = self._call("GET", self._forge.repository)
        if not answer.is_success:
            raise refusal(answer)
        try:
            return msgspec.json.decode(answer.content, type=_Repository)
        except (msgspec.DecodeError, UnicodeError):
            raise DeliveryError("the answer describes no repository; check `api_url`") from None

    def _call(
        self, method: str, repository: str, path: str = "", body: Mapping[str, str] | None = None
    ) -> httpx.Response:
        forge = self._forge
        if self._is_gitlab:
            place = f"projects/{quote(repository, safe='')}"
        else:
            place = f"repos/{quote(repository)}"
        scheme = "token" if forge.kind is ForgeKind.GITEA else "Bearer"
        headers = {"Authorization": f"{scheme} {forge.token}", "Content-Type": "application/json"}
        content = msgspec.json.encode(body) if body else b""
        return self._caller.call(method, f"{forge.api_url}/{place}{path}", headers, content)


def _fitted(text: str, length: int) -> str:
    """One line, without the four-byte characters that some forges' databases refuse."""
    line = re.sub(r"[^\x20-\ud7ff\ue000-\uffff]", "?", " ".join(text.split()))
    return line if len(line) <= length else line[: length - 1] + "…"
