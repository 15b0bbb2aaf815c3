"""The manual's example, with a real forge."""

import re
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import yaml

from reconciler.daemon.notifications.forges.catalog import forge_for, open_forge
from reconciler.daemon.notifications.model import ForgeKind
from tests.rigs.gitea import gitea  # noqa: F401

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/pull-requests.md").read_text()
MARKUP = 'resource "terraform_data" "x" { input = "``` @acme #1 <b>a</b> \\n/close" }'


def quotes(text):
    found = re.findall(r"(?:^>.*\n)+", text, re.MULTILINE)
    return [without_ids(re.sub(r"(?m)^> ?", "", one)).strip() for one in found]


def without_ids(text):
    return re.sub(r"\b[0-9a-f][0-9a-f-]{11,}\b", "ID", text)


class Example:
    def __init__(self, gitea, daemon, repository):  # noqa: F811
        self.gitea, self.daemon, self.repository = gitea, daemon, repository
        gitea.api("POST", "user/repos", name="shop", private=True)
        self.tokens = {"acme": gitea.token}
        for name, right in (("planner", "write"), ("dev", "write"), ("guest", "read")):
            self.tokens[name] = gitea.add_user(name)
            self.api("PUT", f"collaborators/{name}", permission=right)

    def api(self, method, path, user="acme", **body):
        return self.gitea.api(method, f"repos/acme/shop/{path}", self.tokens[user], **body)

    def push(self, branch, files, user="dev", owner="acme"):
        self.repository.git("switch", "--quiet", "--force-create", branch)
        commit = self.repository.commit(files)
        url = f"{self.gitea.url}/{owner}/shop.git".replace("://", f"://{user}:{self.tokens[user]}@")
        self.repository.git("push", url, branch)
        return commit

    def open(self, head, user="dev"):
        return self.api("POST", "pulls", user, title="A change", head=head, base="main")["number"]

    def says(self, number, words):
        def text():
            found = self.api("GET", f"issues/{number}/comments")
            own = [one["body"] for one in found if one["user"]["login"] == "planner"]
            return len(own) == 1 and words in own[0] and own[0]

        return self.daemon.wait(text)

    def start(self):
        """Only a webhook tells the daemon of anything."""
        daemon = self.daemon
        settings = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[0])
        settings["sources"]["infra"]["git"] = f"{self.gitea.url}/acme/shop.git"
        settings["sources"]["infra"]["pull_requests"]["poll"] = "1h"
        daemon.env |= {"FORGE_TOKEN": self.tokens["planner"], "HOOK_SECRET": "for the forge"}
        daemon.configure(**settings)
        daemon.start(poll="1h", drift="0").reaches("shop", "synced")
        hook = {"url": f"{daemon.url}/webhooks/infra", "content_type": "json"}
        hook["secret"] = daemon.env["HOOK_SECRET"]
        events = ["push", "pull_request_only", "pull_request_sync"]
        self.api("POST", "hooks", type="gitea", active=True, config=hook, events=events)


def test_the_example(gitea, daemon, repository):  # noqa: F811
    example, (preview, applied) = Example(gitea, daemon, repository), quotes(MANUAL)
    configuration = re.findall(r"```hcl\n(.*?)```", MANUAL, re.DOTALL)[0]
    example.push("main", {"shop/main.tf": configuration})
    example.start()
    head = example.push("no-cache", {"shop/main.tf": configuration.partition("\n\n")[0]})
    text = example.says(example.open("no-cache"), "Previewed")
    assert without_ids(text).partition("\n\n")[2] == preview
    (beginning,) = quotes((ROOT / "README.md").read_text())
    assert preview.startswith(beginning)

    def statuses():
        found = example.api("GET", f"commits/{head}/status")["statuses"] or ()
        return {one["context"]: one["status"] for one in found}

    contexts = ["reconciler/preview", "reconciler/preview/shop"]
    daemon.wait(lambda: statuses() == dict.fromkeys(contexts, "pending"))
    assert 'href="./previews/infra/1"' in daemon.request("GET", "/previews").text
    page = daemon.request("GET", "/previews/infra/1").text
    action, digest = re.search(r'action="../../(.*/approve)">\s*.*value="(\w+)"', page).groups()
    assert daemon.request("POST", f"/{action}", data={"digest": digest}).status_code == 303
    daemon.wait(lambda: statuses() == dict.fromkeys(contexts, "success"))
    daemon.command(*re.search(r"^reconciler (approve .*)", text, re.MULTILINE)[1].split())

    daemon.wait(lambda: example.api("POST", "pulls/1/merge", do="squash") is None)
    assert applied in without_ids(example.says(1, "Merged and applied"))
    assert (
        "in pull request 1"
        in daemon.command("history", "--run", daemon.api("runs")[0]["id"]).stdout
    )
    assert "approved by owner" in daemon.request("GET", "/previews/infra/1").text

    # Someone who may only read takes our comment's first line, and then the database is lost.
    repository.git("switch", "--quiet", "main")
    example.api("POST", "forks", "guest")
    example.push("markup", {"shop/more.tf": MARKUP}, "guest", "guest")
    number = example.open("guest:markup", "guest")
    first_line = example.says(number, "guest is not known to have write access").partition("\n")[0]
    theirs = example.api("POST", f"issues/{number}/comments", "guest", body=first_line)
    daemon.stop()
    for file in daemon.data.glob("reconciler.db*"):
        file.unlink()
    example.start()
    daemon.wait(lambda: daemon.api("previews"))
    daemon.command("preview", "infra", number)
    text = example.says(number, "@acme")
    assert example.api("GET", f"issues/comments/{theirs['id']}")["body"] == first_line
    asked = {"Text": text, "Mode": "comment", "Context": "/acme/shop"}
    headers = {"Authorization": f"token {gitea.token}"}
    html = httpx.post(f"{gitea.url}/api/v1/markdown", json=asked, headers=headers, trust_env=False)
    assert re.findall(r'<(?:a href="([^"]*)"|b>)', html.text) == [
        f"https://reconciler.example.com/previews/infra/{number}"
    ]

    for state in ("closed", "open"):
        example.api("PATCH", f"pulls/{number}", state=state)
    forge = forge_for(ForgeKind.GITEA, f"{gitea.url}/acme/shop.git", example.tokens["planner"])
    with closing(open_forge(forge, {})) as client:
        assert (len(client.reopenings(1)), len(client.reopenings(number))) == (0, 1)
