"""Remote provisioners as a user meets them: in a configuration, through `reconciler apply`."""

import base64
import os

import pytest

from tests.rigs.command import Project
from tests.rigs.programs import free_port
from tests.rigs.ssh import Sshd, password_user
from tests.rigs.ssh_trees import contents
from tests.rigs.winrm import PASSWORD, WindowsHost

NOTHING = 'resource "terraform_data" "stays" {}\n'


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    made.env["SSH_AUTH_SOCK"] = ""
    return made


def machine(port, login, provisioners):
    return f"""{NOTHING}
resource "terraform_data" "machine" {{
  input = "127.0.0.1"

  connection {{
    host    = self.input
    port    = {port}
    timeout = "10s"
    {login}
  }}
  {provisioners}
}}
"""


def key_login(project, server):
    project.write(server.key.read_text(), "keys/id")
    return f'user = "{server.user}"\nprivate_key = file("${{path.module}}/keys/id")'


def remote_exec(*lines):
    body = "\n".join(lines)
    return f'provisioner "remote-exec" {{\n{body}\n}}\n'


def said(done):
    return done.stdout + done.stderr


def stored(project):
    """All that a backend would hold."""
    files = list(project.path.glob("*terraform.tfstate*"))
    assert len(files) > 1
    return b"".join(file.read_bytes() for file in files)


def test_teardown_after_the_block_its_script_and_its_key_went_together(project, sshd, far):
    project.write(f'echo "$(cat {far}/note) drained" >> {far}/log\n', "scripts/drain.sh")
    project.write("the node", "note.txt")
    provisioners = f"""
  provisioner "file" {{
    when        = destroy
    source      = "note.txt"
    destination = "{far}/note"
  }}
  {remote_exec("when = destroy", 'script = "${path.module}/scripts/drain.sh"')}
  {remote_exec('inline = ["echo up-$((1 + 1))"]')}
"""
    text = said(project.apply(machine(sshd.port, key_login(project, sshd), provisioners)))
    assert "up-2" in text
    kept = stored(project)

    for name in ("scripts/drain.sh", "keys/id", "note.txt"):
        (project.path / name).unlink()
    text += said(project.apply(NOTHING)) + said(project.apply())
    assert (far / "log").read_text() == "the node drained\n"
    assert os.listdir(project.path / "keys") == os.listdir(project.path / "scripts") == []
    assert project.run("state", "list").stdout.split() == ["terraform_data.stays"]
    key = sshd.key.read_bytes()
    for part in [*key.splitlines()[2:-1], base64.b64encode(key)[120:200]]:
        assert part not in kept + stored(project) + text.encode()


def test_a_pinned_key_stops_the_teardown_until_it_is_forgotten(project, tmp_path, far):
    provisioners = remote_exec('inline = ["true"]') + remote_exec(
        "when = destroy", f'inline = ["echo gone >> {far}/log"]'
    )
    with Sshd(tmp_path / "first") as first:
        project.apply(machine(first.port, key_login(project, first), provisioners))
    project.apply()
    project.write(NOTHING)
    with Sshd(tmp_path / "second", port=first.port, key=first.key) as second:
        for _ in range(2):
            assert "forget-host-keys" in said(project.run("apply", "-auto-approve", code=1))
        assert "Accepted" not in second.log
        project.run("forget-host-keys", "terraform_data.machine")
        project.apply()
    assert (far / "log").read_text() == "gone\n"


def test_a_replacement_starts_without_the_old_objects_pin(project, tmp_path):
    with Sshd(tmp_path / "first") as first:
        text = machine(first.port, key_login(project, first), remote_exec('inline = ["true"]'))
        project.apply(text)
    with Sshd(tmp_path / "second", port=first.port, key=first.key) as second:
        project.apply(None, "-replace=terraform_data.machine")
        assert "Accepted" in second.log


def test_a_provisioners_connection_overrides_the_resources(project, sshd):
    own = remote_exec(f"connection {{ port = {sshd.port} }}", 'inline = ["echo up-$((1 + 1))"]')
    assert "up-2" in said(project.apply(machine(free_port(), key_login(project, sshd), own)))


def test_a_password_is_never_shown(project, sshd):
    with password_user() as (user, password):
        login = f'user = "{user}"\npassword = "{password}"'
        echo = remote_exec(f'inline = ["echo \'{password}\' | cat", "exit 3"]')
        project.write(machine(sshd.port, login, echo))
        text = said(project.run("apply", "-auto-approve", code=1))
        assert "exit status 3" in text
        project.write(machine(sshd.port, login, echo).replace(user, "no-one").replace("10s", "0s"))
        text += said(project.run("apply", "-auto-approve", code=1))
    assert "was refused" in text
    assert password[-12:] not in text


def test_a_bad_key_written_inline_is_not_quoted(project, sshd):
    login = 'private_key = "-----BEGIN RSA PRIVATE KEY-----\\nmarker-8812\\n"'
    project.write(machine(sshd.port, login, remote_exec('inline = ["true"]')))
    text = said(project.run("apply", "-auto-approve", code=1))
    assert "damaged" in text
    assert "marker-8812" not in text


def test_mistakes_are_found_by_validate_with_their_line(project):
    project.write(machine(22, 'type = "winrn"', remote_exec('inline = ["a"]', 'script = "b"')))
    text = said(project.run("validate", code=1))
    assert 'Did you mean "winrm"' in text
    assert "line 10" in text


def test_teardown_over_winrm(project, tmp_path):
    with WindowsHost(tmp_path / "windows") as host:
        project.write("echo gone > C:/log\n", "drain.cmd")
        project.write(PASSWORD, "password.txt")
        login = 'type = "winrm"\npassword = file("password.txt")'
        drain = remote_exec("when = destroy", 'script = "drain.cmd"')
        text = said(project.apply(machine(host.port, login, drain)))
        assert PASSWORD.encode() not in stored(project)
        for name in ("drain.cmd", "password.txt"):
            (project.path / name).unlink()
        text += said(project.apply(NOTHING))
    assert contents(host.drive) == {"log": b"gone\n"}
    assert PASSWORD not in text
