"""The worked example of "Set up single sign-on" does what the page says, in a browser, on Gitea."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.rigs.command import PROGRAM, environment
from tests.rigs.daemon import daemon  # noqa: F401
from tests.rigs.git import write_files
from tests.rigs.gitea import gitea  # noqa: F401
from tests.rigs.programs import free_port
from tests.rigs.stacks import job
from tests.web.pages.test_browser import browser  # noqa: F401

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/sign-in.md").read_text()
PASSWORD = "a-password-for-ada"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_worked_example(daemon, gitea, browser, tmp_path):  # noqa: F811
    address = f"127.0.0.1:{free_port()}"
    ours = {
        "https://reconciler.example.com": f"http://{address}",
        "https://git.example.com": gitea.url,
    }

    def adapted(text):
        return re.sub("|".join(ours), lambda found: ours[found[0]], text)

    def shell(script, **extra):
        extra |= {"PATH": f"{Path(PROGRAM).parent}:{environment()['PATH']}", "NO_PROXY": "*"}
        return subprocess.check_output(
            ["sh", "-ec", script], cwd=tmp_path, env=environment(extra), text=True
        )

    gitea.add_user("ada", PASSWORD)
    gitea.api("POST", "orgs", username="payments")
    (owners,) = gitea.api("GET", "orgs/payments/teams")
    gitea.api("PUT", f"teams/{owners['id']}/members/ada")
    redirect = adapted(blocks("text")[0]).strip()
    client = gitea.api(
        "POST",
        "user/applications/oauth2",
        name="reconciler",
        redirect_uris=[redirect],
        confidential_client=True,
    )
    ours["CLIENT_ID"], daemon.env["OIDC_SECRET"] = client["client_id"], client["client_secret"]
    write_files(tmp_path, {f"infra/{name}/main.tf": job(name) for name in ("payments-api", "shop")})
    daemon.configure(**yaml.safe_load(adapted(blocks("yaml")[0])))
    daemon.start(listen=address).reaches("payments-api", "synced")

    page = browser.new_page(base_url=daemon.url)
    page.goto("/stacks/payments-api")
    page.get_by_role("link", name="Use single sign-on").click()
    page.fill("[name=user_name]", "ada")
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Authorize Application").click()
    page.wait_for_url(f"{daemon.url}/stacks/payments-api")
    page.get_by_role("link", name="Account").click()
    expect(page.locator("#groups")).to_contain_text("payments")
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Make a token").click()
    exports = page.locator("#exports").inner_text() + "\n"

    use, revoke, offboard = blocks("sh")
    output = shell(exports + use)
    assert "payments-api" in output and "laptop" in output and "shop" not in output
    assert "ada@example.com" in daemon.api("stacks/payments-api")["summary"]["reason"]
    shell(exports + revoke)
    assert "revoked" in shell(exports + "! reconciler status 2>&1")
    assert "1 session and 0 tokens" in shell(offboard, RECONCILER_DATA_DIR=str(daemon.data))
    page.goto("/")
    expect(page.get_by_role("heading")).to_have_text("Sign in")
