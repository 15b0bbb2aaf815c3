"""Walks every route with every role. A route that `ROUTES` does not list fails the test."""

import re
from enum import Enum, auto
from typing import NamedTuple

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from reconciler.daemon.credentials import TOKEN_PREFIX
from reconciler.web.application import application
from tests.rigs.daemon import Daemon
from tests.rigs.front import authority as authority
from tests.rigs.git import Repository
from tests.rigs.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider, person
from tests.rigs.previews import store_preview
from tests.rigs.stacks import job

OURS, THEIRS = {"name": "pay-api", "source": "shop"}, {"name": "vault", "source": "hush"}


class Needs(Enum):
    NOTHING = auto()
    """No token. It may have a check of its own, such as a signature."""
    CALLER = auto()
    """Any caller, who is shown only their own stacks."""
    READER = auto()
    OPERATOR = auto()
    """These two are of the stack, run or source in the path."""
    SOME_OPERATOR = auto()
    OPERATOR_OF_ALL = auto()
    PERSON = auto()
    """Someone from single sign-on, whatever their grants."""


class Route(NamedTuple):
    needs: Needs
    body: dict | None = None
    """In it and in the query, `{name}` is filled in as in the path."""
    query: str = ""


PUBLIC, CALLER, READER = Route(Needs.NOTHING), Route(Needs.CALLER), Route(Needs.READER)
OPERATOR = Route(Needs.OPERATOR)
ROUTES = {
    "GET /metrics": PUBLIC,
    "GET /healthz": PUBLIC,
    "GET /readyz": PUBLIC,
    "POST /webhooks/{source}": PUBLIC,
    "GET /static/{name}": PUBLIC,
    "GET /login": PUBLIC,
    "POST /login": PUBLIC,
    "POST /logout": PUBLIC,
    "GET /login/start": PUBLIC,
    "GET /login/callback": PUBLIC,
    "GET /account": CALLER,
    "POST /account": Route(Needs.PERSON),
    "POST /account/revoke": Route(Needs.PERSON),
    "GET /api/v1/tokens": CALLER,
    "POST /api/v1/tokens/{name}/revoke": Route(Needs.PERSON),
    "POST /api/v1/people/revoke": Route(Needs.OPERATOR_OF_ALL, {"user": "a@example.com"}),
    "GET /": CALLER,
    "GET /runs": CALLER,
    "GET /attention": CALLER,
    "GET /drift": CALLER,
    "GET /pause": Route(Needs.SOME_OPERATOR),
    "POST /pause": Route(Needs.OPERATOR_OF_ALL, query="selection=*"),
    "GET /resume": Route(Needs.OPERATOR_OF_ALL),
    "POST /resume": Route(Needs.OPERATOR_OF_ALL),
    "GET /audit": CALLER,
    "GET /audit/export": CALLER,
    "GET /runs/{run_id}": READER,
    "GET /runs/{run_id}/output": READER,
    "GET /stacks/{name}": READER,
    "GET /stacks/{name}/approve": Route(Needs.OPERATOR, query="plan_id=old"),
    "POST /stacks/{name}/approve": Route(Needs.OPERATOR, query="plan_id=old"),
    "GET /stacks/{name}/object": Route(Needs.READER, query="address=terraform_data.work"),
    "GET /stacks/{name}/{command}": OPERATOR,
    "POST /stacks/{name}/{command}": OPERATOR,
    "GET /api/v1/openapi.json": CALLER,
    "GET /api/v1/stacks": CALLER,
    "GET /api/v1/settings": CALLER,
    "GET /api/v1/sources": CALLER,
    "GET /api/v1/runs": CALLER,
    "GET /api/v1/audit": Route(Needs.CALLER, query="limit=1000"),
    "GET /api/v1/audit/export": Route(Needs.CALLER, query="format=csv"),
    "GET /api/v1/stacks/{name}": READER,
    "GET /api/v1/stacks/{name}/object": Route(Needs.READER, query="address=terraform_data.work"),
    "GET /api/v1/drift": CALLER,
    "GET /api/v1/runs/{run_id}": READER,
    "GET /api/v1/runs/{run_id}/timeline": READER,
    "POST /api/v1/stacks/{name}/approve": Route(Needs.OPERATOR, {"plan_id": "old"}),
    "POST /api/v1/stacks/{name}/reject": Route(Needs.OPERATOR, {"plan_id": "old"}),
    "POST /api/v1/stacks/{name}/rename": Route(Needs.OPERATOR, {"new_name": "{name}"}),
    "POST /api/v1/stacks/{name}/sync": OPERATOR,
    "POST /api/v1/stacks/{name}/pause": OPERATOR,
    "POST /api/v1/stacks/{name}/resume": OPERATOR,
    "POST /api/v1/stacks/{name}/snooze": Route(Needs.OPERATOR, {"addresses": "*", "for": "1h"}),
    "POST /api/v1/stacks/{name}/unsnooze": OPERATOR,
    "POST /api/v1/stacks/{name}/replace": Route(Needs.OPERATOR, {"address": "a.b"}),
    "POST /api/v1/stacks/{name}/rerun": Route(Needs.OPERATOR, {"address": "a.b"}),
    "POST /api/v1/stacks/{name}/pin": Route(Needs.OPERATOR, {"revision": "0000000"}),
    "POST /api/v1/stacks/{name}/unpin": OPERATOR,
    "GET /previews": CALLER,
    "GET /previews/{source}/{preview_id}": READER,
    "POST /previews/{source}/{preview_id}/allow": OPERATOR,
    "POST /previews/{source}/{number}/{name}/approve": OPERATOR,
    "GET /api/v1/previews": CALLER,
    "GET /api/v1/previews/{source}/{preview_id}": READER,
    "POST /api/v1/previews/{source}/{preview_id}": OPERATOR,
    "POST /api/v1/stacks/{name}/preview": Route(Needs.OPERATOR, {"commit": "0" * 40}),
    "POST /api/v1/stacks/{name}/approve-preview": Route(
        Needs.OPERATOR, {"pull_request": 1, "digest": "old"}
    ),
    "GET /api/v1/pauses": CALLER,
    "POST /api/v1/pause": Route(Needs.OPERATOR_OF_ALL),
    "POST /api/v1/resume": Route(Needs.OPERATOR_OF_ALL),
    "POST /api/v1/events": Route(Needs.SOME_OPERATOR, {"id": "i-0123456789"}),
}
NONE, READS, OPERATES = range(3)
ROLES = {
    "outsider": (NONE, NONE),
    "team-reader": (READS, NONE),
    "team-operator": (OPERATES, NONE),
    "reader": (READS, READS),
    "both": (OPERATES, READS),
    "operator": (OPERATES, OPERATES),
    "stranger": (NONE, NONE),
    "member": (OPERATES, NONE),
    "named": (NONE, READS),
}
"""What each caller may do with our stack, and with theirs."""
PEOPLE = {"stranger": ["Payments", "token:both"], "member": ["payments"], "named": []}
"""Those who sign in, with their groups. The other callers are tokens of the settings."""
GRANTS = [
    {"who": ["token:outsider"], "stacks": ["unused-*"]},
    {"who": ["token:team-reader"], "stacks": ["pay-*"]},
    {"who": ["token:team-operator", "token:both"], "stacks": ["pay-*"], "role": "operator"},
    {"who": ["token:both"]},
    {"who": ["group:payments"], "stacks": ["pay-*"], "role": "operator"},
    {"who": ["user:Named@example.com"], "stacks": ["vault"]},
]


class Company:
    """Our stack waits for theirs, which is held."""

    def __init__(self, folder, provider, ca_file):
        self.provider, self.ca_file = provider, ca_file
        self.tokens = {role: f"the-long-token-of-{role}" for role in ROLES if role not in PEOPLE}
        self.sessions = {}
        self.daemon, self.http = Daemon(folder), httpx.Client(trust_env=False, timeout=60)
        self.repositories = {name: Repository(folder / name) for name in ("shop", "hush")}

    def start(self):
        daemon = self.daemon
        daemon.env |= {**self.tokens, "OIDC_SECRET": CLIENT_SECRET}
        tokens = {role: {"secret": {"env": role}, "role": "operator"} for role in self.tokens}
        sign_in = {"issuer": self.provider.issuer, "client_id": CLIENT_ID, "ca_file": self.ca_file}
        tokens["reader"]["role"] = "read-only"
        for repository in self.repositories.values():
            repository.commit({"main.tf": job("work")})
        daemon.configure(
            sources={name: {"git": one.url} for name, one in self.repositories.items()},
            stacks=[{**OURS, "depends_on": ["vault"]}, {**THEIRS, "policy": {"mode": "approve"}}],
            tokens=tokens,
            grants=GRANTS,
            sign_in=sign_in | {"client_secret": {"env": "OIDC_SECRET"}},
        )
        daemon.start(poll="1h", drift="0").reaches("vault", "held")
        daemon.reaches("pay-api", "waiting")
        for stack in (OURS, THEIRS):
            store_preview(daemon, stack["source"], stack["name"])
        self.runs = {run["stack"]: run["id"] for run in daemon.api("runs")}
        for name, groups in PEOPLE.items():
            self.sign_in(name, groups)

    def sign_in(self, name, groups):
        """A person uses the pages with a session, and the API with a personal token."""
        with httpx.Client(base_url=self.daemon.url, trust_env=False, timeout=60) as browser:
            url = browser.get("/login/start").headers["location"]
            browser.get(
                "/login/callback", params=self.provider.authorize(url, person(name, *groups))
            )
            cookie = "; ".join(f"{key}={value}" for key, value in browser.cookies.items())
        self.sessions[name] = {"Cookie": cookie, "Sec-Fetch-Site": "same-origin"}
        made = self.call(name, "POST", "/account", data={"name": "laptop", "lifetime": "1h"})
        self.tokens[name] = re.search(rf"{TOKEN_PREFIX}[\w-]+", made.text)[0]

    def call(self, role, method, path, **options):
        if role in PEOPLE and not path.startswith("/api/"):
            headers = self.sessions[role]
        else:
            headers = {"Authorization": f"Bearer {self.tokens[role]}"} if role else {}
        return self.http.request(method, self.daemon.url + path, headers=headers, **options)

    def walk(self, role, key, stack):
        route, (method, path) = ROUTES[key], key.split()
        values = {**stack, "run_id": self.runs[stack["name"]], "command": "resume", "number": 1}
        values["preview_id"] = 1
        body = route.body and {
            name: value.format(**values) if isinstance(value, str) else value
            for name, value in route.body.items()
        }
        return self.call(role, method, f"{path}?{route.query}".format(**values), json=body)


@pytest.fixture(scope="module")
def company(tmp_path_factory, authority):
    provider = IdentityProvider(authority)
    company = Company(tmp_path_factory.mktemp("company"), provider, str(authority.path))
    try:
        company.start()
        yield company
    finally:
        company.http.close()
        company.daemon.close()
        provider.close()
    assert "Traceback" not in company.daemon.log, company.daemon.log


def expected_refusal(needs, right, rights):
    if needs in (Needs.READER, Needs.OPERATOR) and right == NONE:
        return 404
    has = {
        Needs.OPERATOR: right,
        Needs.SOME_OPERATOR: max(rights),
        Needs.OPERATOR_OF_ALL: min(rights),
        Needs.PERSON: NONE,
    }
    return 403 if has.get(needs, OPERATES) != OPERATES else None


def test_every_route_is_listed():
    routes = iter_route_contexts(application(None).routes)
    served = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    assert served == ROUTES.keys()


def test_every_route_but_the_public_ones_needs_a_caller(company):
    for key, route in ROUTES.items():
        if route.needs is not Needs.NOTHING:
            assert company.walk(None, key, OURS).status_code == 401, key


@pytest.mark.parametrize("role", ROLES)
def test_each_role_gets_what_its_grants_give_and_sees_no_other_name(company, role):
    rights = ROLES[role]
    stacks = list(zip((OURS, THEIRS), rights, strict=True))
    hidden = {word for stack, right in stacks if right == NONE for word in stack.values()}
    for key, route in ROUTES.items():
        for stack, right in stacks if route.needs is not Needs.NOTHING else []:
            answer = company.walk(role, key, stack)
            if route.needs is Needs.PERSON and role in PEOPLE:  # The walk names no token of theirs.
                assert answer.status_code in (400, 404, 409), (key, answer.text)
            elif refusal := expected_refusal(route.needs, right, rights):
                assert answer.status_code == refusal, (key, stack, answer.text)
            else:
                assert answer.status_code in (200, 202, 303, 409), (key, stack, answer.text)
            asked_for = set(stack.values()) if "{" in key + route.query else set()
            assert not [word for word in hidden - asked_for if word in answer.text], key


def test_a_hidden_stack_or_run_is_answered_for_like_one_that_does_not_exist(company):
    def answer(method, path, name):
        found = company.call("team-operator", method, f"/api/v1/{path.format(name)}")
        return found.status_code, found.text.replace(name, "X")

    for asked in ("GET stacks/{}", "GET runs?stack={}", "POST stacks/{}/sync"):
        assert answer(*asked.split(), "vault") == answer(*asked.split(), "vaults")
    assert answer("GET", "runs/{}", company.runs["vault"]) == answer("GET", "runs/{}", "0a0a")
    assert "Did you mean" in answer("GET", "stacks/{}", "pay-apo")[1]


def test_a_message_and_a_list_of_dependencies_leave_a_hidden_stack_out(company):
    company.daemon.reaches("pay-api", "waiting")
    (stack,) = company.call("team-reader", "GET", "/api/v1/stacks").json()
    assert stack["depends_on"] == [] and "Waiting for (another stack)," in stack["reason"]


def test_the_pages_of_a_filtered_history_are_full(company):
    for count in range(1, 3):
        for name in ("pay-api", "vault"):
            before = len(company.daemon.api(f"runs?stack={name}"))
            company.daemon.api(f"stacks/{name}/sync", "POST")
            company.daemon.wait(
                lambda n=name, b=before: len(company.daemon.api(f"runs?stack={n}")) > b
            )
        ours = [run["id"] for run in company.daemon.api("runs?stack=pay-api")]
        path = f"/api/v1/runs?limit={count}&before={ours[0]}"
        page = company.call("team-reader", "GET", path).json()
        assert [run["id"] for run in page] == ours[1 : count + 1]


def test_a_team_cannot_read_who_was_signed_out_and_why(company):
    body = {"user": "gone@example.com", "reason": "Dismissed"}
    company.call("operator", "POST", "/api/v1/people/revoke", json=body)
    assert "Dismissed" in company.call("reader", "GET", "/api/v1/audit").text
    assert "Dismissed" not in company.call("team-reader", "GET", "/api/v1/audit").text


def test_a_rename_needs_both_stacks(company):
    path, body = "/api/v1/stacks/pay-api/rename", {"new_name": "vault"}
    assert company.call("both", "POST", path, json=body).status_code == 403
    assert company.call("team-operator", "POST", path, json=body).status_code == 404


def test_a_preview_of_two_teams_stacks_needs_both_and_names_only_one_s_own(company):
    store_preview(company.daemon, "shop", "pay-api", "vault", name="2")
    for method, status in (("GET", 200), ("POST", 403)):
        answer = company.call("team-operator", method, "/api/v1/previews/shop/2")
        assert answer.status_code == status and "vault" not in answer.text
