"""Repositories behind a real OpenSSH server on loopback."""

from contextlib import contextmanager

from tests.rigs.ssh import Sshd, public


@contextmanager
def serve_ssh(directory):
    """A repository is at `server.url` followed by its absolute path. `server.key` logs in."""
    with Sshd(directory, "AcceptEnv GIT_PROTOCOL") as server:
        server.url = f"ssh://{server.user}@127.0.0.1:{server.port}"
        server.known_hosts = directory / "known hosts"
        server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public(server.host_key)}")
        yield server
