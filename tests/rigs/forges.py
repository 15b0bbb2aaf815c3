"""GitHub's and GitLab's APIs for one repository on this machine, as their references have them.

The link to a list's next page names another host, as it does on a server behind a proxy.
"""

import hashlib
import json
import re
from copy import copy
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from types import SimpleNamespace
from urllib.parse import urlencode

import jwt

USERS = {"ana": 1, "mallory": 2, "bot": 3, "planner[bot]": 4, "ben": 5}
WRITERS = ("ana", "ben", "bot")
TOKEN = "the-token-of-the-forge"


class Imitation:
    """A test plays the people, and a `Front` passes the daemon's calls to this."""

    def __init__(self, repository):
        self.repository, self.requests, self.is_private = repository, {}, True
        self.statuses, self.tokens = {}, {TOKEN: "bot"}
        self.refuses_statuses = False
        self._ids = count(100)

    @cached_property
    def _worktree(self):
        """The daemon follows the repository's HEAD, so that must stay on `main`."""
        other = copy(self.repository)
        other.path = other.path.with_name(f"{other.path.name}-branches")
        self.repository.git("worktree", "add", "--quiet", "--detach", other.path)
        return other

    def open(self, files, author="ana", pusher=None, message="Change", base="main", ready=True):
        """With `pusher`, it comes from a fork."""
        number = len(self.requests) + 1
        self.repository.git("branch", f"topic-{number}", "main")
        self.requests[number] = SimpleNamespace(
            number=number, branch=f"topic-{number}", author=author, pusher=pusher, base=base,
            head="", state="open", merge="", style="", comments=[], reopened=[],
        )  # fmt: skip
        self.push(number, files, message, ready)
        return number

    def push(self, number, files, message="Change", ready=True):
        request = self.requests[number]
        self._worktree.git("switch", "--quiet", request.branch)
        request.head = self._worktree.commit(files, message)
        if ready:
            self.update_ref(number)
        return request.head

    def commit_as(self, committer):
        self._worktree.environment["GIT_COMMITTER_EMAIL"] = committer

    def update_ref(self, number):
        self.repository.git("update-ref", self.REF.format(number), self.requests[number].head)

    def merge(self, number, style="merge", tell=True):
        """Without `tell`, the API goes on saying that it is open."""
        request, git = self.requests[number], self._worktree.git
        git("switch", "--quiet", "--detach", "main")
        if style == "merge":
            git("merge", "--quiet", "--no-ff", "--no-edit", request.head)
        elif style == "squash":
            git("merge", "--quiet", "--squash", request.head)
            git("commit", "--quiet", "--message", "Squashed")
        else:
            git("cherry-pick", f"main..{request.head}")
        request.merge, request.style = git("rev-parse", "HEAD"), style
        request.state = "merged" if tell else "open"
        self.repository.git("merge", "--quiet", "--ff-only", request.merge)
        return request.merge

    def close_and_reopen(self, number):
        """It is so quick that no list of the open requests lacks it."""
        self.requests[number].reopened.append(datetime.now(UTC).isoformat())

    def say(self, number, user, body):
        comment = {"id": next(self._ids), "user": user, "body": body}
        self.requests[number].comments.append(comment)
        return comment

    def comment(self, number):
        """The text of the one comment by the daemon, or nothing."""
        own = [c for c in self.requests[number].comments if c["user"] in self.tokens.values()]
        assert len(own) <= 1
        return own[0]["body"] if own else ""

    def states(self, number):
        found = self.statuses.get(self.requests[number].head, {})
        return {context: status["state"] for context, status in found.items()}

    def __call__(self, call):
        call.user = self.tokens.get((call.headers["Authorization"] or "").removeprefix("Bearer "))
        for pattern, handle in self.routes().items():
            if found := re.fullmatch(pattern, f"{call.method} {call.path}"):
                if call.user is None and "install" not in pattern:
                    return 401, {"message": "Bad credentials"}
                status, body, *headers = handle(call, *found.groups())
                return self._cacheable(call, status, json.dumps(body).encode(), *headers)
        return 404, {"message": "Not Found"}

    def _cacheable(self, call, status, body, headers=()):
        tag = {"ETag": f'W/"{hashlib.sha256(body).hexdigest()}"'}
        if call.method == "GET" and call.headers["If-None-Match"] == tag["ETag"]:
            return 304, b"", tag
        return status, body, {**tag, **dict(headers)}

    def _paged(self, call, items):
        page, size = int(call.query.get("page", 1)), min(int(call.query.get("per_page", 20)), 100)
        link = f"https://inner.cloud.test{call.path}?{urlencode(call.query | {'page': page + 1})}"
        more = {"Link": f'<{link}>; rel="next"'} if len(items) > page * size else {}
        return 200, items[(page - 1) * size : page * size], more

    def _one(self, _, number):
        found = self.requests.get(int(number))
        return (200, self._request(found)) if found else (404, {})

    def _comments(self, call, number):
        return self._paged(call, [*map(self._comment, self.requests[int(number)].comments)])

    def _state_events(self, call, number):
        times, kinds = self.requests[int(number)].reopened, ("closed", "reopened")
        return self._paged(call, [{self.EVENT: k, "created_at": t} for t in times for k in kinds])

    def _write_comment(self, call, number=None, comment_id=None):
        """An admin's token may edit anyone's comment."""
        body = json.loads(call.body)["body"]
        if len(body) > self.LONGEST_COMMENT:
            return 422, {"message": "Body is too long"}
        if comment_id is None:
            return 201, self._comment(self.say(int(number), call.user, body))
        for comment in [c for request in self.requests.values() for c in request.comments]:
            if comment["id"] == int(comment_id):
                comment["body"] = body
                return 200, self._comment(comment)
        return 404, {}

    def _set_status(self, call, commit):
        if self.refuses_statuses:
            return 403, {"message": "Forbidden"}
        status = json.loads(call.body)
        assert status["state"] in self.STATES and len(status["description"]) <= 140
        self.statuses.setdefault(commit, {})[status["context"]] = status
        return 201, status


class GitHub(Imitation):
    kind, REF, LONGEST_COMMENT = "github", "refs/pull/{}/head", 65_536
    STATES = ("error", "failure", "pending", "success")
    EVENT, app_key = "event", None

    def routes(self):
        own = "/repos/acme/infra"
        return {
            f"GET {own}": lambda _: (200, self._repository()),
            f"GET {own}/pulls": self._open,
            rf"GET {own}/pulls/(\d+)": self._one,
            f"GET {own}/collaborators/(.+)/permission": self._permission,
            "GET /repos/fork/infra/activity": self._activity,
            rf"GET {own}/issues/(\d+)/events": self._state_events,
            rf"GET {own}/issues/(\d+)/comments": self._comments,
            rf"POST {own}/issues/(\d+)/comments": self._write_comment,
            rf"PATCH {own}/issues/()comments/(\d+)": self._write_comment,
            f"POST {own}/statuses/(.+)": self._set_status,
            "GET /user": lambda c: (403, {}) if "[" in c.user else (200, _user(c.user)),
            "GET /users/(.+)": lambda _, login: (200, _user(login)),
            f"GET {own}/installation": lambda c: self._as_app(c, 200, id=7, app_slug="planner"),
            "POST /app/installations/7/access_tokens": self._new_token,
        }

    def _repository(self, number=9, name="acme/infra"):
        access = {"private": self.is_private, "visibility": ["public", "private"][self.is_private]}
        return {"id": number, "full_name": name, "default_branch": "main", **access}

    def _open(self, call):
        found = [one for one in self.requests.values() if one.state == call.query["state"]]
        return self._paged(call, [*map(self._request, found)])

    def _request(self, one):
        origin = self._repository(10, "fork/infra") if one.pusher else self._repository()
        return {
            "number": one.number,
            "state": "open" if one.state == "open" else "closed",
            "title": f"Request {one.number}",
            "html_url": f"https://github.cloud.test/acme/infra/pull/{one.number}",
            "user": _user(one.author),
            "base": {"ref": one.base, "sha": "0" * 40, "repo": self._repository()},
            "head": {"ref": one.branch, "sha": one.head, "repo": origin},
            "merged_at": "2027-01-01T00:00:00Z" if one.state == "merged" else None,
            # Until it is merged, this is a trial merge, and must not be taken for the real one.
            "merge_commit_sha": one.merge or one.head,
        }

    def _permission(self, _, login):
        return 200, {"permission": "write" if login in WRITERS else "read"}

    def _activity(self, call):
        found = [r for r in self.requests.values() if f"refs/heads/{r.branch}" == call.query["ref"]]
        return 200, [
            {"after": r.head, "actor": _user(r.pusher)} for r in found if r.pusher in USERS
        ]

    def _comment(self, comment):
        return comment | {"user": _user(comment["user"])}

    def _as_app(self, call, status, **body):
        signed = call.headers["Authorization"].removeprefix("Bearer ")
        claims = jwt.decode(signed, self.app_key, ["RS256"], issuer="Iv23li")
        assert claims["exp"] - claims["iat"] <= 600
        return status, body

    def _new_token(self, call):
        self.tokens = {(token := f"ghs_{next(self._ids)}"): "planner[bot]"}
        return self._as_app(call, 201, token=token)


class GitLab(Imitation):
    kind, REF, LONGEST_COMMENT = "gitlab", "refs/merge-requests/{}/head", 1_000_000
    STATES = ("pending", "running", "success", "failed", "canceled")
    EVENT = "state"

    def routes(self):
        own = "/projects/acme/infra"
        return {
            f"GET {own}": self._project,
            f"GET {own}/merge_requests": self._open,
            rf"GET {own}/merge_requests/(\d+)": self._one,
            rf"GET {own}/members/all/(\d+)": self._member,
            "GET /projects/10/events": self._events,
            rf"GET {own}/merge_requests/(\d+)/resource_state_events": self._state_events,
            rf"GET {own}/merge_requests/(\d+)/notes": self._comments,
            rf"POST {own}/merge_requests/(\d+)/notes": self._write_comment,
            rf"PUT {own}/merge_requests/(\d+)/notes/(\d+)": self._write_comment,
            f"POST {own}/statuses/(.+)": self._set_status,
            "GET /user": lambda call: (200, _user(call.user, "username")),
        }

    def _project(self, _):
        visibility = "private" if self.is_private else "internal"
        return 200, {"id": 9, "default_branch": "main", "visibility": visibility}

    def _open(self, call):
        assert call.query["state"] == "opened"
        wanted = "open", call.query["target_branch"]
        found = [one for one in self.requests.values() if (one.state, one.base) == wanted]
        return self._paged(call, [*map(self._request, found)])

    def _request(self, one):
        made = {one.style: one.merge} if one.state == "merged" else {}
        return {
            "iid": one.number,
            "state": "opened" if one.state == "open" else one.state,
            "title": f"Request {one.number}",
            "web_url": f"https://gitlab.cloud.test/acme/infra/-/merge_requests/{one.number}",
            "author": _user(one.author, "username"),
            "source_branch": one.branch,
            "target_branch": one.base,
            "source_project_id": 10 if one.pusher else 9,
            "target_project_id": 9,
            # A rebase changes the request's own branch, which is then fast-forwarded.
            "sha": made.get("rebase", one.head or None),
            "merge_commit_sha": made.get("merge"),
            "squash_commit_sha": made.get("squash"),
        }

    def _member(self, _, user):
        levels = {USERS[name]: 30 for name in WRITERS} | {USERS["mallory"]: 20}
        return (200, {"access_level": levels[int(user)]}) if int(user) in levels else (404, {})

    def _events(self, _):
        return 200, [
            {
                "author_id": USERS[one.pusher],
                "author_username": one.pusher,
                "push_data": {"ref": one.branch, "commit_to": one.head, "commit_count": 1},
            }
            for one in self.requests.values()
            if one.pusher in USERS
        ]

    def _comment(self, comment):
        return {"id": comment["id"], "body": comment["body"]} | {
            "author": _user(comment["user"], "username")
        }


def _user(name, field="login"):
    return {"id": USERS[name], field: name}
