"""Damaged files get a refusal or are done without, and never a traceback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hardening.mishaps import running
from tests.rigs.command import Project, environment
from tests.rigs.git import write_files


def test_no_damage_gives_a_fault():
    done = subprocess.run(
        [sys.executable, "-m", "tests.hardening.fuzz", "1", "80"],
        cwd=Path(__file__).parents[2],
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_saved_plan_that_was_changed_is_not_applied(tmp_path):
    project = Project(tmp_path)
    project.write('resource "terraform_data" "x" { input = "approved" }')
    project.run("plan", "-out=saved")
    saved = project.path / "saved"
    saved.write_bytes(saved.read_bytes().replace(b"approved", b"tampered"))
    assert "is damaged" in project.run("apply", "saved", code=1).stderr


def test_a_teardown_does_without_a_damaged_snapshot(tmp_path):
    project = Project(tmp_path)
    write_files(project.path, {"notes": "whole"})
    project.apply(running('when = destroy\ncommand = "cat notes > seen || true"'))
    for copy in project.path.glob(".terraform/**/snapshots/*"):
        copy.write_bytes(copy.read_bytes()[:3])
    write_files(project.path, {"notes": None})
    project.apply("")
    assert (project.path / "seen").read_text() == ""


def test_a_teardown_restores_a_file_whose_name_is_not_text(tmp_path):
    project, name = Project(tmp_path), os.fsdecode(b"caf\xe9")
    write_files(project.path, {name: "whole"})
    project.apply(running('when = destroy\ncommand = "cat caf* > seen"'))
    write_files(project.path, {name: None})
    project.apply("")
    assert (project.path / "seen").read_text() == "whole"


@pytest.mark.parametrize("text", ["a\0", "\ud800"])
def test_settings_with_impossible_text_are_refused(daemon, text):
    daemon.configure(sources={"s": {"directory": text}}, stacks=[{"name": "a", "source": "s"}])
    assert "Invalid text in the settings" in daemon.once(code=1).stderr


def test_the_environment_need_not_be_text(daemon, repository):
    repository.commit({"main.tf": running('command = "printf %s $ODD > $OUT/odd"')})
    daemon.env["ODD"] = os.fsdecode(b"caf\xe9")
    daemon.once(repository.url)
    assert (daemon.out / "odd").read_bytes() == b"caf\xe9"
