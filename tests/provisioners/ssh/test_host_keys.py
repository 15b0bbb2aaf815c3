import json
import re
from contextlib import closing

import pytest

from tests.rigs.engine import Lab
from tests.rigs.ssh import Sshd, certify, make_key, public, wait_for


def attempt(box, connection):
    box.hang_up()
    return box.run("remote-exec", connection, inline=["echo in"])


def rejected(box, server, connection):
    """The error, having seen that the server was offered no login and that nothing was retried."""
    box.hang_up()
    box.progress.clear()
    before = len(server.log)
    message = box.fails("remote-exec", {**connection, "password": "hush"}, inline=["echo in"])
    wait_for(lambda: "[preauth]" in server.log[before:], "the server to see us leave")
    assert not re.search("Accepted|Failed|authenticating user", server.log[before:])
    assert "Retrying" not in str(box.progress)
    return message


def test_any_of_the_servers_keys_is_accepted(box, tmp_path):
    rsa = make_key(tmp_path / "rsa", "-t", "rsa", "-b", "2048")
    ecdsa = make_key(tmp_path / "ecdsa", "-t", "ecdsa")
    with Sshd(tmp_path / "sshd", f"HostKey {rsa}", f"HostKey {ecdsa}") as server:
        scanned = f"# 127.0.0.1 SSH-2.0\r\n127.0.0.1 {public(ecdsa)}"
        for text in [public(rsa), scanned, public(server.host_key)]:
            assert attempt(box, server.connection(host_key=text)) == ["in"]
    assert box.session.host_keys == {}


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_wrong_host_key(box, tmp_path, kind):
    wrong = public(make_key(tmp_path / "wrong", "-t", kind))
    with Sshd(tmp_path / "sshd") as server:
        assert "correct host_key" in rejected(box, server, server.connection(host_key=wrong))


def test_a_wrong_bastion_host_key(box, sshd, tmp_path):
    with Sshd(tmp_path / "bastion", key=sshd.key) as bastion:
        connection = sshd.connection(
            host_key=public(sshd.host_key),
            bastion_host="127.0.0.1",
            bastion_port=bastion.port,
            bastion_host_key=public(sshd.host_key),
        )
        assert "correct bastion_host_key" in rejected(box, bastion, connection)
        connection["bastion_host_key"] = public(bastion.host_key)
        assert attempt(box, connection) == ["in"]
        connection["host_key"] = public(bastion.host_key)
        assert "correct host_key" in box.fails("remote-exec", connection, inline=[])


def test_a_fingerprint_is_refused_and_not_ignored(box, sshd):
    message = box.fails("remote-exec", sshd.connection(host_key="SHA256:abc"), inline=[])
    assert "not a fingerprint" in message


def test_the_first_key_is_pinned(box, tmp_path):
    with Sshd(tmp_path / "first") as first:
        attempt(box, first.connection())
    pinned = {f"127.0.0.1:{first.port}": " ".join(public(first.host_key).split()[:2])}
    assert box.session.host_keys == pinned
    with Sshd(tmp_path / "second", port=first.port, key=first.key) as second:
        message = rejected(box, second, second.connection())
        for way_out in ["set host_key", "reconciler forget-host-keys ADDRESS", "--stack NAME"]:
            assert way_out in message
        assert box.session.host_keys == pinned
        assert attempt(box, second.connection(host_key=public(second.host_key))) == ["in"]
        box.session.host_keys.clear()
        assert attempt(box, second.connection()) == ["in"]


def test_a_pin_survives_the_server_gaining_a_preferred_key(box, tmp_path):
    old = make_key(tmp_path / "old", "-t", "ecdsa")
    with Sshd(tmp_path / "sshd", f"HostKey {old}") as server:
        box.session.host_keys[f"127.0.0.1:{server.port}"] = public(old)
        assert attempt(box, server.connection()) == ["in"]


@pytest.mark.parametrize(
    ("options", "signer", "valid"),
    [
        ("-h -n 127.0.0.1", "ca", True),
        ("-h -n elsewhere", "ca", False),
        ("-h -n 127.0.0.1 -V -2d:-1d", "ca", False),
        ("-h -n 127.0.0.1", "other", False),
    ],
)
def test_host_key_may_be_an_authority(box, tmp_path, options, signer, valid):
    authority, _ = make_key(tmp_path / "ca"), make_key(tmp_path / "other")
    server = Sshd(tmp_path / "sshd")
    signed = certify(server.host_key, tmp_path / signer, *options.split())
    server.settings.append(f"HostCertificate {signed}")
    with server:
        connection = server.connection(host_key=public(authority))
        if valid:
            assert attempt(box, connection) == ["in"]
        else:
            assert "Host key mismatch" in rejected(box, server, connection)


@pytest.mark.parametrize("ephemeral", [False, True])
def test_a_key_is_not_recorded_under_an_ephemeral_address(sshd, tmp_path, ephemeral):
    arguments = {name: json.dumps(value) for name, value in sshd.connection().items()}
    host, arguments["host"] = arguments["host"], "var.host"
    lines = "\n".join(f"{name} = {text}" for name, text in arguments.items())
    with closing(Lab(tmp_path / "stack")) as lab:
        result = lab.apply(f"""
        variable "host" {{
          default   = {host}
          ephemeral = {json.dumps(ephemeral)}
        }}
        resource "terraform_data" "a" {{
          connection {{
            {lines}
          }}
          provisioner "remote-exec" {{ inline = ["true"] }}
        }}""")
    records = result.snapshot.records.objects.values()
    assert any(record.host_keys for record in records) != ephemeral
