"""Several installed daemons on one PostgreSQL, and the mishaps that can befall one of them."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.rigs.daemon import Daemon
from tests.rigs.processes import children

PASSWORD = "pw-5ecret-of-the-database"
PATIENCE = 90


class Replica(Daemon):
    """Provisioners find its name in `$REPLICA`."""

    def __init__(self, cluster, name, url):
        (cluster.folder / name).mkdir()
        super().__init__(cluster.folder / name)
        self.name, self.out, self.config = name, cluster.out, cluster.config
        self.env |= {"OUT": str(self.out), "TF_VAR_out": str(self.out), "REPLICA": name}
        self.env["DATABASE"] = url.replace("test@", f"test:{PASSWORD}@")
        self._frozen = []

    def owned(self):
        """Each stack's status, by this replica's gauges."""
        return {s.labels["stack"]: s.labels["status"] for s in self.samples("stack_status")}

    def freeze(self, workers):
        self._frozen = [self.process.pid, *(self.workers() if workers else ())]
        for pid in self._frozen:
            os.kill(pid, signal.SIGSTOP)

    def thaw(self):
        while self._frozen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._frozen.pop(), signal.SIGCONT)

    def perish(self):
        """With all that it has started, as a machine does."""
        self.freeze(workers=True)
        family, self._frozen = [self.process.pid, *children(self.process.pid, recursive=True)], []
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


class Cluster:
    def __init__(self, folder, database):
        self.folder, self.database = folder, database
        self.out, self.config = folder / "out", folder / "reconciler.yaml"
        self.out.mkdir()
        self.replicas = []

    def configure(self, **settings):
        Daemon.configure(self, **{"database": {"env": "DATABASE"}, "workers": 1, **settings})

    def add(self, name, url=None):
        self.replicas.append(Replica(self, name, url or self.database))
        return self.replicas[-1]

    def start(self, *replicas, poll="300ms", drift="0"):
        """All at once. Each is a name, or a replica from `add`."""
        found = [self.add(one) if isinstance(one, str) else one for one in replicas]
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda one: one.start(poll=poll, drift=drift), found))

    def sql(self, query, *values):
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else []

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            logs = "\n".join(f"--- {one.name}\n{one.log[-5000:]}" for one in self.replicas)
            assert time.monotonic() < deadline, f"it never happened\n{logs}"
            time.sleep(0.2)
        return result

    def settles(self, replicas, stacks, revision=None, status="synced"):
        """Waits until that many stacks are spread evenly. Gives each one's owner."""

        def owners():
            owned = {one: one.owned() for one in replicas}
            sizes = [len(each) for each in owned.values()]
            statuses = Counter(found for each in owned.values() for found in each.values())
            if statuses != {status: stacks} or max(sizes) - min(sizes) > 1:
                return None
            at = [
                one.metric("revision_info", revision=revision) or 0 for one in replicas if revision
            ]
            found = {stack: one for one, each in owned.items() for stack in each}
            return len(found) == stacks and (not at or sum(at) == stacks) and found

        return self.wait(owners)

    lines = Daemon.lines


class Relay:
    """The way to the database. Once cut it passes nothing on, and closes nothing."""

    def __init__(self, url):
        self._target = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target}/", f":{self._listener.getsockname()[1]}/")
        self._open = threading.Event()
        self._open.set()
        self.cut, self.mend = self._open.clear, self._open.set
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and self._open.wait():
                sink.sendall(data)
        self._open.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()


@pytest.fixture
def cluster(tmp_path, database):
    rig = Cluster(tmp_path, database)
    yield rig
    for replica in rig.replicas:
        replica.thaw()
        replica.close()
    for log in [replica.log for replica in rig.replicas]:
        assert "Traceback" not in log and "nternal fault" not in log, log
        assert PASSWORD not in log and "postgresql://test" not in log
