"""System programs that some tests need."""

import glob
import os
import shutil
import socket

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
