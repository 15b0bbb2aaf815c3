import os
import subprocess
import sys

import pytest

from reconciler.system import processes
from tests.rigs.daemon import eventually
from tests.rigs.processes import is_running

PATH = {"PATH": os.defpath}
PARENT = """
import sys
from reconciler.system import processes
child = processes.start(["/bin/sleep", "100"], {})
with processes.guarded(child, sys.argv[1]):
    print(child.pid, flush=True)
    child.wait()
"""


def test_a_command_gets_its_input_and_only_the_given_environment(monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    script = 'cat; echo "$GIVEN$INHERITED" >&2; exit 3'
    done = processes.run(["sh", "-c", script], PATH | {"GIVEN": "mine"}, 60, b"fed")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"fed", b"mine\n")


def test_a_timeout_ends_the_children_of_the_command_too():
    with pytest.raises(subprocess.TimeoutExpired) as expired:
        processes.run(["sh", "-c", "sleep 100 & echo $!; wait"], PATH, 1)
    eventually(lambda: not is_running(int(expired.value.output)))


def test_a_killed_parent_leaves_neither_child_nor_scratch_folder(tmp_path):
    scratch, neighbour = tmp_path / "it's a *", tmp_path / "it's a neighbour"
    scratch.mkdir()
    neighbour.mkdir()
    command = [sys.executable, "-c", PARENT, scratch]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        parent.kill()
    eventually(lambda: not is_running(child) and not scratch.exists())
    assert neighbour.exists()
