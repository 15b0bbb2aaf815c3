"""Who gets memory for plugins, on a clock that the test moves."""

from collections import defaultdict
from itertools import count

import pytest
from msgspec.structs import replace

from reconciler.daemon.workers.messages import EndPlugin, RoomWanted
from reconciler.daemon.workers.plugin_budget import PluginBudget
from reconciler.providers.limiter import PluginStatus

SIZE = 400 * 10**6


class Worker:
    """Obeys the budget as a worker does. All of its processes have the same size."""

    def __init__(self, room):
        self.now, self.plugins, self.inbox, self.most = 0.0, {}, [], 0
        self.waiting = defaultdict(bool)
        self.budget = PluginBudget(lambda: self.now, lambda _: SIZE)
        self.budget.limit = room * SIZE * 5 // 4
        self._pids = count(1)

    def send(self, name, message):
        self.inbox.append((name, message))

    def settle(self):
        self.budget.report(self, list(self.plugins.values()))
        self.budget.review()
        while self.inbox:
            name, message = self.inbox.pop(0)
            if isinstance(message, EndPlugin):
                del self.plugins[message.pid]
            else:
                pid = next(self._pids)
                self.plugins[pid] = PluginStatus(pid, "aws", name, False, False, self.now)
            self.most = max(self.most, len(self.plugins))
            self.budget.report(self, list(self.plugins.values()))

    def run(self, *names, is_push=False):
        for name in names:
            self.now += 0.1
            self.budget.begin(
                name, self, is_push, lambda now, n=name: self.waiting.update({n: now})
            )
            self.ask(name)

    def ask(self, name):
        self.budget.ask(self, name, RoomWanted(0, "aws"))
        self.settle()

    def change(self, name, **fields):
        self.plugins |= {
            p: replace(s, **fields) for p, s in self.plugins.items() if s.stack == name
        }
        self.settle()

    def finish(self, *names):
        for name in names:
            self.change(name, idle=True)
            self.budget.end(name)
            self.settle()

    def stacks(self, idle=False):
        return sorted(status.stack for status in self.plugins.values() if status.idle is idle)


def test_runs_wait_in_order_with_pushes_first():
    worker = Worker(room=1)
    worker.run("a", "b", "c")
    worker.run("push", is_push=True)
    for name in ("a", "push", "b", "c"):
        assert worker.stacks() == [name]
        worker.finish(name)
    assert worker.most == 1


def test_pushes_do_not_starve_a_check():
    worker = Worker(room=1)
    worker.run("a", "check")
    worker.now += 61
    worker.change("a", active_at=worker.now)
    worker.run("push", is_push=True)
    assert worker.budget.waited("check") == pytest.approx(61.1)
    worker.finish("a")
    assert (worker.stacks(), worker.waiting) == (["check"], {"check": False, "push": True})


def test_checks_leave_warm_what_a_push_used():
    worker = Worker(room=2)
    worker.run("pushed", is_push=True)
    worker.finish("pushed")
    worker.run("a", "b", "c")
    for name in "abc":
        assert (worker.stacks(), worker.stacks(idle=True)) == ([name], ["pushed"])
        worker.finish(name)


def test_runs_that_both_want_a_second_process_do_not_deadlock():
    worker = Worker(room=2)
    worker.run("a", "b")
    worker.ask("b")
    worker.ask("a")
    assert worker.stacks() == ["a", "a", "b"]
    worker.finish("a")
    assert worker.stacks() == ["b", "b"]


def test_a_stack_that_needs_more_than_the_budget_runs_alone():
    worker = Worker(room=2)
    worker.run("large")
    worker.ask("large")
    worker.ask("large")
    assert worker.stacks() == ["large"] * 3
    worker.finish("large")
    worker.plugins.clear()
    worker.settle()
    worker.run("small", "large", "later")
    assert worker.stacks() == ["small"]
    worker.finish("small")
    assert (worker.stacks(), worker.stacks(idle=True)) == (["large"], [])


def test_a_run_that_hangs_stops_counting():
    worker = Worker(room=1)
    worker.run("a", "b")
    worker.now += 14
    worker.change("a", active_at=worker.now)
    worker.now += 14
    worker.settle()
    assert worker.stacks() == ["a"]
    worker.now += 2
    worker.settle()
    assert worker.stacks() == ["a", "b"]
    assert worker.budget.used_bytes() == 2 * SIZE
