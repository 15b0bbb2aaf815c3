"""Secrets are planted, things are made to fail, and everything that comes out is searched."""

import stat
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.hardening.mishaps import (
    FOLDERS,
    HEADER,
    KEY,
    MARK,
    SECRET,
    SUCCEED,
    connecting,
    leaks,
    running,
)
from tests.rigs.command import Project
from tests.rigs.git import write_files
from tests.rigs.git_http import serve_http
from tests.rigs.plugins import LAB, install_script, requiring
from tests.rigs.programs import require
from tests.rigs.ssh import Sshd

VARIABLES = {"TF_VAR_secret": SECRET, "TF_VAR_key": KEY, "TF_VAR_typed": SECRET}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received.append(f"{self.path.split('/')[1]} {body}")
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def all_leaks(daemon):
    paths = ["/", "/runs", "/metrics", "/api/v1/stacks", "/api/v1/sources", "/api/v1/runs"]
    for name in (stack["name"] for stack in daemon.api("stacks")):
        paths += [f"/stacks/{name}", f"/api/v1/stacks/{name}"]
        for run in (run["id"] for run in daemon.api(f"runs?stack={name}")):
            paths += [f"/runs/{run}", f"/runs/{run}/output"]
            paths += [f"/api/v1/runs/{run}", f"/api/v1/runs/{run}/timeline"]
    shown = {path: daemon.request("GET", path).raise_for_status().text for path in paths}
    shown |= {f"log {number}": line for number, line in enumerate(daemon.log.splitlines())}
    shown |= {f.name: f.read_text("latin-1") for f in daemon.data.glob("reconciler.db*")}
    return {place: found for place, text in shown.items() if (found := leaks(text))}


@pytest.mark.parametrize("name", FOLDERS)
def test_the_command_shows_none(tmp_path, name):
    project = Project(tmp_path)
    write_files(project.path, FOLDERS[name])
    commands = [["apply", "-auto-approve"]]
    if name in (*SUCCEED, "instance-key"):
        commands += [
            ["show"],
            ["output"],
            ["plan", "-destroy"],
            ["destroy", "-auto-approve", "-json"],
        ]
    for command in commands:
        code = int(command[0] == "apply" and name not in SUCCEED)
        done = project.run(*command, env=VARIABLES, code=code)
        assert not leaks(done.stdout + done.stderr), command


def test_a_refused_ssh_login_shows_none(tmp_path):
    project = Project(tmp_path)
    with Sshd(tmp_path / "sshd", "PasswordAuthentication yes") as server:
        login = f'port = {server.port}\nuser = local.late\npassword = "{MARK}-wrong"'
        project.write(HEADER + connecting(login).replace("1ms", "2s"))
        done = project.run("apply", "-auto-approve", env=VARIABLES, code=1)
    assert "(sensitive value)" in done.stdout and not leaks(done.stdout + done.stderr)


def test_the_daemon_shows_none(daemon, repository, receiver):
    repository.commit({f"{n}/{f}": t for n, files in FOLDERS.items() for f, t in files.items()})
    daemon.env |= {"CHAT": f"json://{receiver.address}/chat", "FORGE": f"forge-{MARK}", **VARIABLES}
    forge = {"forge": "gitea", "token": {"env": "FORGE"}, "repository": "acme/infra"}
    forge["api_url"] = f"http://{receiver.address}/forge"
    daemon.configure(
        sources={"s": {"git": repository.url, "commit_status": forge}},
        stacks=[{"name": "{dir}", "source": "s", "discover": "*", "retry": {"attempts": 1}}],
        notifications={
            "chat": {"url": {"env": "CHAT"}, "events": ["failed", "stalled", "applied"]}
        },
    )
    daemon.start(poll="1h", drift="0")

    def statuses():
        return {stack["name"]: stack["status"] for stack in daemon.api("stacks")}

    ended = ("synced", "failed", "stalled")
    daemon.wait(
        lambda: [status in ended for status in statuses().values()] == [True] * len(FOLDERS)
    )
    assert {name for name, status in statuses().items() if status == "synced"} == set(SUCCEED)
    assert not all_leaks(daemon)
    daemon.stop()
    assert {text.split()[0] for text in receiver.received} == {"chat", "forge"}
    assert not leaks("\n".join(receiver.received))


def test_the_state_alone_tells_what_is_secret(daemon, repository):
    """The variable and its block are gone, and so is the process that knew them."""
    goodbye = running(
        'when = destroy\ncommand = "printf %s \\"$V\\"; false"\nenvironment = { V = self.output }',
        more="input = var.secret",
    )
    copies = 'resource "terraform_data" "copy" { input = local.bare_key }'
    repository.commit({"main.tf": f"{HEADER}{goodbye}\n{copies}\n"})
    stack = {"name": "a", "source": "s", "retry": {"attempts": 1}, "policy": {"max_destroy": 9}}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    usual, daemon.env = daemon.env, daemon.env | VARIABLES
    assert not leaks(daemon.once().stderr)
    daemon.env = usual
    repository.commit({"main.tf": 'resource "null_resource" "other" {}'})
    daemon.start(drift="0").reaches("a", "stalled")
    assert daemon.events("output", line="(sensitive value)")
    assert not all_leaks(daemon)


def test_secret_variables_need_no_mark_in_the_configuration(daemon, repository):
    main = """
    variable "login" { type = object({ password = string }) }
    variable "plain" {}
    resource "terraform_data" "x" { input = [var.login.password, "is ${var.plain}"] }
    resource "null_resource" "x" { triggers = { a = var.plain } }
    output "o" { value = var.login }
    """
    secret = {name: {"env": name.upper()} for name in ("login", "plain")}
    stack = {"name": "a", "source": "s", "secret_variables": secret}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    for edition in ("first", "rotated"):
        daemon.env |= {"LOGIN": f'{{ password = "{edition}{MARK}" }}', "PLAIN": MARK[:9] + edition}
        revision = repository.commit({"main.tf": main})
        daemon.start(drift="0").reaches("a", "synced", revision)
        daemon.wait(lambda revision=revision: daemon.events("applied", revision=revision))
        assert not all_leaks(daemon)
        daemon.stop()
    for command in ("show", "output"):
        done = daemon.command(command, "--config", daemon.config, "--stack", "a")
        assert "sensitive" in done.stdout and not leaks(done.stdout)


def test_what_sops_decrypts_stays_hidden_when_it_is_wrong(daemon, repository):
    key = subprocess.run([require("age-keygen")], capture_output=True, text=True).stdout
    encrypt = [require("sops"), "--encrypt", "--age", key.split("public key: ")[1].split()[0]]
    texts = {"syntax": f'v = "{MARK}', "type": f'v = {{ a = "{MARK}" }}', "use": f'v = "{MARK}"'}
    main = 'variable "v" { type = string }\noutput "o" { value = tonumber(var.v) }'
    for name, text in texts.items():
        write_files(daemon.folder, {"s.tfvars": text})
        encrypted = subprocess.check_output([*encrypt, daemon.folder / "s.tfvars"])
        repository.commit({f"{name}/main.tf": main, f"{name}/s.tfvars": encrypted})
    stack = {"name": "{dir}", "source": "s", "discover": "*", "var_files": ["s.tfvars"]}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.env["SOPS_AGE_KEY"] = key
    daemon.start(drift="0")
    for name in texts:
        daemon.reaches(name, "failed")
    assert "Cannot decrypt" not in daemon.log and not all_leaks(daemon)


def test_the_daemon_s_own_secrets_reach_no_child(daemon, repository, tmp_path):
    own = {name: f"{MARK}-{name}" for name in ("GIT", "HOOK", "API", "OTHERS", "RECONCILER_TOKEN")}
    dump = 'env > "$OUT/{}"'.format
    install_script(tmp_path / "mirror", LAB, "1.0.0", dump("plugin"))
    mirror = f'provider_installation {{\nfilesystem_mirror {{ path = "{tmp_path}/mirror" }}\n}}'
    write_files(tmp_path, {"clirc": mirror})
    repository.commit(
        {
            "a/main.tf": running('command = "env > $OUT/provisioner"'),
            "b/main.tf": requiring(LAB) + 'resource "lab_thing" "x" {}',
            "c/main.tf": 'variable "v" {}\nresource "terraform_data" "x" { input = var.v }',
        }
    )
    daemon.env |= own | {"TF_CLI_CONFIG_FILE": str(tmp_path / "clirc")}
    more = {
        "a": {"policy": {"check": {"command": ["sh", "-c", dump("check")]}}},
        "b": {},
        "c": {
            "secret_variables": {"v": {"env": "OTHERS"}},
            "policy": {"check": {"command": ["sh", "-c", "cat; false"]}},
        },
    }
    with serve_http(repository.path.parent, own["GIT"]) as server:
        url = f"{server.url}/infra"
        daemon.configure(
            sources={
                "s": {"git": url, "token": {"env": "GIT"}, "webhook_secret": {"env": "HOOK"}},
                "refused": {"git": url, "token": {"env": "HOOK"}},
            },
            stacks=[{"name": n, "source": "s", "path": n, **rest} for n, rest in more.items()]
            + [{"name": "refused", "source": "refused"}],
            tokens={"ci": {"secret": {"env": "API"}}},
        )
        daemon.start(poll="1h", drift="0")
        for name, status in {"a": "synced", "b": "failed", "c": "denied"}.items():
            daemon.reaches(name, status)
        daemon.wait(lambda: daemon.events("cannot read the source; nothing changes"))
        assert not all_leaks(daemon)
    for child in ("provisioner", "plugin", "check"):
        seen = (daemon.out / child).read_text()
        assert "OUT=" in seen and not leaks(seen) and daemon.token not in seen, child
    assert not readable_by_others(daemon.data)


@pytest.mark.parametrize("login", [f"me:{MARK}", MARK])
def test_a_git_url_with_a_login_is_not_repeated(daemon, login):
    url = f"http://{login}@127.0.0.1:1/infra.git"
    daemon.configure(sources={"s": {"git": url}}, stacks=[{"name": "a", "source": "s"}])
    assert not leaks(daemon.once(code=1).stderr + daemon.once(url, code=1).stderr)


def test_files_that_hold_one_are_private(tmp_path):
    project = Project(tmp_path)
    goodbye = running(f'when = destroy\ncommand = "true {MARK}"')
    project.write(HEADER + goodbye)
    project.run("plan", "-out=saved", env=VARIABLES)
    project.run("apply", "saved", env=VARIABLES)
    project.run("apply", "-auto-approve", "-replace=terraform_data.x", env=VARIABLES)
    assert readable_by_others(tmp_path) == [project.path / "main.tf"]


def readable_by_others(root):
    """The files with a secret that someone could read who has got as far as `root`."""
    found = []
    for path in root.iterdir():
        if path.is_dir() and path.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            found += readable_by_others(path)
        elif path.is_file() and path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
            found += [path] if leaks(path.read_text("latin-1")) else []
    return found
