"""`reconciler run DIRECTORY`, which shares its state with the command line."""

import json
import shutil
from pathlib import Path

import pytest

from tests.rigs.git import write_files
from tests.rigs.stacks import OUT, file, job

EXAMPLE = Path(__file__).parents[2] / "config" / "stack"


@pytest.fixture
def lab(tmp_path):
    write_files(tmp_path / "lab", {"main.tf": OUT + file("page") + job("server")})
    return tmp_path / "lab"


@pytest.mark.no_fork
def test_the_example_does_what_its_comments_say(daemon, tmp_path):
    stack = tmp_path / "stack"
    shutil.copytree(
        EXAMPLE, stack, ignore=shutil.ignore_patterns("out", ".terraform", "*.tfstate*")
    )
    page, log = stack / "out" / "index.html", stack / "out" / "service.log"

    def edit(name, old, new):
        runs = daemon.metric("runs_total", trigger="revision")
        write_files(stack, {name: (stack / name).read_text().replace(old, new)})
        daemon.wait(lambda: daemon.metric("runs_total", trigger="revision") > runs)

    daemon.start(stack, poll=None).reaches("stack", "synced")
    page.unlink()
    daemon.wait(lambda: "Hello" in page.read_text())
    edit("service.tf", "Edits to", "Changes to")
    assert log.read_text() == "deployed web\n"
    edit("main.tf", "Hello", "Goodbye")
    assert "Goodbye" in page.read_text()
    write_files(stack, {"service.tf": None, "scripts": None})
    daemon.wait(lambda: daemon.metric("managed_resources") == 2)
    daemon.checks("stack")
    assert log.read_text() == "deployed web\ntore down web\n" * 2
    assert not (stack / "scripts").exists()


def test_stray_files_and_the_stacks_own_writes_start_no_run(daemon, lab):
    write_files(lab, {"own.tf": job("own", create="date >> notes.txt")})
    daemon.start(lab).reaches("lab", "synced")
    write_files(lab, {".main.tf.swp": "x", "main.tf~": "x", "#main.tf#": "x"})
    daemon.checks("lab", 4)
    assert daemon.metric("runs_total", trigger="revision") == 0
    assert "No changes" in daemon.command("plan", cwd=lab).stdout
    assert "terraform_data.own" in daemon.command("state", "list", "--stack", "lab").stdout


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda state: None, "has vanished"),
        (lambda state: state | {"serial": 0, "resources": []}, "is older than before"),
        (lambda state: state | {"lineage": "other", "resources": []}, "was replaced"),
    ],
)
def test_a_state_that_is_not_the_one_last_seen_is_no_fresh_start(daemon, lab, spoil, complaint):
    daemon.once(lab)
    original = (lab / "terraform.tfstate").read_text()
    spoilt = spoil(json.loads(original))
    write_files(lab, {"terraform.tfstate": spoilt and json.dumps(spoilt)})
    said = daemon.once(lab, code=1).stderr
    assert complaint in said and "resume --accept lab" in said

    write_files(lab, {"terraform.tfstate": original})
    daemon.once(lab)
    assert daemon.lines("server.log") == ["created"]


def test_accepting_takes_a_vanished_state_as_it_is_and_only_once(daemon, lab):
    daemon.start(lab).reaches("lab", "synced")
    (lab / "terraform.tfstate").unlink()
    daemon.reaches("lab", "stalled")
    assert "but it is stalled" in daemon.command("resume", "lab").stdout
    assert daemon.command("resume", "lab", "--accept").stdout == "lab: resumed.\n"
    daemon.reaches("lab", "synced")
    (lab / "terraform.tfstate").unlink()
    daemon.reaches("lab", "stalled")
    assert daemon.lines("server.log") == ["created", "created"]


def test_a_name_reused_for_another_source_stops_the_stack(daemon, lab, tmp_path):
    daemon.once(lab)
    write_files(tmp_path / "other", {"main.tf": job("other")})
    assert "another source" in daemon.once("other", "--name", "lab", code=1).stderr
    assert not daemon.lines("other.log")


def test_a_copied_folder_does_not_get_to_use_the_state_that_came_with_it(daemon, lab, tmp_path):
    daemon.once(lab)
    shutil.copytree(lab, tmp_path / "copy")
    write_files(tmp_path / "copy", {"main.tf": OUT + file("page")})
    assert "The stack lab has the same state" in daemon.once("copy", code=1).stderr
    assert daemon.lines("server.log") == ["created"]


def test_someone_who_keeps_changing_an_object_is_left_to_it(daemon, lab):
    # Whatever heals the page spoils it again.
    spoiler = job("spoiler", create="echo mine > $OUT/page", more="depends_on = [local_file.page]")
    spoiler = spoiler.replace('"1"', "local_file.page.id")
    write_files(lab, {"spoiler.tf": spoiler})
    daemon.start(lab, drift="100ms").reaches("lab", "drifted")
    daemon.checks("lab", 3)
    assert daemon.metric("runs_total", trigger="timer", outcome="applied") == 5
    assert daemon.metric("resource_drift", address="local_file.page") == 1
    assert "keeps changing local_file.page" in daemon.events("drifted")[0]["detail"]

    write_files(lab, {"spoiler.tf": None})
    daemon.reaches("lab", "synced")
    assert daemon.lines("page") == ["one"]
    assert daemon.metric("resource_drift") is None


def test_drift_stays_reported_when_healing_it_fails(daemon, lab):
    check = 'provisioner "local-exec" { command = "test ! -e $OUT/broken" }\n}'
    write_files(lab, {"main.tf": OUT + file("page").replace("\n}", "\n" + check)})
    daemon.start(lab, drift="100ms").reaches("lab", "synced")
    write_files(daemon.out, {"broken": "", "page": None})
    daemon.reaches("lab", "stalled")
    daemon.checks("lab")
    assert daemon.metric("resource_drift", address="local_file.page", kind="deleted") == 1
    assert (daemon.metric("drift_detected_total"), daemon.metric("drift_healed_total")) == (1, 0)

    (daemon.out / "broken").unlink()
    daemon.command("sync", "lab")
    daemon.reaches("lab", "synced")
    assert (daemon.metric("drifted_resources"), daemon.metric("drift_healed_total")) == (0, 1)


def test_once_names_the_paused_stack_that_it_skips(daemon, lab):
    daemon.start(lab).reaches("lab", "synced")
    daemon.command("pause", "lab")
    daemon.stop()
    assert "skipped, because it is paused" in daemon.command("run", lab, "--once", code=2).stderr


def test_status_warns_of_settings_that_are_not_in_force(daemon, lab):
    sources, stack = {"lab": {"directory": str(lab)}}, {"name": "lab", "source": "lab"}
    daemon.configure(sources=sources, stacks=[stack])
    daemon.start().reaches("lab", "synced")
    assert daemon.command("status").stderr == ""
    daemon.configure(sources=sources, stacks=[stack | {"policy": {"mode": "aprove"}}])
    daemon.wait(lambda: "stacks[0].policy.mode" in daemon.command("status").stderr)
    assert "the old settings apply" in daemon.command("status", "lab").stderr
    daemon.configure(sources=sources, stacks=[stack], concurrency=3)
    daemon.wait(lambda: "need a restart\n\nconcurrency" in daemon.command("status").stderr)


def test_a_second_daemon_on_the_data_directory_is_refused(daemon, lab):
    daemon.start(lab)
    said = daemon.once(lab, code=1).stderr
    assert f"It is process {daemon.process.pid}" in said
    for name in ("token", "reconciler.db", "daemon.json"):
        assert (daemon.data / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Nothing to run"),
        (["missing"], "There is no directory missing"),
        ([__file__], "For a settings file, use --config"),
        (["lab", "--config", "x.yaml"], "either SOURCE or --config"),
        (["--config", "x.yaml"], "x.yaml cannot be read"),
        (["lab", "--poll", "15"], "with its unit"),
        (["lab", "--listen", "8640"], "HOST:PORT"),
        (["lab", "--path", "../x"], "from the root of the source"),
        (["lab", "--name", "a/b"], "A name may have"),
        (["lab", "--path", "typo"], "typo"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(daemon, lab, arguments, complaint):
    assert complaint in daemon.command("run", *arguments, "--once", code=1).stderr
    assert not daemon.lines("server.log")


def test_an_edit_saved_during_an_apply_does_not_fail_it(daemon, lab):
    half_an_edit = job("editor", create="echo 'locals {' > new.tf; echo last words")
    write_files(lab, {"editor.tf": half_an_edit})
    said = daemon.command("run", lab, "--once", code=None).stderr
    events = [json.loads(line) for line in said.splitlines()]
    assert "last words" in [event.get("line") for event in events]
    ends = [event["event"] for event in events if event["event"] in ("applied", "failed")]
    assert ends[0] == "applied"
