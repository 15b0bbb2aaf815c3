"""The scheduler by itself: order, failures, threads, slots and group commits."""

from threading import Barrier, Event, get_ident

import pytest

from reconciler.engine.scheduler import Scheduler, ordered
from reconciler.language.diagnostics import error

DIAMOND = {"top": ["left", "right"], "left": ["base"], "right": ["base"], "base": []}


def independent(count):
    return dict.fromkeys(range(count), ())


@pytest.mark.parametrize("blocking", [False, True])
def test_a_task_runs_after_all_that_it_needs(blocking):
    scheduler, done = Scheduler(4, Event()), []
    scheduler.walk(DIAMOND, lambda task: scheduler.call(blocking, done.append, task))
    assert (done[0], sorted(done[1:3]), done[3:]) == ("base", ["left", "right"], ["top"])


@pytest.mark.parametrize("blocking", [False, True])
def test_a_failure_skips_its_dependents_and_no_other_branch(blocking):
    scheduler, done = Scheduler(4, Event()), []

    def work(task):
        if task == "left":
            raise error("It broke")
        done.append(task)

    scheduler.walk(DIAMOND, lambda task: scheduler.call(blocking, work, task))
    assert done == ["base", "right"]
    assert [each.summary for each in scheduler.diagnostics] == ["It broke"]


def test_a_cleanup_runs_last_even_if_what_it_needs_failed_or_was_skipped():
    scheduler, done = Scheduler(4, Event()), []

    def work(task):
        if task == "left":
            raise error("It broke")
        done.append(task)

    graph = {"cleanup": ["top"], **DIAMOND}
    scheduler.walk(graph, lambda task: scheduler.call(True, work, task), cleanups={"cleanup"})
    assert done == ["base", "right", "cleanup"]


def test_blocking_calls_overlap_while_tasks_stay_on_one_thread():
    scheduler, barrier, threads = Scheduler(3, Event()), Barrier(3), []

    async def work(_):
        await scheduler.call(True, barrier.wait, 30)
        threads.append(get_ident())

    scheduler.walk(independent(3), work)
    assert threads == [get_ident()] * 3


def test_slots_limit_the_tasks_under_way():
    scheduler, running, counts = Scheduler(2, Event()), set(), []

    async def work(task):
        await scheduler.take_slot()
        running.add(task)
        counts.append(len(running))
        await scheduler.call(True, get_ident)
        running.remove(task)
        scheduler.give_slot()

    scheduler.walk(independent(7), work)
    assert (len(counts), max(counts)) == (7, 2)


def test_each_lets_all_finish_before_it_fails():
    scheduler, done = Scheduler(4, Event()), []

    async def part(number):
        if number == 0:
            raise error("The first broke")
        await scheduler.call(True, done.append, number)

    async def work(_):
        await scheduler.each(map(part, range(3)))
        done.append("after")

    scheduler.walk(independent(1), work)
    assert set(done) == {1, 2}
    assert len(scheduler.diagnostics) == 1


def test_tasks_that_wait_together_share_one_call():
    scheduler, log = Scheduler(4, Event()), []

    def sync():
        log.append("sync")

    async def work(task):
        await scheduler.together(sync)
        log.append(task)

    scheduler.walk(independent(3), work)
    assert log == ["sync", 0, 1, 2]


def test_a_stop_starts_nothing_new_and_is_no_error():
    stopping, done = Event(), []
    scheduler = Scheduler(4, stopping)

    async def work(task):
        scheduler.check_may_start()
        stopping.set()
        await scheduler.call(True, done.append, task)

    scheduler.walk(DIAMOND, work)
    assert (done, scheduler.interrupted, scheduler.diagnostics) == (["base"], True, [])


def test_a_bug_is_raised_only_after_running_tasks_have_ended():
    scheduler, crashed, done = Scheduler(4, Event()), Event(), []

    async def work(task):
        scheduler.check_may_start()
        if task == 1:
            crashed.set()
            raise KeyError("a bug")
        await scheduler.call(True, crashed.wait, 30)
        done.append(task)

    with pytest.raises(KeyError, match="a bug"):
        scheduler.walk(independent(3), work)
    assert done == [0]


def test_ordered_sorts_a_chain_deeper_than_the_recursion_limit():
    chain = {number: [number - 1] if number else [] for number in reversed(range(5000))}
    assert ordered(chain) == (list(range(5000)), [])


def test_ordered_names_only_the_tasks_on_a_cycle():
    assert ordered({"entry": ["a"], "a": ["b"], "b": ["c"], "c": ["a"]})[1] == ["a", "b", "c"]
