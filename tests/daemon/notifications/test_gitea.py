from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.gitea import gitea  # noqa: F401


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
