"""The image, as it is built from the Dockerfile. One file, so that it is built once."""

# ruff: noqa: F811

import json
import signal

import pytest
import yaml

from tests.rigs.daemon import repository  # noqa: F401
from tests.rigs.git import write_files
from tests.rigs.image import DATA, ROOT, image, start, volume  # noqa: F401

# The first test waits for the build.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

STRANGER = "54321:54321"
KEPT = 'resource "terraform_data" "kept" {}\n'


def provisioned(command, teardown="true"):
    return f"""
resource "terraform_data" "service" {{
  provisioner "local-exec" {{
    command = {json.dumps(command)}
  }}
  provisioner "local-exec" {{
    when    = destroy
    command = {json.dumps(teardown)}
  }}
}}
"""


def is_synced(container):
    metrics = container.shell("curl --silent http://127.0.0.1:8640/metrics")
    return 'status="synced"} 1' in metrics


@pytest.fixture
def stack(tmp_path):
    write_files(tmp_path / "stack", {"main.tf": KEPT})
    return tmp_path / "stack"


@pytest.mark.parametrize("user", [None, STRANGER])
def test_a_commit_is_applied_and_a_deleted_block_torn_down(start, volume, repository, user):
    """From a read-only repository of another owner, by a second container on the same volume."""
    service = provisioned(f"echo up >> {DATA}/trace", "bash down.sh")
    repository.commit({"main.tf": KEPT})
    options = {"mounts": {DATA: volume, "/repo": (repository.path, "ro")}, "user": user}
    command = ["run", "/repo", "--ref", "main", "--poll", "200ms"]
    trace = volume / "trace"

    first = start(*command, **options).started()
    repository.commit({"service.tf": service, "down.sh": f"echo down >> {DATA}/trace"})
    first.wait(lambda: trace.read_text() == "up\n")
    first.signal(signal.SIGTERM)
    assert first.exit_code() == 0

    second = start(*command, **options).started()
    repository.commit({"service.tf": None, "down.sh": None})
    second.wait(lambda: trace.read_text() == "up\ndown\n" and is_synced(second))
    assert second.shell("reconciler state list --stack repo") == "terraform_data.kept"
    assert "synced" in second.shell("reconciler status")
    assert trace.stat().st_uid == (54321 if user else 10001)
    assert "Read-only file system" in second.execute("touch", "/var/tmp/x").stderr


@pytest.mark.parametrize("access", ["ro", "rw"])
def test_a_directory_of_another_owner_is_worked_on_as_a_copy(start, volume, stack, access):
    container = start("run", "/stack", "--once", mounts={DATA: volume, "/stack": (stack, access)})
    assert container.exit_code() == 0, container.log
    assert "kept" in (volume / "stacks/stack/terraform.tfstate").read_text()
    assert [file.name for file in stack.iterdir()] == ["main.tf"]


def test_the_compose_service_applies_the_example(start, volume):
    folder = ROOT / "config" / "compose"
    service = yaml.safe_load((folder / "compose.yaml").read_text())["services"]["reconciler"]
    mounts = {}
    for source, place, *access in (entry.split(":") for entry in service["volumes"]):
        mounts[place] = (folder / source, *access) if access else volume
    container = start(*service["command"], mounts=mounts).started()
    container.wait(lambda: is_synced(container))
    assert list(volume.glob("sources/*/stacks/*/tree/out/index.html"))


@pytest.mark.parametrize(
    ("mounts", "message"), [({}, "is not on a mounted volume"), ({DATA: "tmpfs"}, "is in memory")]
)
def test_state_is_not_kept_where_it_would_be_lost(start, stack, mounts, message):
    mounts = {"/stack": stack, **mounts}
    container = start("run", "/stack", mounts=mounts, read_only=False)
    assert container.exit_code() == 1
    assert message in container.log and "RECONCILER_REQUIRE_MOUNT=0" in container.log
    assert not list(container.image.root.glob(f".{DATA}/*"))


def test_a_trial_may_lose_its_state(start, stack):
    mounts, env = {"/stack": stack, DATA: "tmpfs"}, {"RECONCILER_REQUIRE_MOUNT": "0"}
    container = start("run", "/stack", "--once", mounts=mounts, env=env)
    assert container.exit_code() == 0, container.log


def test_orphans_are_reaped(start, volume, stack):
    orphan = "until [ -e /tmp/go ]; do sleep 0.1; done"
    command = f"setsid sh -c '{orphan}' >/dev/null 2>&1 & echo $! > /tmp/orphan"
    write_files(stack, {"main.tf": provisioned(command)})
    container = start("run", "/stack", mounts={DATA: volume, "/stack": stack}).started()
    container.wait(lambda: is_synced(container))
    process = "/proc/" + container.shell("cat /tmp/orphan")
    assert container.shell(f"grep PPid {process}/status").split() == ["PPid:", "1"]
    container.shell("touch /tmp/go")
    container.wait(lambda: container.execute("test", "-e", process).returncode)


def test_sigterm_lets_a_provisioner_finish(start, volume, stack):
    command = f"cd {DATA}; touch begun; until [ -e go ]; do sleep 0.1; done; touch ended"
    write_files(stack, {"main.tf": provisioned(command)})
    container = start("run", "/stack", mounts={DATA: volume, "/stack": stack})
    container.wait((volume / "begun").exists)
    container.signal(signal.SIGTERM)
    container.wait(lambda: '"stopping"' in container.log)
    (volume / "go").touch()
    assert container.exit_code() == 0, container.log
    state = json.loads((volume / "stacks/stack/terraform.tfstate").read_text())
    assert (volume / "ended").exists() and "status" not in state["resources"][0]["instances"][0]


@pytest.mark.parametrize("port", [None, 9000])
def test_the_default_command_listens_everywhere_and_is_healthy(start, volume, tmp_path, port):
    settings = {"sources": {}, "stacks": [], **({"listen": f"0.0.0.0:{port}"} if port else {})}
    write_files(tmp_path / "etc", {"reconciler.yaml": json.dumps(settings)})
    mounts = {DATA: volume, "/etc/reconciler": tmp_path / "etc"}
    container = start(mounts=mounts, env={"http_proxy": "http://127.0.0.1:1"}).started()
    container.wait(lambda: container.health() == 0)
    container.shell(f"curl --fail --noproxy '*' http://127.0.0.2:{port or 8640}/login")


def test_the_health_check_fails_without_a_daemon(start):
    assert start("sleep", "600", entry=[], mounts={}).health() == 1


def test_the_programs_work_for_any_user(start):
    container = start("sleep", "600", entry=[], mounts={}, user=STRANGER)
    container.shell("ssh-keygen -q -t ed25519 -N '' -f /tmp/key; whoami")
    assert "/home/reconciler/.ssh/known_hosts" in container.shell("ssh -G localhost")
    container.shell("git --version; gpg --version; gpgv --version")
    assert container.shell("grep CapEff /proc/self/status").split()[1] == "0" * 16


def test_every_module_imports_without_the_test_dependencies(start):
    script = """
import importlib, pkgutil, reconciler
for module in pkgutil.walk_packages(reconciler.__path__, "reconciler."):
    if not module.name.endswith(("migrations.env", "__main__")):
        importlib.import_module(module.name)
"""
    container = start("-c", script, entry=["/opt/reconciler/bin/python"], mounts={})
    assert container.exit_code() == 0, container.log


def test_nothing_is_compiled_or_built_at_the_start(start, stack):
    env = {"PYTHONVERBOSE": "1"}
    container = start("validate", "--chdir", "/stack", mounts={"/stack": stack}, env=env)
    assert container.exit_code() == 0, container.log[-2000:]
    loaded = [line for line in container.log.splitlines() if line.startswith("# code object from")]
    assert any("syntax/__pycache__/parser" in line for line in loaded)
    assert [line for line in loaded if ".pyc" not in line or "/lark/" in line] == []


def test_the_versions_are_the_pinned_ones(image):
    def normal(name):
        return name.lower().replace("_", "-").replace(".", "-")

    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {tuple(line.split()[0].split("==")) for line in lines if line[0] != "#"}
    folders = image.root.glob("opt/reconciler/lib/*/site-packages/*.dist-info")
    installed = {(normal(name), at) for name, at in (f.stem.split("-") for f in folders)}
    assert [name for name, _ in installed - pins] == ["reconciler"]
