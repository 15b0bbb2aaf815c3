"""Replicas that are all well act as one daemon."""

from contextlib import closing

from tests.rigs.git import write_files
from tests.rigs.replicas import PASSWORD, Relay
from tests.rigs.stacks import job

NETWORK = """
resource "terraform_data" "net" {
  triggers_replace = "VERSION"
  provisioner "local-exec" { command = "sleep 0.5; echo net VERSION $REPLICA >>$OUT/order" }
}
resource "local_file" "made" {
  filename = "made.txt"
  content  = "x"
}
output "version" { value = terraform_data.net.triggers_replace }
"""
APP = """
data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "../net/terraform.tfstate" }
}
resource "terraform_data" "app" {
  triggers_replace = "VERSION-${data.terraform_remote_state.net.outputs.version}"
  provisioner "local-exec" {
    command = "echo app ${self.triggers_replace} $REPLICA >>$OUT/order; env >$OUT/env"
  }
}
"""


def versions(net, app):
    return {
        "net/main.tf": NETWORK.replace("VERSION", net),
        "app/main.tf": APP.replace("VERSION", app),
    }


def test_any_replica_serves_for_all_and_dependencies_hold_across_them(cluster, repository):
    repository.commit(versions("1", "1"))
    (cluster.folder / "hook").write_text("hook-secret")
    source = {"git": repository.url, "webhook_secret": {"file": "hook"}}
    stacks = [{"name": name, "source": "infra", "path": name} for name in ("net", "app")]
    stacks[1]["depends_on"] = ["net"]
    cluster.configure(sources={"infra": source}, stacks=stacks)
    both = cluster.start("a", "b", poll="1h")
    owners = cluster.settles(both, 2)
    net, app = owners["net"], owners["app"]
    assert net.token == app.token
    assert PASSWORD not in (cluster.out / "env").read_text()

    def push(files, to):
        revision = repository.commit(files)
        hook = to.request("POST", "/webhooks/infra", headers={"x-gitlab-token": "hook-secret"})
        assert hook.status_code == 202
        return revision

    cluster.settles(both, 2, push(versions("2", "2"), to=app))
    assert cluster.lines("order")[2:] == [f"net 2 {net.name}", f"app 2-2 {app.name}"]
    push(versions("3", "2"), to=app)
    cluster.wait(lambda: cluster.lines("order")[-1] == f"app 2-3 {app.name}")
    cluster.wait(lambda: net.api("runs?stack=app")[0]["outcome"] == "applied")
    assert net.api("runs?stack=app")[0]["trigger"] == "dependency"

    def seen_by(replica, stack):
        return replica.api(f"stacks/{stack}")["summary"]

    net.command("pause", "app")
    cluster.wait(lambda: seen_by(net, "app")["status"] == "paused" == app.status("app"))
    net.command("resume", "app")
    app.reaches("app", "synced")

    # A command borrows the stack from its owner, wherever it is run.
    assert "terraform_data.app" in net.command("state", "list", "--stack", "app").stdout
    net.command("taint", "--stack", "app", "terraform_data.app")
    cluster.wait(lambda: sum("app 2-3" in line for line in cluster.lines("order")) == 2)

    # A held plan, and its approval, mean the same to the next owner.
    owners = cluster.settles(both, 2)
    net, app = owners["net"], owners["app"]
    push({"app/main.tf": "# Nothing.\n"}, to=net)
    plan = cluster.wait(lambda: (s := seen_by(net, "app"))["status"] == "held" and s["plan_id"])
    app.stop()
    net.reaches("app", "held")
    net.command("approve", "app", plan)
    cluster.settles([net], 2)
    assert seen_by(net, "app")["managed_resources"] == 0

    # What a stack generated is on its old owner's disk, and is made again.
    app.start(poll="1h", drift="0")
    net.stop()
    cluster.settles([app], 2)
    cluster.wait(lambda: list(app.data.glob("sources/infra/stacks/net/tree/net/made.txt")))


def test_a_successor_never_goes_back_to_a_revision_that_it_happens_to_have(cluster, repository):
    """Nor does it run a stack without the files that follow it from owner to owner."""
    one = 'provider "null" {}\nresource "null_resource" "v" { triggers = { v = %d } }\n'
    repository.commit({"main.tf": one % 1})
    stacks = [{"name": "s", "source": "infra"}]
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    [old] = cluster.start("a")
    old.reaches("s", "synced")
    with closing(Relay(cluster.database)) as relay:
        [new] = cluster.start(cluster.add("b", relay.url), poll="1h")
        new.wait(lambda: new.events("read"))
        relay.cut()  # So it hears of no new revision.
        revision = repository.commit({"main.tf": one % 2})
        old.reaches("s", "synced", revision)
        away = repository.path.rename(cluster.folder / "away")
        applied = cluster.sql("SELECT tag FROM states")
        old.stop()
        relay.mend()
        new.reaches("s", "failed")
        assert cluster.sql("SELECT tag FROM states") == applied
        away.rename(repository.path)
        new.command("sync", "s")
        new.reaches("s", "synced", revision)
        assert cluster.sql("SELECT tag FROM states") == applied
        kept = "stacks/s/private/workspaces/default/last-configuration"
        assert (new.data / kept).read_bytes() == (old.data / kept).read_bytes()


def test_a_restart_of_the_database_loses_no_result(cluster, postgres):
    folder = cluster.folder / "infra"
    folder.mkdir()
    (folder / "main.tf").write_text("""
    resource "terraform_data" "slow" {
      provisioner "local-exec" {
        command = "echo $REPLICA >>$OUT/book; until [ -e $OUT/go ]; do sleep 0.1; done"
      }
    }
    """)
    stacks = [{"name": "s", "source": "infra", "retry": {"delay": "100ms"}}]
    cluster.configure(sources={"infra": {"directory": str(folder)}}, stacks=stacks)
    [replica] = cluster.start("a")
    cluster.wait(lambda: cluster.lines("book"))
    postgres.stop()
    try:
        replica.wait(lambda: replica.request("GET", "/readyz").status_code == 503)
        assert replica.request("GET", "/api/v1/stacks").status_code == 503
        assert replica.owned() == {}
    finally:
        postgres.start()
    (cluster.out / "go").touch()
    replica.reaches("s", "synced")
    [retry] = replica.api("runs")[:1]
    assert "0 to add, 1 to change" in retry["summary"], "the object is kept, and provisioned again"
    assert [path.name for path in folder.iterdir()] == ["main.tf"]


def test_stacks_leave_and_are_renamed_as_safely_as_with_one_daemon(cluster):
    text = """
    resource "terraform_data" "it" {
      triggers_replace = timestamp()
      provisioner "local-exec" { command = "echo made NAME >>$OUT/book" }
      provisioner "local-exec" {
        when    = destroy
        command = "sleep 0.3; echo destroyed NAME >>$OUT/book"
      }
    }
    """
    folder, names = cluster.folder / "infra", ["base", "top"]
    write_files(folder, {f"{n}/x/main.tf": text.replace("NAME", n) for n in [*names, "solo"]})
    stacks = [{"name": f"{n}-{{dir}}", "source": "infra", "discover": f"{n}/*"} for n in names]
    stacks[1]["depends_on"] = ["base-*"]
    sources = {"infra": {"directory": str(folder)}}
    cluster.configure(sources=sources, stacks=stacks)
    [first] = cluster.start("a")
    cluster.settles([first], 2)
    both = [first, *cluster.start("b")]
    cluster.settles(both, 2)

    def stacks_with(status):
        return {one["name"]: one for one in first.api("stacks") if one["status"] == status}

    write_files(folder, dict.fromkeys(names))
    for name in reversed(names):
        held = cluster.wait(lambda: stacks_with("held").get(f"{name}-x"))  # noqa: B023
        first.api(f"stacks/{name}-x/approve", "POST", json={"plan_id": held["plan_id"]})
    cluster.wait(lambda: not first.api("stacks") and not cluster.sql("SELECT 1 FROM owners"))
    assert cluster.lines("book") == ["made base", "made top", "destroyed top", "destroyed base"]

    cluster.configure(
        sources=sources, stacks=[{"name": "old", "source": "infra", "path": "solo/x"}]
    )
    owner = cluster.settles(both, 1)["old"]
    cluster.configure(
        sources=sources, stacks=[{"name": "new", "source": "infra", "path": "solo/x"}]
    )
    cluster.wait(lambda: "old" in stacks_with("orphaned") and "new" in stacks_with("held"))
    assert cluster.lines("book").count("made solo") == 1
    other = next(one for one in both if one is not owner)
    other.api("stacks/old/resume", "POST", json={"accept": True})
    cluster.wait(lambda: not stacks_with("orphaned"))
    assert cluster.sql("SELECT 1 FROM states WHERE stack = 'old' AND part = 'state'")


def test_a_pause_of_all_holds_on_every_replica_and_for_later_stacks(cluster, repository):
    repository.commit({f"apps/{name}/main.tf": job(name) for name in ("one", "two")})
    stacks = [{"name": "{dir}", "source": "infra", "discover": "apps/*"}]
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    a, b = both = cluster.start("a", "b")
    cluster.settles(both, 2)
    assert len(a.api("pause", "POST")) == 2
    revision = repository.commit({f"apps/{name}/main.tf": job(name) for name in ("three", "four")})
    cluster.wait(lambda: [stack["status"] for stack in a.api("stacks")] == ["paused"] * 4)
    assert cluster.lines("three.log") == cluster.lines("four.log") == []
    b.api("resume", "POST")
    cluster.settles(both, 4, revision)
