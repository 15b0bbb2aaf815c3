import threading
from contextlib import closing
from queue import SimpleQueue

import pytest

from reconciler.daemon.clock import Clock
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.settings.resolved import ResolvedSource
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.sources.base import GitSettings
from reconciler.sources.catalog import open_source
from tests.rigs.daemon import PATIENCE, eventually, repository  # noqa: F401


@pytest.fixture
def poller(repository, tmp_path):  # noqa: F811
    repository.commit({"main.tf": ""})
    settings = GitSettings(url=repository.url)
    source = open_source(settings, tmp_path / "home")
    made = SourcePoller("infra", ResolvedSource(settings, 3600), source, Metrics(), Clock())
    with closing(made):
        yield made


def test_polling_survives_any_exception_and_reports_the_revision_again(poller, monkeypatch):
    reports = SimpleQueue()

    def fail(*arguments):
        reports.put(arguments[1:])
        raise RuntimeError

    monkeypatch.setattr(poller.source, "watch", lambda _: 1 / 0)
    poller.start(fail, keep_fetching=True)
    assert reports.get(timeout=PATIENCE) == (True,)
    poller.wake()
    assert reports.get(timeout=PATIENCE) == (True,)
    assert not poller.has_died


def test_a_fetch_that_finds_nothing_is_reported_only_on_request(poller):
    reports = []
    poller.start(lambda _, is_new: reports.append(is_new), keep_fetching=False)
    eventually(lambda: reports)
    poller.fetch()
    poller.wake(report=True)
    poller.fetch()
    poller.fetch()
    assert reports == [True, False]


def test_a_thread_that_has_ended_shows(poller, monkeypatch):
    def end_thread(*_):
        raise SystemExit

    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    poller.start(end_thread, keep_fetching=True)
    assert eventually(lambda: poller.has_died)
