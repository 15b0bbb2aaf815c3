"""What happens to commands when the process that started them is killed."""

import os
import signal
import subprocess

from tests.rigs.command import PROGRAM, Project, environment
from tests.rigs.daemon import eventually
from tests.rigs.processes import is_running

MAIN = """
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "sleep 100 > /dev/null 2>&1 & echo $! > $OUT/service" }
  provisioner "local-exec" { command = "seq 20000; sleep 100 & echo $! > $OUT/running; wait" }
}
"""
"""`seq` prints more than a pipe holds, so it ends only once the command is being followed."""


def check_after(kill, folder):
    running = int(eventually((folder / "running").read_text))
    service = int((folder / "service").read_text())
    try:
        kill()
        eventually(lambda: not is_running(running))
        assert is_running(service)
    finally:
        os.kill(service, signal.SIGKILL)


def test_a_killed_command_takes_only_what_still_runs(tmp_path):
    project = Project(tmp_path)
    project.write(MAIN)
    env = environment(project.env | {"OUT": str(tmp_path)})
    with subprocess.Popen([PROGRAM, "apply", "-auto-approve"], cwd=project.path, env=env) as apply:
        check_after(apply.kill, tmp_path)


def test_so_does_a_killed_worker(daemon, repository):
    repository.commit({"main.tf": MAIN})
    stack = {"name": "a", "source": "s", "retry": {"attempts": 1}}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack], workers=1)
    daemon.start()
    check_after(lambda: [os.kill(pid, signal.SIGKILL) for pid in daemon.workers()], daemon.out)
