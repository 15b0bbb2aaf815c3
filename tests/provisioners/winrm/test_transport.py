import pytest

from tests.rigs.programs import free_port
from tests.rigs.ssh import wait_for
from tests.rigs.ssh_trees import contents, plant, random_tree
from tests.rigs.winrm import PASSWORD, WindowsHost, certificate

pytestmark = pytest.mark.slow


@pytest.fixture
def host(request, tmp_path, monkeypatch, box):
    with WindowsHost(tmp_path / "windows", **getattr(request, "param", {})) as made:
        monkeypatch.setenv("NTLM_USER_FILE", str(made.accounts))
        yield made
        box.hang_up()


def refused(box, connection):
    return box.fails("remote-exec", {**connection, "timeout": "0"}, scripts=[])


@pytest.mark.parametrize(
    "host",
    [{}, {"ntlm": True}, {"https": True}, {"ntlm": True, "https": True}],
    ids=["basic", "ntlm", "basic-https", "ntlm-https"],
    indirect=True,
)
def test_each_kind_of_login(box, host):
    connection = host.connection(cacert=host.certificate.read_text() if host.https else None)
    box.run("file", connection, content="é" * 200_000, destination="C:\\new\\f.txt")
    lines = box.run("remote-exec", connection, inline=["wc -c < C:/new/f.txt", "echo é >&2"])
    assert sorted(lines) == ["400000", "é"]
    assert len(box.progress) == 1
    message = refused(box, {**connection, "password": "wrong-marker"})
    assert "password was refused" in message
    assert "marker" not in message
    box.hang_up()
    assert list(contents(host.drive)) == ["new/f.txt"]
    assert not host.shells
    assert not host.commands


@pytest.mark.parametrize("host", [{"https": True}], indirect=True)
def test_certificates_are_checked(box, host, tmp_path):
    other = certificate(tmp_path)[0].read_text()
    assert "certificate is not trusted" in refused(box, host.connection())
    assert "certificate is not trusted" in refused(box, host.connection(cacert=other))
    assert "text of a PEM certificate" in refused(box, host.connection(cacert="ca.pem"))
    assert not host.shells
    box.run("remote-exec", host.connection(insecure=True), scripts=[])
    assert host.shells


def test_the_processes_proxy_is_not_used(box, host, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    box.run("remote-exec", host.connection(timeout="0"), scripts=[])
    assert host.shells


def test_a_slow_command_is_streamed_and_a_failed_one_removed(box, host):
    box.on_output = lambda _: (host.drive.parent / "seen").touch()
    inline = ["echo a", "until test -f seen; do sleep 0.01; done", "sleep 1", "echo b", "exit 5"]
    assert "exit status 5" in box.fails("remote-exec", host.connection(), inline=inline)
    assert box.output == ["a", "b"]
    assert contents(host.drive) == {}


def test_a_powershell_script_path(box, host):
    (box.directory / "a.ps1").write_text("Write-Output (6 * 7)\nexit 3")
    connection = host.connection(script_path="C:/my temp/s%RAND%.ps1")
    assert "exit status 3" in box.fails("remote-exec", connection, script="a.ps1")
    assert box.output == ["42"]


def test_directories(box, host):
    files = random_tree(1, "ab é漢'’$`[];&%")
    plant(box.directory / "d", files)
    (box.directory / "d/empty").mkdir()
    box.run("file", host.connection(), source="d", destination="C:/a/it's $x")
    box.run("file", host.connection(), source="d/", destination="C:\\b\\c")
    assert contents(host.drive / "a/it's $x/d") == contents(host.drive / "b/c") == files
    assert (host.drive / "b/c/empty").is_dir()
    assert len(host.lines) == 2


def test_content_sent_to_a_directory(box, host):
    box.run("file", host.connection(), content="", destination="C:/new/")
    assert contents(host.drive) == {"new/tf-file-content": b""}
    box.run("file", host.connection(), content="hush", destination="C:/new")
    assert contents(host.drive) == {"new/tf-file-content": b"hush"}


def test_the_hosts_environment_is_expanded_in_a_destination(box, host):
    plant(box.directory, {"d/$HOME": b"b"})
    box.run("file", host.connection(), content="a", destination="$Env:TEMP\\$(exit 1).txt")
    box.run("file", host.connection(), source="d", destination="${env:ProgramFiles(x86)}/app")
    message = box.fails("file", host.connection(), content="c", destination="$env:UNSET/f")
    assert "no environment variable UNSET" in message
    assert contents(host.drive) == {
        "Users/it's $env:me/Temp/$(exit 1).txt": b"a",
        "Program Files (x86)/app/d/$HOME": b"b",
    }


def test_a_failed_upload_gives_the_hosts_reason(box, host):
    (host.drive / "taken").touch()
    message = box.fails("file", host.connection(), content="x" * 10**6, destination="C:/taken/f")
    assert "taken" in message


def test_a_name_that_windows_would_misread_is_refused(box, host):
    plant(box.directory, {"d/a:b": b""})
    assert "does not allow" in box.fails("file", host.connection(), source="d", destination="C:/")
    assert host.lines == []


def test_an_abort_ends_the_command(box, host):
    box.on_output = lambda _: box.session.aborted.set()
    assert "aborted" in box.fails("remote-exec", host.connection(), inline=["echo", "sleep 100"])
    wait_for(lambda: not host.shells, "the shell to be closed")
    assert not host.commands
    assert contents(host.drive) == {}


@pytest.mark.parametrize("host", [{}, {"ntlm": True}], ids=["basic", "ntlm"], indirect=True)
def test_a_link_cut_mid_command_fails_and_nothing_runs_twice(box, host):
    box.on_output = lambda _: setattr(host, "drop_next_reply", True)
    inline = ["echo ran >> C:/runs", "echo started", "sleep 100"]
    assert "closed connection" in box.fails("remote-exec", host.connection(), inline=inline)
    assert contents(host.drive) == {"runs": b"ran\n"}


def test_connecting_is_retried(box, host):
    message = box.fails("remote-exec", host.connection(port=free_port(), timeout="1s"), scripts=[])
    assert "Connection refused" in message
    assert "Retrying" in box.progress[-1]
    assert PASSWORD not in message + str(box.progress)


def test_a_password_is_required(box, host):
    assert "needs a password" in refused(box, host.connection(password=None))
