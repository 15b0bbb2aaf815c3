"""How the number of calls at a time follows the answers of a service."""

from itertools import accumulate
from threading import Barrier, Event

import pytest

from reconciler.engine import scheduler as scheduling
from reconciler.engine.events import ProvisionerFinished, ProvisionerStarted
from reconciler.engine.parallelism import Parallelism
from reconciler.engine.scheduler import Scheduler
from reconciler.language.diagnostics import error
from reconciler.providers import traffic
from reconciler.providers.builtin.simple import SimpleProvider
from tests.rigs.shelf import Shelf, serve_shelves

BOXES = """
resource "shelf_box" "a" {
  count = 60
  name  = "a${count.index}"
  size  = "s"
}
"""
JOBS = """
resource "terraform_data" "job" {
  count      = 20
  depends_on = [shelf_box.a]
  provisioner "local-exec" { command = "true" }
}
"""


def after(seconds, fixed=None, is_saturated=True):
    parallelism = Parallelism(fixed)
    for each in seconds:
        parallelism.observe("read", each, is_saturated)
    return parallelism


def test_quick_answers_raise_the_limit_up_to_its_maximum():
    assert after([0.1] * 6).limit == 15
    assert after([0.1] * 600).limit == 32


def test_the_limit_grows_only_while_work_waits():
    assert after([0.1] * 600, is_saturated=False).limit == 10


def test_slow_answers_lower_the_limit_down_to_the_default():
    assert after([0.1] * 60 + [0.3]).limit == 24
    assert after([0.1] * 60 + [0.3] * 60).limit == 10


def test_a_service_that_throttles_every_third_call_keeps_the_limit_low():
    assert after([0.1, 0.1, 1.5] * 100 + [0.1, 0.1]).limit <= 12


def test_a_slow_type_is_not_compared_with_a_quick_one():
    parallelism = after([0.1] * 6)
    for seconds in (600, 610):
        parallelism.observe("create a database", seconds, True)
    assert parallelism.limit == 16


def test_a_given_number_is_kept():
    assert after([0.1] * 60, fixed=3).limit == 3
    assert after([0.1] + [9] * 60, fixed=50).limit == 50


def test_a_scheduler_runs_more_calls_and_operations_once_the_limit_has_grown(monkeypatch):
    monkeypatch.setattr(scheduling, "monotonic", lambda: 0.0)
    scheduler, barrier = Scheduler(None, Event()), Barrier(32)

    async def work(task):
        await scheduler.take_slot()
        await scheduler.call_remote("read", barrier.wait if task >= 40 else int, 30)
        scheduler.give_slot()

    scheduler.walk(dict.fromkeys(range(72), ()), work)
    assert not barrier.broken


def test_an_error_ends_the_growth(monkeypatch):
    monkeypatch.setattr(scheduling, "monotonic", lambda: 0.0)
    scheduler, limits = Scheduler(None, Event()), []

    async def work(task):
        await scheduler.call_remote("read", int)
        limits.append(scheduler.parallelism.limit)
        if task == 50:
            raise error("Too many requests")

    scheduler.walk(dict.fromkeys(range(400), ()), work)
    assert (max(limits), limits[-1]) == (32, 10)


def test_an_operation_that_has_begun_does_not_wait_when_the_limit_falls():
    scheduler, barrier = Scheduler(None, Event()), Barrier(32)
    scheduler.parallelism.limit = 32

    async def work(_):
        await scheduler.take_slot()
        await scheduler.together(scheduler.parallelism.reset)
        await scheduler.call(True, barrier.wait, 30)
        scheduler.give_slot()

    scheduler.walk(dict.fromkeys(range(32), ()), work)
    assert not barrier.broken


@pytest.fixture
def limits(lab, monkeypatch):
    """The limit after each answer of a provider that always answers at once."""
    found, observe = [], Parallelism.observe

    def noting(parallelism, *answer):
        observe(parallelism, *answer)
        found.append(parallelism.limit)

    serve_shelves(monkeypatch)[lab.path] = Shelf()
    monkeypatch.setattr(SimpleProvider, "blocking", True)
    monkeypatch.setattr(SimpleProvider, "reads_in_batches", False)
    monkeypatch.setattr(traffic, "_RETRYING_TYPES", frozenset({"shelf"}))
    monkeypatch.setattr(scheduling, "monotonic", lambda: 0.0)
    monkeypatch.setattr(Parallelism, "observe", noting)
    return found


def test_ten_objects_are_provisioned_at_a_time_after_the_limit_has_grown(lab, limits):
    lab.apply(BOXES + JOBS)
    steps = {ProvisionerStarted: 1, ProvisionerFinished: -1}
    assert max(limits) == 32
    assert max(accumulate(steps.get(type(event), 0) for event in lab.events)) == 10


@pytest.mark.parametrize(("is_background", "highest"), [(False, 32), (True, 10)])
def test_a_drift_check_stays_at_ten(lab, limits, is_background, highest):
    lab.apply(BOXES)
    limits.clear()
    lab.plan(is_background=is_background)
    assert max(limits) == highest


def test_a_provider_that_may_refuse_connections_stays_at_ten(lab, limits, monkeypatch):
    monkeypatch.setattr(traffic, "_RETRYING_TYPES", frozenset())
    lab.apply(BOXES)
    lab.plan()
    assert set(limits) == {10}
