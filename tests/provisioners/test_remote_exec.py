import os
import socket
import subprocess
import threading

import pytest

from reconciler.provisioners import remote
from reconciler.provisioners.ssh import transport
from tests.rigs.programs import require
from tests.rigs.ssh import Sshd, password_user, wait_for
from tests.rigs.ssh_relay import Relay

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@pytest.fixture
def connection(sshd, far):
    return sshd.connection(script_path=f"{far}/it's a $script %RAND%.sh")


def is_gone(directory):
    return not any(name.endswith(".sh") for name in os.listdir(directory))


def test_inline_is_one_script_in_a_terminal_and_its_last_status_counts(box, connection):
    inline = ["A=é", "false", "test -t 1 && echo $A", "echo err >&2"]
    assert box.run("remote-exec", connection, inline=inline) == ["é", "err"]


def test_inline_may_choose_its_interpreter(box, connection):
    inline = ["#!/bin/bash -e", "xs=(a b); echo ${#xs[@]}", "false", "echo unreached"]
    assert "exit status 1" in box.fails("remote-exec", connection, inline=inline)
    assert box.output == ["2"]


def test_output_is_streamed(box, connection, far):
    box.on_output = lambda _: (far / "seen").touch()
    inline = ["echo a", f"until test -f {far}/seen; do sleep 0.01; done", "seq 20000"]
    assert box.run("remote-exec", connection, inline=inline) == ["a", *map(str, range(1, 20001))]


@pytest.mark.parametrize("sftp", [True, False])
def test_the_script_is_private_and_removed_whatever_its_status(box, tmp_path, far, sftp):
    (far / "fixed.sh").write_text("left over, and much longer than what replaces it\n" * 9)
    (far / "fixed.sh").chmod(0o777)
    with Sshd(tmp_path / "sshd", sftp=sftp) as server:
        connection = server.connection(script_path=f"{far}/fixed.sh")
        assert box.run("remote-exec", connection, inline=['stat -c %a "$0"']) == ["700"]
        assert is_gone(far)
        message = box.fails("remote-exec", connection, inline=["exit 7 # marker"])
        assert "exit status 7" in message
        assert "marker" not in message
        assert is_gone(far)


def test_scripts_stop_at_the_first_failure(box, connection):
    for name, text in {"a": "echo a", "b": "echo b; exit 2", "c": "echo c"}.items():
        (box.directory / name).write_text(text)
    message = box.fails("remote-exec", connection, scripts=["a", "b", "c"])
    assert "b ended with exit status 2" in message
    assert box.output == ["a", "b"]


def test_a_missing_script_runs_none(box, connection):
    (box.directory / "a").write_text("echo a")
    assert "No such file" in box.fails("remote-exec", connection, scripts=["a", "missing"])
    assert "not a file" in box.fails("remote-exec", connection, script=".")
    assert box.output == box.progress == []


def test_a_script_saved_on_windows(box, connection):
    (box.directory / "a").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\nif true; then\r\necho a\r\nfi")
    assert box.run("remote-exec", connection, script="a") == ["a"]


def test_one_connection_serves_all_provisioners(box, tmp_path, far):
    with Sshd(tmp_path / "sshd") as server:
        box.run("file", server.connection(), content="x", destination=f"{far}/f")
        box.fails("remote-exec", server.connection(timeout="1m"), inline=["false"])
        assert box.run("remote-exec", server.connection(), inline=[f"cat {far}/f"]) == ["x"]
        assert server.log.count("Accepted publickey") == 1


def test_a_new_group_is_in_force_in_the_next_provisioner(box, tmp_path):
    with Sshd(tmp_path / "sshd") as server, password_user() as (user, password):
        connection = server.connection(user=user, password=password, private_key=None)
        assert box.run("remote-exec", connection, inline=["id -Gn"]) == [user]
        subprocess.run([require("usermod"), "-aG", "users", user], check=True)
        for _ in range(2):
            assert box.run("remote-exec", connection, inline=["id -Gn"]) == [f"{user} users"]
        assert server.log.count("Accepted password") == 2
        box.hang_up()


def test_hanging_up_leaves_no_thread(box, connection):
    before = set(threading.enumerate())
    box.run("remote-exec", connection, inline=["true"])
    box.hang_up()
    wait_for(lambda: set(threading.enumerate()) <= before, "the threads to end")


@pytest.mark.parametrize("setting", ["MaxSessions 1", "PermitTTY no"])
def test_strict_servers(box, tmp_path, setting):
    with Sshd(tmp_path / "sshd", setting) as server:
        for _ in range(2):
            assert box.run("remote-exec", server.connection(), inline=["echo a >&2"]) == ["a"]


def test_a_server_that_runs_no_commands_keeps_no_script(box, tmp_path, far):
    with Sshd(tmp_path / "sshd", "ForceCommand internal-sftp") as server:
        connection = server.connection(script_path=f"{far}/s.sh")
        assert "exit status 1" in box.fails("remote-exec", connection, inline=["true"])
    assert is_gone(far)


def test_a_login_that_only_prints_advice_is_quoted(box, tmp_path):
    with Sshd(tmp_path / "sshd", "ForceCommand printf 'Log in as ubuntu'") as server:
        assert "Log in as ubuntu" in box.fails("remote-exec", server.connection(), inline=["true"])


def test_a_script_path_in_a_missing_directory(box, sshd, far):
    message = box.fails("remote-exec", sshd.connection(script_path=f"{far}/no/s"), inline=["true"])
    assert f"script_path: {far}/no/s: No such file" in message


def test_a_background_child_does_not_hold_the_command(box, connection, far):
    child = f"for n in $(seq 600); do test -f {far}/go && break; sleep 0.1; done; touch {far}/alive"
    inline = ["trap '' HUP", f"({child}) &", "echo started"]
    assert box.run("remote-exec", connection, inline=inline) == ["started"]
    box.hang_up()
    (far / "go").touch()
    wait_for((far / "alive").exists, "the child")


def test_a_link_cut_mid_command_fails_and_nothing_runs_twice(box, sshd, connection, far):
    with Relay(sshd.port) as relay:
        connection["port"] = relay.port
        box.on_output = lambda _: relay.cut()
        inline = [f"echo ran >> {far}/runs", "echo started", "sleep 100"]
        assert "no exit status" in box.fails("remote-exec", connection, inline=inline)
        wait_for(lambda: is_gone(far), "the far end to remove the script")
        box.on_output = lambda _: None
        assert box.run("remote-exec", connection, inline=[f"cat {far}/runs"]) == ["ran"]


def test_a_link_that_falls_silent_fails(box, sshd, connection, monkeypatch):
    monkeypatch.setattr(transport, "KEEPALIVE_INTERVAL", 0.1)
    monkeypatch.setattr(transport, "KEEPALIVE_TIMEOUT", 2)
    with Relay(sshd.port) as relay:
        box.on_output = lambda _: relay.freeze()
        connection["port"] = relay.port
        assert "no exit status" in box.fails("remote-exec", connection, inline=["echo", "sleep 99"])


def test_a_link_that_died_between_provisioners_is_replaced(box, sshd, connection, monkeypatch):
    monkeypatch.setattr(transport, "_RESUME_TIMEOUT", 0.2)
    with Relay(sshd.port) as relay:
        connection["port"] = relay.port
        for mishap in (relay.cut, relay.freeze, relay.cut):
            assert box.run("remote-exec", connection, inline=["echo a"]) == ["a"]
            mishap()


def test_a_command_that_is_killed_is_no_success(box, connection, far):
    assert "no exit status" in box.fails("remote-exec", connection, inline=["kill -9 0"])
    assert is_gone(far)


def test_the_time_limit_ends_the_command(box, connection, far):
    box.run("remote-exec", connection, inline=["true"])
    box.session.time_limit = 1
    inline = [f"trap 'touch {far}/ended; exit' HUP", "printf Password:", "sleep 100"]
    assert "time limit of 1s" in box.fails("remote-exec", connection, inline=inline)
    assert box.output[0].startswith("Password:")
    assert is_gone(far)
    wait_for((far / "ended").exists, "the hang-up")
    box.session.time_limit = 60
    assert box.run("remote-exec", connection, inline=["echo a"]) == ["a"]


def test_an_abort_ends_an_upload_that_is_stuck(box, sshd, connection, far, monkeypatch):
    monkeypatch.setattr(remote, "_CLEANUP_TIMEOUT", 0.1)
    with Relay(sshd.port) as relay:
        connection["port"] = relay.port
        box.run("remote-exec", connection, inline=["true"])
        relay.freeze()
        threading.Timer(0.3, box.session.aborted.set).start()
        assert "aborted" in box.fails("file", connection, content="x", destination=f"{far}/f")


def test_a_port_that_never_speaks(box, sshd):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        connection = sshd.connection(port=mute.getsockname()[1], timeout="5m")
        box.session.time_limit = 0.3
        assert "time limit" in box.fails("remote-exec", connection, inline=[])


def test_a_windows_target_gets_a_batch_file_and_no_terminal(box, tmp_path, far):
    show = f"printenv SSH_ORIGINAL_COMMAND; test -t 1 || od -An -c {far}/a*"
    force = f'ForceCommand case "$SSH_ORIGINAL_COMMAND" in cmd*) {show};; *) {SFTP_SERVER};; esac'
    with Sshd(tmp_path / "sshd", force) as server:
        native = f"{far}/a b.cmd".replace("/", "\\")
        connection = server.connection(target_platform="windows", script_path=native)
        command, content = box.run("remote-exec", connection, inline=["x", "y"])
    assert command == f'cmd /c call "{native}"'
    assert content.split() == ["x", r"\r", r"\n", "y", r"\r", r"\n"]
    assert os.listdir(far) == []
