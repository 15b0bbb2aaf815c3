"""Which changes of a source start a run of a stack, and which make a new revision of it."""

import shutil

from tests.rigs.stacks import OUT, job

STEP = job("step", trigger="${uuid()}", create="cat ../../playbooks/site.yml >> $OUT/step.log")


def test_a_step_runs_again_for_its_inputs_alone_and_without_its_data_directory(daemon, repository):
    state = daemon.out / "state"
    backend = f'terraform {{\n backend "local" {{ path = "{state}" }}\n}}\n'
    files = {
        "envs/prod/main.tf": backend + STEP,
        "playbooks/site.yml": "one\n",
        "roles/a/x.yml": "",
    }
    stack = {"name": "prod", "source": "infra", "path": "envs/prod", "watch": ["roles/*/*.yml"]}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    first = repository.commit(files)
    daemon.start(drift="0").reaches("prod", "synced", first)
    inputs = ["envs/prod", "playbooks/site.yml", "roles/*/*.yml"]
    assert daemon.api("stacks/prod")["inputs"] == inputs
    assert "\n".join(["Inputs", *inputs]) in daemon.command("status", "prod").stdout

    for change in ({"playbooks/site.yml": "two\n"}, {"roles/b/new.yml": ""}):
        daemon.reaches("prod", "synced", repository.commit(change))
    others = {"envs/dev/main.tf": "", "roles/a/README": "", "playbooks/other.yml": ""}
    daemon.reaches("prod", "synced", repository.commit(others))
    assert daemon.metric("runs_total", trigger="revision") == 2
    log = ["one", "destroyed", "two", "destroyed", "two"]
    assert daemon.lines("step.log") == log

    daemon.stop()
    shutil.rmtree(daemon.data)
    daemon.once()
    assert daemon.lines("step.log") == log


def test_variables_that_the_apply_writes_are_planned_without_a_new_revision(daemon, tmp_path):
    folder = tmp_path / "stack"
    folder.mkdir()
    (folder / "made.auto.tfvars").write_text('made = "never"\n')
    (folder / "hosts").write_text("first\n")
    (folder / "main.tf").write_text(
        OUT
        + job("step", trigger="${uuid()}", create="cat hosts >> $OUT/step.log")
        + """
        variable "made" {}
        resource "local_file" "variables" {
          filename = "made.auto.tfvars"
          content  = "made = \\"${uuid()}\\"\\n"
        }
        resource "local_file" "seen" {
          filename = "${var.out}/seen"
          content  = "made = \\"${var.made}\\"\\n"
        }"""
    )

    def has_settled():
        return daemon.lines("seen") == (folder / "made.auto.tfvars").read_text().splitlines()

    daemon.start(folder, drift="0")
    daemon.wait(lambda: has_settled() and "never" not in daemon.lines("seen")[0])
    daemon.reaches("stack", "synced")
    assert daemon.lines("step.log") == ["first"]

    made = daemon.lines("seen")
    (folder / "hosts").write_text("second\n")
    daemon.wait(lambda: daemon.lines("seen") not in ([], made) and has_settled())
    daemon.reaches("stack", "synced")
    assert daemon.lines("step.log") == ["first", "destroyed", "second"]
