"""System programs that some tests need."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest

OUTSIDE_PATH = ["/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]


def require(name):
    """The program's path. Without it the test is skipped, which CI counts as a failure."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *OUTSIDE_PATH]))
    return found or pytest.skip(f"needs the program {name}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Runs a server until the block ends, and waits for its port first."""
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_open(port):
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, os.pread(log.fileno(), 100_000, 0)[-3000:].decode()
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
