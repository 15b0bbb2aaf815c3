"""Single sign-on and personal tokens. tests/docs also has a browser and a real provider."""

import html
import re
import sqlite3
from contextlib import ExitStack, closing

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rigs.daemon import Daemon
from tests.rigs.front import authority as authority
from tests.rigs.git import write_files
from tests.rigs.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider, person
from tests.rigs.stacks import job

OURS = {"Sec-Fetch-Site": "same-origin"}


class Company:
    def __init__(self, folder, authority, cleanup):
        self.provider = cleanup.enter_context(closing(IdentityProvider(authority)))
        self.daemon, self._cleanup = cleanup.enter_context(closing(Daemon(folder))), cleanup
        self.daemon.env["OIDC_SECRET"] = CLIENT_SECRET
        self.ca_file, self.applied = str(authority.path), None
        write_files(folder, {f"lab/{name}/main.tf": job(name) for name in ("pay", "shop")})

    def configure(self, **sign_in):
        """Waits until the settings are in force, if the daemon runs."""
        if sign_in == self.applied:
            return
        self.applied = sign_in
        usual = {"issuer": self.provider.issuer, "client_id": CLIENT_ID, "ca_file": self.ca_file}
        reloads = len(self.daemon.events("settings reloaded"))
        policy = {"mode": "approve", "approvals": {"count": 2}}
        self.daemon.configure(
            sign_in=usual | {"client_secret": {"env": "OIDC_SECRET"}} | sign_in,
            sources={"lab": {"directory": "lab"}},
            stacks=[{"name": "{dir}", "source": "lab", "discover": "*", "policy": policy}],
            grants=[
                {"who": ["group:payments"], "stacks": ["pay"], "role": "operator"},
                {"who": ["user:boss@example.com"], "role": "operator"},
            ],
        )
        if self.daemon.process:
            self.daemon.wait(lambda: len(self.daemon.events("settings reloaded")) > reloads)

    def browser(self):
        client = httpx.Client(base_url=self.daemon.url, headers=OURS, trust_env=False, timeout=60)
        return self._cleanup.enter_context(client)

    def attempt(self, browser, claims, onward="", **options):
        url = browser.get("/login/start", params={"onward": onward}).headers["location"]
        return browser.get(
            "/login/callback", params=self.provider.authorize(url, claims, **options)
        )

    def signed_in(self, claims, **options):
        answer = self.attempt(browser := self.browser(), claims, **options)
        assert answer.status_code == 303, answer.text
        return browser

    def call(self, token, path, method="GET", **options):
        return self.daemon.request(
            method, f"/api/v1/{path}", headers={"Authorization": f"Bearer {token}"}, **options
        )

    def stored(self, query):
        with closing(sqlite3.connect(next(self.daemon.data.glob("*.db")))) as database:
            return database.execute(query).fetchall()


@pytest.fixture(scope="module")
def running(tmp_path_factory, authority):
    with ExitStack() as cleanup:
        company = Company(tmp_path_factory.mktemp("company"), authority, cleanup)
        company.configure()
        company.daemon.start(drift="0").reaches("pay", "held")
        assert not company.provider.requests
        yield company
    assert "Traceback" not in company.daemon.log and "reconciler_pat_" not in company.daemon.log


@pytest.fixture
def company(running):
    running.provider.metadata, running.provider.intercept = {}, lambda _: None
    running.configure()
    return running


def shown(page, element):
    return html.unescape(re.search(rf'id="{element}"[^>]*>([^<]*)', page.text)[1])


def make_token(browser, name="laptop", lifetime="1h"):
    return shown(browser.post("/account", data={"name": name, "lifetime": lifetime}), "secret")


def test_a_person_comes_back_to_their_page_and_has_only_what_is_granted(company):
    answer = company.attempt(
        browser := company.browser(), person("ada", "payments"), "stacks/pay?x=1"
    )
    assert answer.headers["location"] == "../stacks/pay?x=1" and len(browser.cookies) == 1
    assert [browser.get(f"/stacks/{name}").status_code for name in ("pay", "shop")] == [200, 404]
    assert "No grant names you" in company.signed_in(person("guest")).get("/account").text


@pytest.mark.parametrize(
    ("claims", "options"),
    [
        ({"nonce": "another"}, {}),
        ({"aud": "another-client"}, {}),
        ({"iss": "https://elsewhere.example"}, {}),
        ({"exp": 1000}, {}),
        ({"groups": [1]}, {}),
        ({"groups": None}, {"user_info": {"sub": "someone-else"}}),
        ({}, {"key": ec.generate_private_key(ec.SECP256R1())}),
        ({}, {"algorithm": "none"}),
        ({}, {"algorithm": "HS256", "key": CLIENT_SECRET * 2}),
    ],
)
def test_an_answer_that_fails_a_check_opens_no_session(company, claims, options):
    answer = company.attempt(browser := company.browser(), person("boss") | claims, **options)
    assert answer.status_code in (400, 502) and shown(answer, "problem")
    assert not browser.cookies


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(company):
    browser, other = company.browser(), company.browser()
    tabs = [browser.get("/login/start").headers["location"] for _ in range(2)]
    other.get("/login/start")
    back, cookies = company.provider.authorize(tabs[0], person("ada")), dict(browser.cookies)
    assert other.get("/login/callback", params=back).status_code == 400
    wrong_state = back | {"state": back["state"][:8]}
    assert browser.get("/login/callback", params=wrong_state).status_code == 400
    assert browser.get("/login/callback", params=back).status_code == 303
    other.cookies = cookies
    assert "invalid_grant" in shown(other.get("/login/callback", params=back), "problem")
    denied = {"state": company.provider.authorize(tabs[1], person("ada"))["state"], "error": "<no>"}
    assert "&lt;no&gt;" in browser.get("/login/callback", params=denied).text


@pytest.mark.parametrize(
    "claims",
    [
        {"email_verified": False},
        {"email_verified": "false"},
        {"email_verified": None},
        {"email": "bo\u017fs@example.com"},
    ],
)
def test_an_address_that_is_not_verified_gives_no_rights(company, claims):
    browser = company.signed_in(
        person("boss") | {"sub": "77", "preferred_username": "boss@example.com"} | claims
    )
    assert "<h1>oidc:77</h1>" in browser.get("/account").text
    assert browser.get("/stacks/pay").status_code == 404


def test_what_the_id_token_lacks_comes_from_user_info_under_the_configured_claim(company):
    company.provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    company.configure(groups_claim="realm.roles")
    more = person("Eve", "ignored") | {"sub": "e", "realm": {"roles": ["a", "b"]}}
    page = company.signed_in({"sub": "e"}, user_info=more).get("/account")
    assert (shown(page, "email"), shown(page, "groups")) == ("eve@example.com", "a, b")


def test_a_new_key_works_at_once(company):
    company.signed_in(person("ada"))
    company.provider.rotate()
    assert company.signed_in(person("ada")).get("/").status_code == 200


def test_a_provider_that_is_down_or_untrusted_is_reported_and_tokens_still_work(company):
    company.configure(ca_file=None)
    assert "CERTIFICATE_VERIFY_FAILED" in shown(company.browser().get("/login/start"), "problem")
    company.configure()
    company.provider.intercept = lambda _: (503, b"<h1>Down</h1>")
    answer = company.browser().get("/login/start")
    assert answer.status_code == 502 and "status was 503" in shown(answer, "problem")
    assert company.browser().post("/login", data={"token": company.daemon.token}).status_code == 303
    company.provider.intercept = lambda _: None
    for wrong in ({"issuer": "https://other.example"}, {"token_endpoint": "http://id.example/t"}):
        company.provider.metadata = wrong
        assert next(iter(wrong.values())) in shown(company.browser().get("/login/start"), "problem")
    company.provider.metadata = {}
    company.signed_in(person("ada"))


def test_a_token_is_its_person_for_approvals_and_follows_their_groups(company):
    browser = company.signed_in(person("tom", "payments"))
    token = make_token(browser)
    assert token not in browser.get("/account").text
    assert token[-20:] not in str(company.stored("SELECT * FROM credentials"))
    (stack,) = company.call(token, "stacks").json()
    plan = {"plan_id": stack["plan_id"]}
    assert browser.post("/stacks/pay/approve", data=plan).status_code == 303
    company.call(token, "stacks/pay/approve", "POST", json=plan)
    company.daemon.wait(
        lambda: company.daemon.metric("runs_total", stack="pay", trigger="approval")
    )
    summary = company.daemon.api("stacks/pay")["summary"]
    assert (summary["status"], len(summary["approvals"])) == ("held", 1)
    other = make_token(company.signed_in(person("una", "payments")))
    assert company.call(other, "stacks/pay/approve", "POST", json=plan).is_success
    company.daemon.reaches("pay", "synced")

    company.signed_in(person("tom"))
    assert company.call(token, "stacks").json() == []
    assert browser.get("/stacks/pay").status_code == 404


def test_an_approval_ends_when_its_giver_leaves_the_group_or_is_revoked(company):
    daemon = company.daemon
    write_files(daemon.folder, {"lab/pay/more.tf": job("more")})
    daemon.wait(lambda: "terraform_data.more" in str(daemon.api("stacks/pay")["plan"]))
    plan = {"plan_id": daemon.api("stacks/pay")["summary"]["plan_id"]}

    def approve(name):
        token = make_token(company.signed_in(person(name, "payments")))
        return company.call(token, "stacks/pay/approve", "POST", json=plan).json()

    approve("vic")
    company.signed_in(person("vic"))
    assert approve("wes")["approvals_missing"] == 1
    daemon.api("people/revoke", "POST", json={"user": "wes@example.com"})
    assert approve("xia")["approvals_missing"] == 1
    assert not daemon.lines("more.log")
    approve("yan")
    daemon.wait(lambda: daemon.lines("more.log"))


def test_a_token_cannot_make_another_or_outlast_the_limit(company):
    browser = company.signed_in(person("kim"))
    token, form = make_token(browser), {"name": "next", "lifetime": "1h"}
    as_token = {"Authorization": f"Bearer {token}"}
    assert company.browser().post("/account", data=form, headers=as_token).status_code == 403
    assert company.browser().post("/login", data={"token": token}).status_code == 401
    for wrong in (
        {"lifetime": "8d"},
        {"lifetime": "0"},
        {"lifetime": "soon"},
        {"name": "laptop"},
        {"name": "a/b"},
    ):
        assert browser.post("/account", data=form | wrong).status_code == 409
    assert [one["name"] for one in company.call(token, "tokens").json()] == ["laptop"]


def test_only_its_person_or_an_operator_of_all_stacks_ends_a_token(company):
    browser = company.signed_in(person("lee"))
    first, second = make_token(browser, "first"), make_token(browser, "second")
    stranger = make_token(company.signed_in(person("max", "payments")))
    leaver = {"user": "Lee@example.com"}
    assert company.call(stranger, "tokens/first/revoke", "POST").status_code == 404
    assert company.call(stranger, "people/revoke", "POST", json=leaver).status_code == 403
    browser.post("/account/revoke", data={"name": "first"})
    assert [company.call(token, "stacks").status_code for token in (first, second)] == [401, 200]
    assert company.daemon.api("people/revoke", "POST", json=leaver) == {"sessions": 1, "tokens": 1}
    assert company.call(second, "stacks").status_code == browser.get("/").status_code == 401


def test_sessions_and_tokens_expire_and_end_with_their_provider(company):
    browser = company.signed_in(person("ned"))
    brief, lasting = make_token(browser, "brief", "1ms"), make_token(browser)
    company.daemon.wait(lambda: company.call(brief, "stacks").status_code == 401)
    company.configure(session_lifetime="1ms")
    assert (browser.get("/").status_code, company.call(lasting, "stacks").status_code) == (401, 200)
    company.configure(issuer=f"{company.provider.issuer}/other")
    assert company.call(lasting, "stacks").status_code == 401


def test_signing_out_ends_a_copied_cookie_and_all_of_it_is_audited(company):
    browser, copy = company.signed_in(person("oda")), company.browser()
    copy.cookies = dict(browser.cookies)
    token = make_token(browser)
    company.call(token, "tokens/laptop/revoke", "POST")
    assert copy.get("/").status_code == 200
    browser.post("/logout")
    assert copy.get("/").status_code == 401
    assert 'login/start?onward=account"' in copy.post("/account/revoke").text
    trail = [one for one in company.daemon.api("audit") if one["who"] == "oda@example.com"]
    assert [(one["action"], one["via"], one["outcome"]) for one in reversed(trail)] == [
        ("sign-in", "session", "done"),
        ("create-token", "session", "done"),
        ("revoke-token", "token laptop", "done"),
        ("sign-out", "session", "done"),
    ]
