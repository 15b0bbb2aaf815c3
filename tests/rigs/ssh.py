"""A real OpenSSH server on loopback, with its own configuration and keys."""

import getpass
import grp
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.rigs.programs import free_port, require

SFTP = "Subsystem sftp internal-sftp"


def keygen(*arguments):
    subprocess.run([require("ssh-keygen"), "-q", *map(str, arguments)], check=True)


def make_key(path, *options):
    keygen("-N", "", "-C", path.name, "-f", path, *(options or ("-t", "ed25519")))
    return path


def public(key):
    return Path(f"{key}.pub").read_text()


def certify(key, authority, *options):
    keygen("-s", authority, "-I", "test", *options, f"{key}.pub")
    return Path(f"{key}-cert.pub")


def wait_for(condition, what):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.02)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def require_terminals():
    """sshd hands each terminal to the group `tty`, unless /dev/pts is mounted to do that itself."""
    master, terminal = os.openpty()
    groups = {os.fstat(terminal).st_gid, *os.getgroups()}
    os.close(master)
    os.close(terminal)
    if any(group.gr_name == "tty" and group.gr_gid not in groups for group in grp.getgrall()):
        pytest.skip("on this machine, sshd can open a terminal only as root")


class Sshd:
    """Lets the current user in with `key`. Of two lines for one setting, sshd takes the first."""

    def __init__(self, directory, *settings, sftp=True, port=None, key=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = port or free_port()
        self.user = getpass.getuser()
        self.key = key or make_key(directory / "client")
        self.host_key = make_key(directory / "host")
        self.authorized = directory / "authorized_keys"
        self.authorized.write_text(public(self.key))
        self.settings = [*settings, *([SFTP] if sftp else [])]
        self._process = None

    def __enter__(self):
        program = require("sshd")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        else:
            require_terminals()
        lines = [
            *self.settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.host_key}",
            f"AuthorizedKeysFile {self.authorized}",
            # Keeps the start-up files of the real home directory out of it.
            f"SetEnv HOME={self.directory}",
            "PermitUserRC no",
            "PidFile none",
            "UsePAM no",
            "StrictModes no",
            "MaxStartups 100",
            "LogLevel VERBOSE",
        ]
        # Newer releases shut out an address after a few failed logins.
        if b"persourcepenalties" in Path(program).read_bytes():
            lines.append("PerSourcePenalties no")
        (self.directory / "config").write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen(
            [program, "-D", "-f", self.directory / "config", "-E", self.directory / "log"]
        )
        wait_for(lambda: self._process.poll() is not None or listens(self.port), "sshd")
        assert self._process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def connection(self, **changes):
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "user": self.user,
            "private_key": self.key.read_text(),
            "timeout": "30s",
            **changes,
        }


@contextmanager
def password_user():
    """A system user that lasts as long as the block. Gives its name and password."""
    if os.geteuid() != 0:
        pytest.skip("a password login needs a system user, and only root can make one")
    name, password = f"rtest{secrets.token_hex(4)}", f"pä ss-{secrets.token_hex(12)}"
    home = tempfile.mkdtemp()
    try:
        subprocess.run([require("useradd"), "-M", "-d", home, "-s", "/bin/sh", name], check=True)
        try:
            shutil.chown(home, name)
            subprocess.run([require("chpasswd")], input=f"{name}:{password}\n".encode(), check=True)
            yield name, password
        finally:
            subprocess.run([require("userdel"), "-f", name], check=True, capture_output=True)
    finally:
        shutil.rmtree(home)


@contextmanager
def agent(*keys):
    """A real ssh-agent that holds the keys. Gives the environment that names it."""
    with tempfile.TemporaryDirectory() as directory:
        environment = {"SSH_AUTH_SOCK": f"{directory}/agent"}
        command = [require("ssh-agent"), "-D", "-a", environment["SSH_AUTH_SOCK"]]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                subprocess.run([require("ssh-add"), "-q", *keys], env=environment, check=True)
                yield environment
            finally:
                process.terminate()
