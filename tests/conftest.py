"""Rules for every test (a cache of its own, loopback only, no skips in CI), and their order."""

import ipaddress
import os
import signal
import socket

import pytest

from reconciler.system import garbage
from tests.rigs.forking import fork_servers
from tests.rigs.moto import aws, moto_server  # noqa: F401
from tests.rigs.postgres import database, postgres  # noqa: F401

# The longest files start first, and the short tests of other folders fill the gaps at the end.
FIRST = (
    "tests/shipping/test_image.py",
    "tests/simulation/",
    "tests/providers/plugins/test_aws_plugin.py",
    "tests/daemon/previews/",
    "tests/daemon/replicas/",
    "tests/end_to_end/",
    "tests/state/",
    "tests/providers/aws/",
    "tests/web/",
    "tests/hardening/",
    "tests/docs/",
    "tests/cli/",
)


def pytest_configure():
    garbage.fit_to_heap()


def pytest_xdist_auto_num_workers():
    """Many tests wait for a timer of the daemon, so one worker does not keep a core busy."""
    return min(2 * len(os.sched_getaffinity(0)), 12)


def pytest_collection_modifyitems(items):
    def rank(item):
        return next((n for n, at in enumerate(FIRST) if item.nodeid.startswith(at)), len(FIRST))

    items.sort(key=rank)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECONCILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("CHECKPOINT_DISABLE", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible_children():
    """A shell's background job ignores SIGINT, and so would every command that it starts."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _loopback_only():
    connect = socket.socket.connect

    def guarded(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            host = address[0]
            assert host == "localhost" or ipaddress.ip_address(host).is_loopback, address
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guarded)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    fork_servers.enabled = not item.get_closest_marker("no_fork")


def pytest_sessionfinish():
    fork_servers.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and os.environ.get("RECONCILER_TESTS_REQUIRE_ALL"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped here: {report.longrepr}"
    return report
