from contextlib import closing
from functools import partial

import pytest

from reconciler.daemon.notifications.forges.catalog import forge_for, open_forge
from reconciler.daemon.notifications.model import ForgeKind
from tests.rigs.daemon import daemon, eventually, repository  # noqa: F401
from tests.rigs.gitea import gitea  # noqa: F401

pytestmark = pytest.mark.slow


def test_statuses_and_webhooks_with_a_real_forge(gitea, daemon, repository):  # noqa: F811
    gitea.api("POST", "user/repos", name="infra", private=True)
    name, url = "infra", f"{gitea.url}/acme/infra.git"

    def push(value):
        text = f'resource "terraform_data" "a" {{ input = "{value}" }}'
        commit = repository.commit({"main.tf": text})
        repository.git("push", url.replace("://", f"://acme:{gitea.token}@"), "main")
        return commit

    def shows(commit, state):
        def found():
            statuses = gitea.api("GET", f"repos/acme/{name}/commits/{commit}/status")["statuses"]
            return [one for one in statuses or () if one["status"] == state]

        (status,) = daemon.wait(found)
        assert status["context"] == "reconciler/app"
        return status["description"]

    daemon.env |= {"FORGE_TOKEN": gitea.token, "HOOK_SECRET": "shared with the forge"}
    source = {
        "git": url,
        "token": {"env": "FORGE_TOKEN"},
        "webhook_secret": {"env": "HOOK_SECRET"},
        "commit_status": {"forge": "gitea", "token": {"env": "FORGE_TOKEN"}},
    }
    stack = {"name": "app", "source": "infra", "policy": {"mode": "approve"}}
    daemon.configure(sources={"infra": source}, stacks=[stack])
    first = push("first")
    daemon.start(poll="1h", drift="0")
    assert shows(first, "pending").startswith("held")

    daemon.kill()
    second = push("second")
    daemon.start(poll="1h", drift="0")
    assert shows(first, "warning") == f"superseded by {second[:7]}"
    shows(second, "pending")

    hook = {
        "url": f"{daemon.url}/webhooks/infra",
        "content_type": "json",
        "secret": daemon.env["HOOK_SECRET"],
    }
    gitea.api("POST", "repos/acme/infra/hooks", type="gitea", active=True, config=hook)
    third = push("third")  # Only the webhook can tell the daemon of it.
    shows(second, "warning")
    shows(third, "pending")

    name = gitea.api("PATCH", "repos/acme/infra", name="platform")["name"]
    daemon.command("approve", "app", daemon.api("stacks")[0]["plan_id"])
    shows(third, "success")
    assert not daemon.events("message not delivered")


def test_who_may_write_and_who_pushed_to_a_fork(gitea, repository):  # noqa: F811
    gitea.api("POST", "user/repos", name="open", auto_init=True, default_branch="main")
    tokens = {name: gitea.add_user(name) for name in ("member", "helper")}
    gitea.api("PUT", "repos/acme/open/collaborators/member", permission="write")
    gitea.api("POST", "repos/acme/open/forks", tokens["member"])
    gitea.api("PUT", "repos/member/open/collaborators/helper", tokens["member"], permission="write")
    repository.git("pull", "--quiet", f"{gitea.url}/acme/open.git", "main")

    def push(user, *options):
        commit = repository.commit({"file": user}, options=options)
        url = f"{gitea.url}/member/open.git".replace("://", f"://{user}:{tokens[user]}@")
        repository.git("push", "--force", url, "main")
        return commit

    forge = forge_for(ForgeKind.GITEA, f"{gitea.url}/acme/open.git", gitea.token)
    with closing(open_forge(forge, {})) as client:
        push("member")
        request = {"title": "From a fork", "head": "member:main", "base": "main"}
        gitea.api("POST", "repos/acme/open/pulls", tokens["member"], **request)
        for user, options in [("helper", ()), ("member", ("--amend",)), ("helper", ("--amend",))]:
            head = push(user, *options)
            (found,) = eventually(
                lambda h=head: [*filter(lambda r: r.head == h, client.open_requests("main"))]
            )
            pusher = eventually(partial(client.pusher, found))
            assert (pusher.login, client.may_write(pusher, found)) == (user, user == "member")
        assert found.fork == "member/open" and not client.repository().is_private
