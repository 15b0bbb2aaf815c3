"""Commit statuses on GitHub, GitLab and Gitea."""

from __future__ import annotations

import re
import time
from urllib.parse import quote

import httpx

from reconciler.daemon.notifications.model import CommitState, CommitStatus, Forge, ForgeKind
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.sources.git.remote import parse_remote
from reconciler.system.http import retry_after

_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}
_DESCRIPTION_LENGTH = 140
"""GitHub's limit, which is the lowest."""
_FIELD_LENGTH = 255
_RATE_LIMIT_SECONDS = 60.0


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


def post_status(client: httpx.Client, forge: Forge, status: CommitStatus) -> None:
    body = {
        "state": str(status.state),
        "context": _fitted(f"reconciler/{status.stack}", _FIELD_LENGTH),
        "description": _fitted(status.description, _DESCRIPTION_LENGTH),
    }
    if 0 < len(status.link) <= _FIELD_LENGTH:
        body["target_url"] = status.link
    if forge.kind is ForgeKind.GITLAB:
        place = f"projects/{quote(forge.repository, safe='')}"
        body["state"] = "failed" if status.state is CommitState.FAILURE else body["state"]
    else:
        place = f"repos/{quote(forge.repository)}"
    scheme = "token" if forge.kind is ForgeKind.GITEA else "Bearer"
    url = f"{forge.api_url}/{place}/statuses/{quote(status.commit, safe='')}"
    try:
        answer = client.post(url, json=body, headers={"Authorization": f"{scheme} {forge.token}"})
    except httpx.TransportError as failure:
        raise DeliveryError(type(failure).__name__, wait=0.0) from None
    # GitLab refuses a status whose state is the one that it already has.
    if not answer.is_success and "Cannot transition status" not in answer.text:
        raise DeliveryError(f"HTTP {answer.status_code}", _wait_after(answer))


def _wait_after(answer: httpx.Response) -> float | None:
    headers = answer.headers
    if answer.status_code in (403, 429, 503) and "retry-after" in headers:
        return retry_after(headers)
    if answer.status_code in (403, 429):
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return float(reset) - time.time()
        limited = answer.status_code == 429 or "rate limit" in answer.text
        return _RATE_LIMIT_SECONDS if limited else None
    return 0.0 if answer.is_server_error or answer.status_code == 409 else None


def _fitted(text: str, length: int) -> str:
    """One line, without the four-byte characters that some forges' databases refuse."""
    line = re.sub(r"[^\x20-\ud7ff\ue000-\uffff]", "?", " ".join(text.split()))
    return line if len(line) <= length else line[: length - 1] + "…"
