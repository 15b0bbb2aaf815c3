"""Input past a limit is refused with its place, within 2 GB, and harms nothing else."""

import resource
import sys

import pytest

from tests.hardening.excesses import FOLDERS, REFUSALS, block
from tests.rigs.command import Project
from tests.rigs.git import write_files
from tests.rigs.stacks import OUT, file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
ENDLESS = block('provisioner "local-exec" { command = "yes | head -c 100000000; exit 3" }')


@pytest.fixture(autouse=True)
def _memory_cap():
    """Each process that the test starts inherits it."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.mark.parametrize("name", FOLDERS)
def test_the_command_refuses(tmp_path, name):
    project = Project(tmp_path)
    write_files(project.path, FOLDERS[name])
    said = project.run("plan", code=1).stderr
    assert REFUSALS[name] in said
    assert "main.tf" in said or "on f line 1" in said
    assert len(said) < 100_000


@pytest.mark.slow
def test_the_daemon_and_its_other_stack_go_on(daemon, repository):
    folders = FOLDERS | {"endless": {"main.tf": ENDLESS}, "good": {"main.tf": OUT + file("a", "1")}}
    repository.commit({f"{n}/{f}": t for n, files in folders.items() for f, t in files.items()})
    stack = {"name": "{dir}", "source": "s", "discover": "*", "retry": {"attempts": 1}}
    # Limits are for one run. Some of these take 600 MB, and those that run at once add up.
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack], concurrency=2)
    daemon.start(drift="0")
    for name, refusal in (REFUSALS | {"errors": "more errors", "endless": "exit status 3"}).items():
        daemon.wait(lambda name=name: daemon.status(name) in ("failed", "stalled"))
        assert refusal in str(daemon.api(f"stacks/{name}")), name
    daemon.reaches("good", "synced", repository.commit({"good/main.tf": OUT + file("a", "2")}))
    assert daemon.lines("a") == ["2"]
    daemon.stop()
