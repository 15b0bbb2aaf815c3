import json
import os
import signal
import subprocess
import threading

import psutil

from reconciler.cli.output.progress import observing
from reconciler.engine.events import OperationStarted
from reconciler.engine.plan import Action
from reconciler.language.address_parsing import parse_instance
from reconciler.state.model import ObjectKey
from tests.rigs.command import PROGRAM, environment
from tests.rigs.daemon import eventually

ONE = 'resource "terraform_data" "a" { input = "x" }\n'
WAITING = """
resource "terraform_data" "first" {
  provisioner "local-exec" {
    command = "echo wait''ing; until [ -e go ]; do sleep 0.05; done"
  }
}
resource "terraform_data" "second" { depends_on = [terraform_data.first] }
"""


def test_from_plan_to_destroy(project):
    project.write(ONE + 'output "o" { value = terraform_data.a.output }')
    planned = project.run("plan", "-detailed-exitcode", "-out=saved", code=2).stdout
    assert "# terraform_data.a will be created" in planned and "\x1b" not in planned
    assert "Plan: 1 to add, 0 to change, 0 to destroy." in planned
    assert project.run("show", "saved").stdout in planned
    applied = project.run("apply", "saved").stdout
    assert "Apply complete! Resources: 1 added" in applied and 'o = "x"' in applied
    assert "stale" in project.run("apply", "saved", code=1).stderr.lower()
    assert "No changes." in project.run("plan", "-detailed-exitcode").stdout
    assert "as requested" in project.run("plan", "-replace=terraform_data.a").stdout
    assert "1 destroyed" in project.run("destroy", "-auto-approve").stdout


def test_the_plan_says_why_and_which_provisioners_run(project):
    project.apply("""
        resource "terraform_data" "gone" {
          provisioner "local-exec" {
            when    = destroy
            command = "true"
          }
        }
        resource "terraform_data" "old" { triggers_replace = 1 }
        resource "local_file" "f" {
          filename = "f.txt"
          content  = "wanted"
        }
    """)
    (project.path / "f.txt").unlink()
    project.write("""
        resource "terraform_data" "new" { triggers_replace = 2 }
        moved {
          from = terraform_data.old
          to   = terraform_data.new
        }
        resource "local_file" "f" {
          filename = "f.txt"
          content  = "wanted"
        }
    """)
    planned = project.run("plan").stdout
    for expected in (
        "Provider hashicorp/local: built in",
        "# local_file.f has been deleted",
        "# (because terraform_data.gone is not in configuration)",
        '# destroy-time provisioner "local-exec" will run, as last applied',
        "# (moved from terraform_data.old)",
        "~ triggers_replace = 1 -> 2 # forces replacement",
    ):
        assert expected in planned


def test_without_a_terminal_nothing_is_asked_or_changed(project):
    project.write(ONE)
    assert "--auto-approve" in project.run("apply", stdin="yes\n", code=1).stderr
    assert project.run("state", "list").stdout == ""
    project.write('variable "size" {}', "variables.tf")
    assert '"size"' in project.run("plan", stdin="3\n", code=1).stderr


def test_on_a_terminal_it_asks_once_for_a_variable_and_before_applying(project):
    project.write(ONE + 'variable "v" { description = "Any word" }\noutput "v" { value = var.v }')
    for answer, code, ending in (("y", 1, "Cancelled"), ("yes", 0, 'v = "typed"')):
        with project.on_terminal("apply") as terminal:
            terminal.expect("Any word")
            terminal.type("typed")
            terminal.expect("Only 'yes' will be accepted.")
            terminal.type(answer)
            assert terminal.finish() == code
        assert ending in terminal.screen and "\x1b[32m+\x1b[0m" in terminal.screen


def test_colours_can_be_turned_off(project):
    project.write(ONE)
    for flags, env in ((["-no-color"], {}), ([], {"NO_COLOR": "1"})):
        with project.on_terminal("plan", *flags, env=env) as terminal:
            assert terminal.finish() == 0
        assert "\x1b" not in terminal.screen


def test_an_interrupt_at_the_question_changes_nothing(project):
    project.write(ONE)
    with project.on_terminal("apply") as terminal:
        terminal.expect("Enter a value")
        # Python's `input` misses a signal that comes just before its read begins.
        eventually(lambda: psutil.Process(terminal.process.pid).status() == psutil.STATUS_SLEEPING)
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == 130
    assert project.run("state", "list").stdout == ""


def test_the_first_signal_lets_running_work_finish(project):
    project.write(WAITING)
    with project.on_terminal("apply", "-auto-approve") as terminal:
        terminal.expect("waiting")
        terminal.process.terminate()
        terminal.expect("Stopping")
        project.write("", "go")
        assert terminal.finish() == 1
    assert "interrupted" in terminal.screen
    assert "Plan: 1 to add, 0 to change, 0 to destroy." in project.run("plan").stdout


def test_the_second_signal_ends_it_and_the_object_is_still_recorded(project):
    project.write(WAITING)
    with project.on_terminal("apply", "-auto-approve") as terminal:
        for cue in ("waiting", "Stopping"):
            terminal.expect(cue)
            terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == 1
    assert "terraform_data.first is tainted" in project.run("plan").stdout


def test_an_apply_outlives_its_reader(project):
    project.write(WAITING)
    with subprocess.Popen(
        [PROGRAM, "apply", "-auto-approve"],
        cwd=project.path,
        env=environment(project.env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert any(b"waiting" in line for line in process.stdout)
        process.stdout.close()
        project.write("", "go")
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE
    assert "No changes." in project.run("plan").stdout


def test_a_long_operation_is_mentioned_again():
    reminded = threading.Event()

    class View:
        def event(self, event):
            pass

        def still_running(self, operation, seconds):
            self.operation = operation
            reminded.set()

    view = View()
    started = OperationStarted(ObjectKey(parse_instance("a.b")), Action.CREATE)
    with observing(view, every=0.01) as observe:
        observe(started)
        assert reminded.wait(60)
    assert view.operation is started


def test_json_lines_tell_the_whole_run_errors_included(project):
    project.write("""
        resource "terraform_data" "a" {
          provisioner "local-exec" { command = "echo said; exit 3" }
        }
    """)
    done = project.run("apply", "-json", "-auto-approve", code=1)
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert list(dict.fromkeys(message["type"] for message in messages)) == [
        *("version", "planned_change", "change_summary", "apply_start", "provision_start"),
        *("provision_progress", "provision_errored", "apply_errored", "diagnostic"),
    ]
    assert messages[1]["change"]["resource"]["addr"] == "terraform_data.a"
    assert messages[-1]["diagnostic"]["range"]["filename"] == "main.tf"
    assert done.stderr == ""


def test_an_error_underlines_its_place(project):
    project.write('output "o" {\n\tvalue = ["日本", local.missing]\n}\n')
    assert (
        "  on main.tf line 2:\n"
        '   2:   value = ["日本", local.missing]\n'
        "                         ^^^^^^^^^^^^^\n"
    ) in project.run("plan", code=1).stderr
    report = json.loads(project.run("validate", "-json", code=1).stdout)
    assert (report["valid"], report["error_count"]) == (False, 1)
    assert report["diagnostics"][0]["range"]["start"]["line"] == 2


def test_a_file_that_cannot_be_written_is_named(project):
    project.write(ONE)
    missing = os.path.join("main.tf", "saved")
    assert "main.tf" in project.run("plan", "-out", missing, code=1).stderr


def test_closed_streams_do_no_harm(project):
    project.write(ONE)
    line = f"'{PROGRAM}' apply -auto-approve <&- >&- 2>&-"
    subprocess.run(line, shell=True, cwd=project.path, env=environment(project.env), check=True)
    project.run("plan", "-detailed-exitcode")


def test_a_target_limits_the_plan_and_says_so(project):
    project.write(ONE + 'resource "terraform_data" "b" {}')
    done = project.run("plan", "-target", "terraform_data.b", "-compact-warnings")
    assert "Plan: 1 to add" in done.stdout
    assert done.stderr == "Warning: Resource targeting is in effect\n"


def test_a_plan_of_a_daemons_stack_ends_with_the_verdict(project):
    project.write('variable "size" {}\n' + ONE.replace('"x"', "var.size"), "infra/main.tf")
    settings = {
        "data_dir": str(project.path / "data"),
        "sources": {"infra": {"directory": str(project.path / "infra")}},
        "stacks": [
            {
                "name": "app",
                "source": "infra",
                "variables": {"size": 3},
                "policy": {"mode": "approve"},
            }
        ],
    }
    project.write(json.dumps(settings), "settings.yaml")
    planned = project.run("plan", "--config=settings.yaml", "--stack=app").stdout
    assert "+ input  = 3" in planned and "Verdict: hold" in planned
