from queue import Empty
from types import SimpleNamespace

from reconciler.daemon.workers.session import WorkerSession


class SilentWorker:
    """Never reports. Its run waits for memory from second 5 to second 100."""

    def __init__(self):
        self.now = 0.0
        self.budget = SimpleNamespace(waited=lambda _: min(max(self.now - 5, 0), 95))

    def begin(self, *_):
        return self

    def get(self, timeout):
        self.now += timeout
        raise Empty


def test_the_wait_for_memory_does_not_count_towards_a_timeout():
    worker = SilentWorker()
    assert WorkerSession("a", worker, None).receive_within(30) is None
    assert worker.now == 125
