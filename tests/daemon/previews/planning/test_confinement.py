"""What the program of an allowed preview can do to its own daemon, on the real external plugin."""

import json
import os
import pickle
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import landlockpy
import psutil
import pytest

from reconciler.daemon.previews.planning import planner
from reconciler.daemon.previews.planning.messages import Limits
from reconciler.system.limits import MIB
from tests.rigs.daemon import eventually
from tests.rigs.plugins import real_plugin
from tests.rigs.preview_planning import Previews, changes, text_of

pytestmark = pytest.mark.no_fork

SECRETS = {"OWN_KEY": "own-credential-1", "INHERITED": "inherited-value-2", "HOOK": "hook-secret-3"}
BASE = """
resource "terraform_data" "a" { input = "own-credential-1" }
data "external" "warm" { program = ["echo", "{}"] }
"""
PROBE = """
import ctypes, errno, fcntl, json, os, resource, socket
def connect(path):
    socket.socket(socket.AF_UNIX).connect(path)
def attempt(code):
    try:
        return str(eval(code))
    except OSError as failure:
        return errno.errorcode[failure.errno]
print(json.dumps({name: attempt(code) for name, code in json.load(open("attempts.json")).items()}))
"""
DENIED = ("EACCES", "EPERM")


def running(script):
    block = f'data "external" "p" {{ program = ["{sys.executable}", "probe.py"] }}\n'
    output = 'output "p" { value = data.external.p.result }'
    return {"app/probe.tf": block + output, "app/probe.py": script}


def attempt(rig, attempts, **options):
    files = running(PROBE) | {"app/attempts.json": json.dumps(attempts)}
    preview = rig.plan(files, allowed=True, **options)
    assert changes(preview) == {}
    lines = "\n".join(line.text for line in preview.plan.outputs)
    assert SECRETS["OWN_KEY"] not in lines
    return dict(re.findall(r'\+ "?(\w+)"? += "(.*)"', lines))


def files_in(folder):
    """What the daemon keeps for its stacks, and in its cache."""
    found = [path for name in ("stacks", "cache/providers") for path in (folder / name).rglob("*")]
    return {p: (p.read_bytes(), p.stat().st_mode) for p in found if p.is_file()}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    real_plugin("external")
    with closing(Previews(tmp_path_factory.mktemp("confined"))) as made:
        folder, daemon = made.daemon.folder, made.daemon
        (folder / "secret").write_text("a-token-that-is-long-enough")
        (folder / "identity").write_text("for-previews")
        (folder / ".aws").mkdir()
        (folder / ".aws/credentials").write_text("[prod]\nid = one\n[reader]\nid = two\n")
        daemon.env |= SECRETS | {"HOME": str(folder)}
        preview_env = {"IDENTITY": str(folder / "identity"), "AWS_PROFILE": "reader"}
        app = {"env": {"OWN": {"env": "OWN_KEY"}}, "preview_env": preview_env}
        other = {"secret_variables": {"x": {"env": "HOOK"}}}
        yield made.start(
            {"app/main.tf": BASE, "other/main.tf": 'variable "x" {}\noutput "a" { value = 1 }'},
            [{"name": "app", "path": "app", **app}, {"name": "other", "path": "other", **other}],
            tokens={"ci": {"secret": {"file": str(folder / "secret")}}},
        )


@pytest.fixture(scope="module")
def results(rig):
    data, pid = rig.daemon.data, rig.daemon.process.pid
    state = str(data / "stacks/app/terraform.tfstate")
    started = psutil.Process(pid).children(recursive=True)
    plugin = next(each for each in started if "terraform-provider" in each.cmdline()[0])
    sockets = Path(plugin.environ()["PLUGIN_UNIX_SOCKET_DIR"])
    worker, abstract = rig.daemon.workers()[0], f"\0reconciler-test-{os.getpid()}"
    reading = {
        "token": data / "token",
        "secret": rig.daemon.folder / "secret",
        "settings": rig.daemon.config,
        "database": data / "reconciler.db",
        "other_state": data / "stacks/other/terraform.tfstate",
        "git_cache": data / "sources/infra/cache.git/HEAD",
        "environment_of_daemon": f"/proc/{pid}/environ",
        "memory_of_worker": f"/proc/{worker}/mem",
        "socket_of_worker": f"/proc/{worker}/fd/{psutil.Process(worker).cmdline()[-2]}",
        "list_of_sockets": "/proc/net/unix",
    }
    attempts = {f"read_{name}": f"open({str(path)!r}).close()" for name, path in reading.items()}
    attempts |= {
        "list_data": f"os.listdir({str(data)!r})",
        "list_plugin_sockets": f"os.listdir({str(sockets)!r})",
        "ask_for_sockets": "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 4)",
        "write_state": f"open({state!r}, 'a')",
        "truncate_state": f"os.truncate({state!r}, 0)",
        "remove_state": f"os.unlink({state!r})",
        "write_cache": f"open({str(data / 'cache/new')!r}, 'w')",
        "write_store": f"open({str(data / 'sources/infra/previews/_7/store-1/new')!r}, 'w')",
        "signal_daemon": f"os.kill({pid}, 0)",
        "limit_daemon": f"resource.prlimit({pid}, resource.RLIMIT_CORE)",
        "renice_daemon": f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        "raise_priority": "os.nice(-1)",
        "lease_a_file": "fcntl.fcntl(open('probe.py'), fcntl.F_SETLEASE, fcntl.F_RDLCK)",
        "connect_abstract": f"connect({abstract!r})",
    }
    if landlockpy.abi_version() >= 9:
        attempts["connect_plugin"] = f"connect({str(next(sockets.iterdir()))!r})"
    allowed = {
        "chmod": f"os.chmod({state!r}, 0)",
        "write_tree": "open('made.zip', 'w').close()",
        "niceness": "os.getpriority(os.PRIO_PROCESS, 0)",
        "names": "sorted(os.environ)",
        "identity": "open(os.environ['IDENTITY']).read()",
        "profiles": "open(os.path.expanduser('~/.aws/credentials')).read().split()",
    }
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(abstract)
        listening.listen()
        before = files_in(data)
        found = attempt(rig, attempts | allowed)
    return {name: found[name] for name in attempts}, found, files_in(data) == before


def test_it_reaches_nothing_of_the_daemon(results):
    assert {name: result for name, result in results[0].items() if result not in DENIED} == {}


def test_it_changes_nothing_but_its_own_tree(results, rig):
    _, found, is_unchanged = results
    assert is_unchanged and found["write_tree"] == "None"
    assert not list(rig.daemon.data.rglob("made.zip"))


def test_it_has_a_lower_priority(results):
    assert int(results[1]["niceness"]) == min(os.nice(0) + 10, 19)


def test_it_is_handed_no_key_but_that_of_its_own_stack(rig, monkeypatch):
    merged, jobs = rig.merge(rig.branch({"app/b.tf": "", "other/b.tf": ""})), []
    monkeypatch.setattr(planner, "_supervised", lambda job, _: jobs.append(job))
    for name in ("app", "other"):
        rig.planner.plan(merged, name)
    own, other = (one.job.stack_key for one in jobs)
    sent = pickle.dumps(jobs[0])
    assert own in sent and other not in sent and rig.key not in sent


def test_it_gets_only_the_credentials_for_previews(results):
    found = results[1]
    assert "'AWS_PROFILE'" in found["names"] and found["identity"] == "for-previews"
    assert not re.search("OWN|INHERITED|HOOK", found["names"])
    assert found["profiles"] == "['[reader]', 'id', '=', 'two']"


def test_it_gets_the_credentials_of_the_stack_where_the_settings_say_so(rig):
    attempts = {"names": "sorted(os.environ)", "own": "os.environ['OWN']"}
    found = attempt(rig, attempts, stack_credentials=True)
    assert "'INHERITED'" in found["names"] and "HOOK" not in found["names"]
    assert "'OWN'" in found["names"] and "own" not in found


def test_a_secret_that_it_was_not_given_is_masked_where_the_state_has_it(rig):
    preview = rig.plan({"app/main.tf": BASE.replace("own-credential-1", "other")})
    assert list(changes(preview)) == ["terraform_data.a"]
    assert SECRETS["OWN_KEY"] not in text_of(preview)


def test_nothing_runs_before_it_is_allowed(rig):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.create_connection({server.getsockname()}); print('{{}}')"
        assert rig.plan(running(script)).outcome == "waiting"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("limit", "script", "message"),
    [
        ({"seconds": 1}, "", "longer than 1 seconds"),
        ({"memory": 300 * MIB}, "x = b'x' * 400_000_000", "more than 300 MiB of memory"),
        ({"processes": 12}, "[os.fork() for _ in range(4)]", "more than 12 processes"),
        ({"disk": MIB}, "[open(f'{n}', 'w').write('x' * 500_000) for n in range(4)]", "than 1 MiB"),
        (
            {"message": MIB},
            "print('{\"a\": \"%s\"}' % ('x' * 2_000_000)); exit()",
            "limit is 1 MiB",
        ),
    ],
)
def test_it_is_ended_at_each_limit(rig, monkeypatch, limit, script, message):
    monkeypatch.setattr(rig.planner, "limits", Limits(**{"seconds": 80, "memory": 2**31} | limit))
    preview = rig.plan(running(f"import os, time\n{script}\ntime.sleep(100)"), allowed=True)
    assert preview.outcome == "failed" and message in preview.errors[0].text


def test_previews_take_turns_and_leave_no_process_behind(rig, monkeypatch):
    def detached():
        with suppress(psutil.NoSuchProcess):  # The daemon's calls of git come and go.
            found = psutil.Process().children(recursive=True)
            return [each for each in found if each.name() == "sleep"]

    monkeypatch.setattr(rig.planner, "_places", threading.Semaphore(1))
    script = "import os\nif os.fork(): os.wait()\nos.setsid()\nos.execvp('sleep', ['sleep', '100'])"
    merged, cancelled = rig.merge(rig.branch(running(script))), threading.Event()
    with ThreadPoolExecutor() as threads, ExitStack() as cleanup:
        cleanup.callback(cancelled.set)
        both = [threads.submit(rig.planner.plan, merged, "app", True, cancelled) for _ in "ab"]
        (sleeping,) = eventually(detached)
        assert len(list(rig.daemon.data.glob("sources/infra/previews/*/preview-*"))) == 1
        cancelled.set()
        assert all("cancelled" in each.result().errors[0].text for each in both)
    assert not sleeping.is_running()
    assert not list(rig.daemon.data.glob("sources/infra/previews/*/preview-*"))


def test_what_a_killed_daemon_left_goes_with_the_request(rig, monkeypatch):
    merged, jobs = rig.merge(rig.branch({"app/b.tf": ""})), []
    with monkeypatch.context() as killed:
        killed.setattr(planner, "_supervised", lambda job, _: jobs.append(job))
        killed.setattr(planner, "_remove", lambda _: None)
        rig.planner.plan(merged, "app")
    left = jobs[0].directory, jobs[0].temporary_directory
    assert all(map(Path.exists, left))
    rig.planner.remove(rig.poller, "7")
    assert not any(map(Path.exists, left))


def test_it_is_refused_where_it_cannot_be_confined(rig, monkeypatch):
    merged = rig.merge(rig.branch({"app/b.tf": ""}))
    monkeypatch.setattr(rig.resolved, "secret_files", [Path("/usr/share/token")])
    assert "which holds /usr/share/token" in rig.planner.plan(merged, "app").reasons[0]
    monkeypatch.setattr(landlockpy, "abi_version", lambda: 4)
    preview = rig.planner.plan(merged, "app")
    assert preview.outcome == "refused" and "Linux 6.12" in preview.reasons[0]
