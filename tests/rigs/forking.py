"""Starts `reconciler` as a fork of a server that has imported it, which saves a second each time.

The result is a real process that runs the command's own `main`. It differs from a new one in what
it has already imported, and in the command line and environment that /proc shows. A test that
depends on these has the mark `no_fork`.
"""

import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SERVER = Path(__file__).with_name("fork_server.py")
_LIMITS = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}
# Python, the C library or a preloaded module reads these only when a process starts.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "TMPDIR", "GIT_PYTHON", "OPENSSL")


class ForkServers:
    """Two take turns, so that consecutive processes order a set of strings differently."""

    def __init__(self):
        self.enabled = False
        """Only pytest sets it, so the benchmarks that use these rigs measure real starts."""
        self._environment = dict(os.environ)
        self._servers = []
        self._lock = threading.Lock()

    def can_start(self, env):
        return self.enabled and _read_at_start(env) == _read_at_start(self._environment)

    def start(self, command, cwd, env, streams):
        limits = [(kind, resource.getrlimit(kind)) for kind in _LIMITS]
        request = {"command": command, "cwd": os.path.abspath(cwd or "."), "env": env}
        message = json.dumps(request | {"limits": limits}, default=os.fspath).encode()
        ours, theirs = os.pipe()
        with self._lock:
            server, requests = self._servers.pop(0) if len(self._servers) == 2 else self._launch()
            self._servers.append((server, requests))
            socket.send_fds(requests, [message], [theirs, *streams])
        os.close(theirs)
        return Forked(command, ours)

    def run(self, command, cwd, env, input, timeout):
        """As `subprocess.run` does, with text on all three pipes."""
        (theirs_in, ours_in), (ours_out, theirs_out), (ours_err, theirs_err) = (
            os.pipe() for _ in range(3)
        )
        streams = theirs_in, theirs_out, theirs_err
        process = self.start(command, cwd, env, streams)
        for descriptor in streams:
            os.close(descriptor)
        threads = ThreadPoolExecutor(3)
        try:
            threads.submit(_write, ours_in, input)
            outputs = list(threads.map(_read, (ours_out, ours_err), timeout=timeout))
            return subprocess.CompletedProcess(command, process.wait(timeout), *outputs)
        finally:
            process.kill()
            threads.shutdown(wait=False)

    def close(self):
        for server, requests in self._servers:
            requests.close()
            server.wait()

    def _launch(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", SERVER]
            options = {"env": self._environment, "stdout": subprocess.DEVNULL}
            return subprocess.Popen(command, stdin=theirs, **options), ours


fork_servers = ForkServers()


class Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, command, answers):
        self.args = command
        self.returncode = None
        self._answers = open(answers, "rb", buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self.pid = int(self._answers.readline() or 0)
        assert self.pid, "the fork server has ended, perhaps on a module that it could not import"

    def poll(self):
        with self._lock:
            if self.returncode is None and _is_readable(self._answers, 0):
                with self._answers:
                    self.returncode = int(self._answers.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not _is_readable(self._answers, timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


def _is_readable(file, timeout):
    poller = select.poll()
    poller.register(file, select.POLLIN)
    return bool(poller.poll(None if timeout is None else timeout * 1000))


def _read(descriptor):
    with open(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w", encoding="utf-8") as pipe:
        pipe.write(text)
