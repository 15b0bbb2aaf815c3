"""Stacks that get a new name: both names are held, and `reconciler rename` carries all over."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.rigs.git import write_files
from tests.rigs.stacks import gate, job

TRAILER = "Tidy up\n\nReconciler-Allow-Destroy: *:*"
RECEIPT = job(
    "server",
    create="echo created >> $OUT/server.log; mkdir -p made; echo 42 > made/receipt",
    destroy="echo destroyed $(cat made/receipt) >> $OUT/server.log",
)


def discover(daemon, source, **stack):
    entry = {"name": "{dir}", "source": "infra", "discover": "apps/*", **stack}
    daemon.configure(sources={"infra": source}, stacks=[entry])
    return daemon


def summary(daemon, name):
    return daemon.api(f"stacks/{name}")["summary"]


def offers(daemon, name, old, new, status="held"):
    """Waits until the stack suggests that rename, and gives its summary."""

    def found():
        now = summary(daemon, name)
        return now["status"] == status and f"reconciler rename {old} {new}" in now["reason"] and now

    return daemon.wait(found)


def names(daemon):
    return {one["name"]: one["status"] for one in daemon.api("stacks")}


@contextmanager
def failing_at_the_last_step(daemon):
    """The database refuses to drop a stack, so a rename ends once the files have moved."""
    with closing(sqlite3.connect(daemon.data / "reconciler.db", isolation_level=None)) as sqlite:
        refuse = "BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        sqlite.execute(f"CREATE TRIGGER refusal BEFORE DELETE ON stacks {refuse}")
        yield
        sqlite.execute("DROP TRIGGER refusal")


def test_a_moved_folder_is_held_on_both_sides_and_then_carried_over(daemon, repository):
    repository.commit({"apps/mail/main.tf": RECEIPT + job("queue")})
    discover(daemon, {"git": repository.url}).start(drift="0").reaches("mail", "synced")
    [applied] = daemon.api("runs?stack=mail")
    edited = RECEIPT + job("queue") + job("extra")
    repository.commit({"apps/mail": None, "apps/post/all.tf": edited}, TRAILER)
    for name in ("mail", "post"):
        assert "Allow-Destroy" not in offers(daemon, name, "mail", "post")["reason"]

    daemon.kill()
    repository.commit(message=TRAILER)
    daemon.once(code=2)
    assert (daemon.lines("server.log"), daemon.lines("extra.log")) == (["created"], [])

    daemon.start(drift="0").command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    assert (daemon.lines("server.log"), daemon.lines("extra.log")) == (["created"], ["created"])
    history = daemon.api("runs?stack=post")
    assert applied | {"stack": "post"} in history
    assert [one["requester"] for one in history if one["command"]] == ["owner"]
    assert "Renamed from mail by owner" in daemon.command("history", "post").stdout
    assert not (daemon.data / "stacks" / "mail").exists()

    # The teardown needs both its record and the file that the old name generated.
    repository.commit({"apps/post/all.tf": job("queue") + job("extra")})
    daemon.wait(lambda: daemon.lines("server.log") == ["created", "destroyed 42"])


def test_a_rename_may_follow_its_push_at_once(daemon, repository):
    repository.commit({"apps/mail/main.tf": job("server")})
    discover(daemon, {"git": repository.url}).start(poll="1h", drift="0").reaches("mail", "synced")
    repository.commit({"apps/mail": None, "apps/post/main.tf": job("server")})
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    assert daemon.lines("server.log") == ["created"]


@pytest.mark.parametrize("approved", ["mail", "post"])
def test_an_approval_says_that_it_is_no_rename(daemon, repository, approved):
    repository.commit({"apps/mail/main.tf": job("server")})
    discover(daemon, {"git": repository.url}).start(drift="0").reaches("mail", "synced")
    repository.commit({"apps/mail": None})
    daemon.wait(lambda: "Allow-Destroy" in summary(daemon, "mail")["reason"])
    repository.commit({"apps/post/main.tf": job("server")})
    offers(daemon, "mail", "mail", "post")
    repository.commit(message=TRAILER)
    daemon.wait(lambda: "released nothing" in daemon.log)
    held = {name: offers(daemon, name, "mail", "post") for name in ("mail", "post")}

    daemon.command("approve", approved, held[approved]["plan_id"])
    daemon.reaches("post", "synced")
    if approved == "mail":
        assert daemon.lines("server.log") == ["created", "destroyed", "created"]
    else:
        daemon.wait(lambda: "Allow-Destroy" in summary(daemon, "mail")["reason"])
        assert daemon.lines("server.log") == ["created", "created"]


def test_a_new_name_that_came_first_or_does_not_parse_still_protects_the_old(daemon, repository):
    repository.commit({"apps/mail/main.tf": job("server")})
    discover(daemon, {"git": repository.url}).start(drift="0").reaches("mail", "synced")
    repository.commit({"apps/post/main.tf": job("server") + "{"})
    daemon.reaches("post", "failed")
    repository.commit({"apps/mail": None}, TRAILER)
    offers(daemon, "mail", "mail", "post")
    repository.commit({"apps/post/main.tf": job("server")})
    offers(daemon, "post", "mail", "post")

    repository.commit({"apps/post": None, "apps/mail/main.tf": job("server")})
    daemon.wait(lambda: names(daemon) == {"mail": "synced"})
    assert daemon.lines("server.log") == ["created"]


def test_other_addresses_and_stacks_that_make_nothing_are_no_rename(daemon, repository):
    repository.commit(
        {"apps/mail/main.tf": job("server"), "apps/off/main.tf": job("server", more="count = 0")}
    )
    discover(daemon, {"git": repository.url}).once()
    repository.commit({"apps/mail": None, "apps/chat/main.tf": job("bot")}, TRAILER)
    daemon.once()
    assert daemon.lines("server.log") == ["created", "destroyed"]
    assert daemon.lines("bot.log") == ["created"]


def test_a_rename_keeps_the_holds_from_before_the_move_and_no_others(daemon, repository):
    guarded = job("vault", more="lifecycle { prevent_destroy = true }")
    repository.commit({"apps/mail/main.tf": job("server") + job("old") + guarded})
    discover(daemon, {"git": repository.url}).start(drift="0").reaches("mail", "synced")
    daemon.reaches(
        "mail", "held", repository.commit({"apps/mail/main.tf": job("server") + job("old")})
    )
    repository.commit({"apps/mail": None, "apps/post/main.tf": job("server", 2)}, TRAILER)
    offers(daemon, "mail", "mail", "post")
    daemon.command("rename", "mail", "post")
    plan = daemon.wait(lambda: daemon.api("stacks/post")["plan"])
    held = {address for finding in plan["verdict"]["findings"] for address in finding["addresses"]}
    assert held == {"terraform_data.vault"}


def test_a_move_to_another_depth_of_a_large_repository_keeps_generated_files(daemon, repository):
    main = """
resource "local_file" "beside" {
  filename = "${path.module}/out/beside"
  content  = file("../notes.txt")
}
resource "local_file" "above" {
  filename = "../above"
  content  = "above"
}
"""
    many = {f"docs/page{number}": "" for number in range(120)}
    repository.commit(many | {"apps/notes.txt": "n", "apps/mail/main.tf": main})
    discover(daemon, {"git": repository.url}, discover="**").once()
    moved = {"apps": None, "eu/apps/notes.txt": "n", "eu/apps/post/main.tf": main}
    repository.commit(moved)
    offers(daemon.start(drift="0"), "post", "mail", "post")
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    assert [one["applied"] for one in daemon.api("runs") if one["applied"]] == [{"create": 2}]


def test_what_a_killed_apply_left_in_its_journal_is_carried_over(daemon, repository):
    slow = job("slow", create=gate("slow"), more="depends_on = [terraform_data.server]")
    repository.commit({"apps/mail/main.tf": job("server") + slow})
    discover(daemon, {"git": repository.url}).start(drift="0")
    daemon.wait(lambda: daemon.lines("slow.log"))
    daemon.kill()
    write_files(daemon.out, {"slow.go": ""})
    repository.commit({"apps/mail": None, "apps/post/main.tf": job("server") + slow})
    offers(daemon.start(drift="0"), "post", "mail", "post")
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    assert daemon.lines("server.log") == ["created"]


def test_several_folders_of_one_template_are_each_renamed(daemon, repository):
    def folders(*names):
        return {f"apps/{name}/main.tf": job("server") for name in names}

    repository.commit(folders("north", "south"))
    discover(daemon, {"git": repository.url}).once()
    repository.commit(dict.fromkeys(folders("north", "south")) | folders("eu-north", "eu-south"))
    daemon.start(drift="0")
    reason = offers(daemon, "eu-south", "north", "eu-south")["reason"]
    assert reason.index("rename south eu-south") < reason.index("rename north eu-south")

    daemon.command("pause", "north")
    daemon.command("rename", "north", "eu-north")
    daemon.wait(lambda: "north" not in summary(daemon, "eu-south")["reason"])
    assert "objects of its own" in daemon.command("rename", "south", "eu-north", code=1).stderr
    daemon.command("rename", "south", "eu-south")
    daemon.wait(lambda: names(daemon) == {"eu-north": "paused", "eu-south": "synced"})
    assert daemon.lines("server.log") == ["created", "created"]


def test_a_name_changed_in_the_settings_is_a_rename(daemon, repository):
    reader = """
data "terraform_remote_state" "base" {
  backend = "local"
  config  = { path = "../base/terraform.tfstate" }
}
output "seen" { value = data.terraform_remote_state.base.outputs.id }
"""
    base = job("server") + 'output "id" { value = terraform_data.server.id }\n'
    repository.commit({"base/main.tf": base, "reader/main.tf": reader})

    def configure(*stacks):
        entries = [{"name": name, "source": "infra", "path": path} for name, path in stacks]
        daemon.configure(sources={"infra": {"git": repository.url}}, stacks=entries)

    configure(("first", "base"))
    daemon.start(drift="0").reaches("first", "synced")
    configure(("second", "base"))
    offers(daemon, "second", "first", "second")
    daemon.command("rename", "first", "second")
    configure(("second", "base"), ("reader", "reader"))
    daemon.wait(lambda: names(daemon) == {"second": "synced", "reader": "synced"})
    assert daemon.lines("server.log") == ["created"]


@pytest.mark.parametrize("moved", ["folder", "configuration"])
def test_a_rename_in_a_directory_keeps_the_state_with_the_folder(daemon, tmp_path, moved):
    apps = tmp_path / "lab" / "apps"
    main = RECEIPT.replace('triggers_replace = "1"', 'input = "made/receipt"')
    write_files(apps, {"mail/main.tf": main})
    discover(daemon, {"directory": "lab", "settle": "0s"}).once()
    if moved == "folder":
        (apps / "mail").rename(apps / "post")
    else:
        write_files(apps, {"mail/main.tf": None, "post/main.tf": main})
    daemon.start(drift="0")
    for name in ("mail", "post"):
        offers(daemon, name, "mail", "post", "stalled" if moved == "folder" else "held")
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    daemon.stop()
    assert not list(apps.glob("mail/*.tfstate*"))
    write_files(apps, {"post/main.tf": ""})
    daemon.command("apply", "-auto-approve", cwd=apps / "post")
    assert daemon.lines("server.log") == ["created", "destroyed 42"]


@pytest.mark.parametrize(("schema", "status"), [("fixed", "stalled"), ("{dir}", "held")])
def test_a_remote_state_is_kept_whether_or_not_its_key_changes(
    daemon,
    repository,
    database,
    schema,
    status,
):
    main = 'terraform {\n  backend "pg" {}\n}\n' + job("server")
    repository.commit({"apps/mail/main.tf": main})
    backend = {"conn_str": database, "schema_name": schema}
    discover(daemon, {"git": repository.url}, backend_config=backend)
    daemon.start(drift="0").reaches("mail", "synced")
    repository.commit({"apps/mail": None, "apps/post/main.tf": main}, TRAILER)
    offers(daemon, "mail", "mail", "post")
    offers(daemon, "post", "mail", "post", status)
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    assert daemon.lines("server.log") == ["created"]

    # Only the rename lets a state follow its backend block unasked.
    discover(daemon, {"git": repository.url}, backend_config=backend | {"schema_name": "third"})
    daemon.wait(lambda: "backend has changed" in summary(daemon, "post")["reason"])


def test_a_command_sees_a_rename_that_the_daemon_has_not(daemon, repository):
    repository.commit({"apps/mail/main.tf": job("server")})
    discover(daemon, {"git": repository.url}).once()
    repository.commit({"apps/mail": None, "apps/post/main.tf": job("server")})
    assert "reconciler rename mail post" in daemon.command("plan", "--stack", "post").stdout
    daemon.command("apply", "--stack", "post", "-auto-approve", code=1)
    assert daemon.lines("server.log") == ["created"]


def test_a_rename_that_was_cut_off_applies_nothing_and_can_be_repeated(daemon, repository):
    repository.commit({"apps/mail/main.tf": RECEIPT})
    discover(daemon, {"git": repository.url}).once()
    repository.commit({"apps/mail": None, "apps/post/main.tf": RECEIPT}, TRAILER)
    daemon.start(drift="0")
    offers(daemon, "post", "mail", "post")
    with failing_at_the_last_step(daemon):
        assert "not finished" in daemon.command("rename", "mail", "post", code=1).stderr
        daemon.kill()
    assert (daemon.data / "stacks" / "post" / "terraform.tfstate").exists()

    daemon.start(drift="0")
    for name in ("mail", "post"):
        offers(daemon, name, "mail", "post", "stalled")
    daemon.command("rename", "mail", "post")
    daemon.wait(lambda: names(daemon) == {"post": "synced"})
    repository.commit({"apps/post/main.tf": job("other")})
    daemon.wait(lambda: daemon.lines("server.log") == ["created", "destroyed 42"])


def test_a_rename_is_refused_where_it_could_lose_something(daemon, repository):
    slow = job("server", create=gate("server"))
    repository.commit({"apps/mail/main.tf": slow, "apps/kept/main.tf": job("kept")})
    discover(daemon, {"git": repository.url}).start(drift="0").reaches("kept", "synced")
    daemon.wait(lambda: daemon.lines("server.log"))
    repository.commit({"apps/mail": None, "apps/post/main.tf": slow})
    daemon.wait(lambda: "post" in names(daemon))
    offers(daemon, "post", "mail", "post")

    def refusal(old, new):
        return daemon.command("rename", old, new, code=1).stderr

    assert "being applied" in refusal("mail", "post")
    write_files(daemon.out, {"server.go": ""})
    offers(daemon, "mail", "mail", "post")
    assert "still has a configuration" in refusal("kept", "post")
    assert "has no configuration" in refusal("mail", "mail")
    assert 'Did you mean "post"' in refusal("mail", "posts")
    assert daemon.lines("server.log") == ["started"]

    homes = daemon.data / "stacks"
    foreign = json.loads((homes / "kept" / "terraform.tfstate").read_text()) | {"lineage": "other"}
    write_files(homes, {"post/terraform.tfstate": json.dumps(foreign)})
    assert "state of its own" in refusal("mail", "post")
    assert (homes / "mail" / "terraform.tfstate").exists()
