import re
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives import serialization

from tests.rigs.programs import free_port
from tests.rigs.ssh import Sshd, agent, certify, keygen, make_key, password_user, public
from tests.rigs.ssh_relay import LOGIN, Relay
from tests.rigs.winrm import certificate


def works(box, connection):
    return box.run("remote-exec", connection, inline=["echo in"]) == ["in"]


def refused(box, connection):
    return box.fails("remote-exec", {**connection, "timeout": "0"}, inline=["echo in"])


def authorize(server, key):
    with server.authorized.open("a") as file:
        file.write(public(key))
    return key


@pytest.fixture(scope="module")
def account():
    with password_user() as made:
        yield made


@pytest.mark.parametrize(
    "options",
    [
        "-t ed25519",
        "-t rsa -b 2048",
        "-t rsa -b 2048 -m PEM",
        "-t rsa -b 2048 -m PKCS8",
        "-t ecdsa -b 256",
        "-t ecdsa -b 384 -m PEM",
        "-t ecdsa -b 521 -m PKCS8",
    ],
)
def test_key_formats(box, sshd, tmp_path, options):
    key = authorize(sshd, make_key(tmp_path / "key", *options.split()))
    assert works(box, sshd.connection(private_key=key.read_text()))


def test_ed25519_in_pkcs8_with_a_bom_crlf_and_indentation(box, sshd):
    text = serialization.load_ssh_private_key(sshd.key.read_bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    saved = "\ufeff" + text.decode().replace("\n", "\r\n    ")
    assert works(box, sshd.connection(private_key=saved))


def test_bad_keys_are_explained_at_once_and_never_quoted(box, sshd, tmp_path):
    keygen("-t", "ed25519", "-a", "1", "-N", "phrase", "-f", tmp_path / "locked")
    lines = sshd.key.read_text().splitlines()
    for text, says in [
        ((tmp_path / "locked").read_text(), "passphrase"),
        ("~/.ssh/id_marker", "not a path"),
        ("\n".join(lines[:2] + lines[3:]), "damaged"),
    ]:
        message = box.fails("remote-exec", sshd.connection(private_key=text), inline=[])
        assert says in message
        assert not any(line in message for line in text.splitlines())
    assert box.progress == []


def test_password(box, sshd, account):
    user, password = account
    connection = sshd.connection(user=user, password=password, private_key=None)
    assert box.run("remote-exec", connection, inline=["id -un"]) == [user]
    message = refused(box, {**connection, "password": "wrong-marker"})
    assert "refused with the password" in message
    assert "marker" not in message + str(box.progress)


def test_a_refused_key_falls_back_to_the_password(box, sshd, account, tmp_path):
    stranger = make_key(tmp_path / "stranger").read_text()
    assert works(box, sshd.connection(user=account[0], password=account[1], private_key=stranger))


def test_a_server_that_wants_a_password_and_then_a_key(box, account, tmp_path):
    key = make_key(tmp_path / "key")
    settings = (
        "AuthenticationMethods password,publickey",
        f"AuthorizedKeysCommand /bin/echo {public(key)}",
        "AuthorizedKeysCommandUser nobody",
    )
    with Sshd(tmp_path / "sshd", *settings, key=key) as server:
        assert works(box, server.connection(user=account[0], password=account[1]))


def test_no_credentials(box, sshd):
    assert "no password, private_key or agent" in refused(box, sshd.connection(private_key=None))


@pytest.mark.parametrize("options", ["-t ed25519", "-t rsa -b 2048"])
def test_certificates_by_argument_and_by_agent(box, tmp_path, options):
    authority, key = make_key(tmp_path / "ca"), make_key(tmp_path / "key", *options.split())
    with Sshd(tmp_path / "sshd", f"TrustedUserCAKeys {authority}.pub") as server:
        signed = certify(key, authority, "-n", server.user).read_text()
        connection = server.connection(private_key=key.read_text())
        assert "was refused" in refused(box, connection)
        assert works(box, {**connection, "certificate": signed})
        assert "for the private key" in refused(box, server.connection(certificate=signed))
        with agent(key) as environment:
            box.session.environment |= environment
            assert works(box, server.connection(private_key=None))


def test_the_agent_is_the_stacks_and_never_the_processes(box, sshd, monkeypatch):
    connection = sshd.connection(private_key=None)
    with agent(sshd.key) as environment:
        monkeypatch.setenv("SSH_AUTH_SOCK", environment["SSH_AUTH_SOCK"])
        assert "was refused" in refused(box, connection)
        assert "SSH_AUTH_SOCK is not set" in refused(box, {**connection, "agent": True})
        box.hang_up()
        box.session.environment |= environment
        assert works(box, connection)
        assert "was refused" in refused(box, {**connection, "agent": False})


def test_a_dead_agent_matters_only_if_it_was_asked_for(box, sshd, tmp_path):
    box.session.environment["SSH_AUTH_SOCK"] = str(tmp_path / "gone")
    assert works(box, sshd.connection())
    assert "No SSH agent" in refused(box, sshd.connection(agent=True))


def test_agent_identity_goes_first(box, sshd, tmp_path):
    others = [make_key(tmp_path / f"other{n}") for n in range(7)]
    with agent(*others, sshd.key) as environment:
        box.session.environment |= environment
        assert "was refused" in refused(box, sshd.connection(private_key=None))
        assert works(box, sshd.connection(private_key=None, agent_identity=str(sshd.key)))


def test_the_agent_is_forwarded_only_when_asked_for(box, sshd):
    with agent(sshd.key) as environment:
        box.session.environment |= environment
        for _ in range(2):
            lines = box.run("remote-exec", sshd.connection(agent=True), inline=["ssh-add -L"])
            assert lines == [public(sshd.key).strip()]
        lines = box.run("remote-exec", sshd.connection(), inline=["echo ${SSH_AUTH_SOCK-none}"])
        assert lines == ["none"]


def test_bastion(box, sshd, tmp_path, far):
    with Sshd(tmp_path / "bastion") as bastion:
        connection = sshd.connection(
            bastion_host="127.0.0.1",
            bastion_port=bastion.port,
            bastion_private_key=bastion.key.read_text(),
        )
        box.run("file", connection, content="x" * 5_000_000, destination=f"{far}/f")
        assert box.run("remote-exec", connection, inline=[f"wc -c < {far}/f"]) == ["5000000"]
        assert bastion.log.count("Accepted publickey") == 1
        assert len(box.session.host_keys) == 2
        assert "bastion could not reach" in refused(box, {**connection, "port": free_port()})
        wrong = {**connection, "bastion_private_key": None}
        assert f"the bastion 127.0.0.1:{bastion.port}: the login" in refused(box, wrong)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxies(box, sshd, tmp_path, far, scheme):
    path, tls = certificate(tmp_path) if scheme == "https" else (None, None)
    with Relay(sshd.port, scheme.replace("https", "http"), tls) as proxy:
        connection = sshd.connection(
            proxy_scheme=scheme,
            proxy_host="127.0.0.1",
            proxy_port=proxy.port,
            proxy_user_name=LOGIN[0],
            proxy_user_password=LOGIN[1],
        )
        if tls:
            assert "certificate is not trusted" in refused(box, connection)
            box.session.environment["SSL_CERT_FILE"] = str(path)
        box.run("file", connection, content="x" * 5_000_000, destination=f"{far}/f")
        assert box.run("remote-exec", connection, inline=[f"wc -c < {far}/f"]) == ["5000000"]
        assert proxy.asked_for == [f"127.0.0.1:{sshd.port}"]
        message = refused(box, {**connection, "proxy_user_password": "wrong-marker"})
        assert "the proxy" in message
        assert "marker" not in message


def test_a_server_that_comes_up_late_and_learns_our_key_later(box, tmp_path):
    server = Sshd(tmp_path / "late")
    server.authorized.write_text("")
    with ExitStack() as stack:

        def boot(line):
            if "Connection refused" in line:
                stack.enter_context(server)
            elif "was refused with the private key" in line:
                authorize(server, server.key)

        box.on_progress = boot
        assert works(box, server.connection())
    assert len(box.progress) == 3


def test_retries_end_at_the_timeout_with_the_reason(box, sshd):
    message = box.fails("remote-exec", sshd.connection(port=free_port(), timeout="1s"), inline=[])
    assert "timeout of 1s: Connection refused" in message
    assert "Retrying" in box.progress[-1]


@pytest.mark.parametrize("name", ["curve25519-sha256", "curve25519-sha256@libssh.org"])
def test_a_server_with_one_key_exchange(box, tmp_path, name):
    with Sshd(tmp_path / "server", f"KexAlgorithms {name}") as server:
        assert works(box, server.connection())


@pytest.mark.parametrize(
    ("setting", "offered"),
    [
        ("Ciphers", "chacha20-poly1305@openssh.com"),
        ("KexAlgorithms", "diffie-hellman-group1-sha1"),
        ("MACs", "umac-128-etm@openssh.com"),
    ],
)
def test_no_common_algorithm_is_explained_with_a_fix_that_works(box, tmp_path, setting, offered):
    with Sshd(tmp_path / "strict", f"{setting} {offered}") as server:
        message = refused(box, server.connection())
    assert f"only {offered}." in message
    advice = re.search(rf"Add (\S+) to {setting} ", message)[1]
    with Sshd(tmp_path / "mended", f"{setting} {offered},{advice}") as server:
        assert works(box, server.connection())
