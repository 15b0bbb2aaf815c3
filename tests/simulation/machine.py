"""Puts the product on the simulated machine. It changes this whole process, and for good.

Only what lies outside the product is replaced: threads, time, randomness, child processes, git, the
cloud and the shell. Files and SQLite are real, and every write to them is a point for a kill.
"""

import fcntl
import gc
import os
import pkgutil
import queue
import random
import sys
import threading
import time
from concurrent import futures
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import structlog
from greenlet import getcurrent
from sqlalchemy import event

import reconciler
from reconciler.daemon import service
from reconciler.daemon.database.connection import Database, _tune_sqlite
from reconciler.daemon.workers import handle
from reconciler.daemon.workers import process as worker
from reconciler.daemon.workers.messages import Job
from reconciler.language import parsing
from reconciler.language.syntax import parser
from reconciler.providers import choosing
from reconciler.providers.builtin.terraform import Terraform
from reconciler.providers.host import ProviderHost
from reconciler.provisioners.local_exec import LocalExec
from reconciler.sources.directory.source import DirectorySource
from reconciler.sources.git import cache as git_cache
from reconciler.system import garbage
from tests.simulation import git, providers, shell
from tests.simulation import kernel as simulated
from tests.simulation.kernel import EPOCH, Killed, Process, kernel
from tests.simulation.replicas import Replica

TICK_SECONDS = 30.0
"""For the daemon's main thread, whose two idle ticks a second would take most of the CPU time."""
_HEARTBEAT_SECONDS = 8.0
_JOB_SECONDS = 0.001
_NOT_SIMULATED = ("web", "__main__", "aws", "plugins", "ssh", "winrm", "migrations", "s3")
_FILE_CHANGES = ("write", "pwrite", "ftruncate", "replace", "rename", "unlink", "remove")
_FOLDER_CHANGES = ("mkdir", "rmdir", "symlink", "link")

current = SimpleNamespace(world=None)


@cache
def install():
    modules = list(_import_all(reconciler))
    substitutes = _substitutes()
    for module in modules:
        for name, value in list(vars(module).items()):
            if id(value) in substitutes:
                setattr(module, name, substitutes[id(value)])
        if "datetime.now(" in Path(module.__file__).read_text():
            module.datetime = _Datetime
    os.urandom = random._urandom = lambda size: kernel.entropy.randbytes(size)
    _intercept_files()
    _simulate_workers()
    _simulate_cloud()
    _simulate_replicas()
    _simulate_directories()
    shell.install()
    _save_time()
    structlog.configure(processors=[_log], cache_logger_on_first_use=True)
    sys.unraisablehook = _ignore_while_killed
    gc.disable()
    gc.freeze()


def _import_all(package):
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith(_NOT_SIMULATED):
            yield (module := import_module(f"{package.__name__}.{found.name}"))
            yield from _import_all(module) if found.ispkg else ()


def _substitutes():
    """By the identity of the real thing, so that it does not matter how a module imports it."""
    names = ("Thread", "Timer", "Lock", "RLock", "Condition", "Event")
    threads = {name: getattr(simulated, name) for name in names}
    threads["get_ident"] = lambda: id(getcurrent())
    clock = {
        "monotonic": lambda: kernel.now,
        "time": lambda: EPOCH + kernel.now,
        "time_ns": lambda: int((EPOCH + kernel.now) * 1e9),
        "thread_time": lambda: 0.0,
        "sleep": kernel.sleep,
    }
    found = {
        id(queue.SimpleQueue): simulated.SimpleQueue,
        id(futures.ThreadPoolExecutor): simulated.ThreadPoolExecutor,
        id(git_cache.GitCache): lambda home, *_: git.Cache(home, current.world.repository),
    }
    for module, members in ((threading, threads), (time, clock)):
        found[id(module)] = SimpleNamespace(**members)
        found |= {id(getattr(module, name)): value for name, value in members.items()}
    return found


class _Datetime(datetime):
    @staticmethod
    def now(zone):
        return datetime.fromtimestamp(EPOCH + kernel.now, zone)


def _intercept_files():
    real_open, real_close, real_flock, writing = os.open, os.close, fcntl.flock, Database.writing
    owners = {}

    def changing(function, *arguments, **options):
        kernel.side_effect()
        return function(*arguments, **options)

    def open_descriptor(path, flags, *arguments, **options):
        if flags & (os.O_CREAT | os.O_TRUNC):
            kernel.side_effect()
        descriptor = real_open(path, flags, *arguments, **options)
        owners.pop(descriptor, {}).pop(descriptor, None)
        if process := kernel.process:  # Its death closes the descriptor, and so frees its locks.
            owners[descriptor] = process.descriptors
            process.descriptors[descriptor] = os.fstat(descriptor)
        return descriptor

    def close_descriptor(descriptor):
        owners.pop(descriptor, {}).pop(descriptor, None)
        real_close(descriptor)

    def flock(file, operation):
        while True:
            try:
                return real_flock(file, operation | fcntl.LOCK_NB)
            except BlockingIOError:
                if operation & fcntl.LOCK_NB:
                    raise
            kernel.sleep(1.0)

    @contextmanager
    def transaction(database, *owned):
        kernel.side_effect()
        with writing(database, *owned) as connection:
            yield connection
            kernel.side_effect()

    for name in (*_FILE_CHANGES, *_FOLDER_CHANGES):
        setattr(os, name, partial(changing, getattr(os, name)))
    os.open, os.close, fcntl.flock = open_descriptor, close_descriptor, flock
    Database.writing = transaction


class _Socket:
    """One end of the connection between the daemon and a worker."""

    def __init__(self):
        self.inbox, self.peer, self.worker = simulated.SimpleQueue(), None, None

    @staticmethod
    def pair():
        ours, theirs = _Socket(), _Socket()
        ours.peer, theirs.peer = theirs, ours
        kernel.process.on_exit.append(ours.shutdown)
        return ours, theirs

    def send(self, message):
        kernel.side_effect()
        current.world.checker.overhear(self.worker, *message)
        self.peer.inbox.put(message)

    def recv(self):
        if (message := self.inbox.get()) is None:
            raise EOFError
        if isinstance(message[1], Job):
            kernel.sleep(_JOB_SECONDS)
        return message

    def shutdown(self, _how=None):
        self.peer.inbox.put(None)

    def fileno(self):
        return self

    def close(self, *_):
        pass

    __enter__, __exit__ = fileno, close


class _WorkerProgram(Process):
    pid = 0

    def __init__(self, arguments, *, pass_fds, **_):
        super().__init__("worker", kernel.process)
        (socket,) = pass_fds
        socket.worker = socket.peer.worker = self
        self.on_exit.append(socket.shutdown)

        def main():
            worker.Worker(socket, ProviderHost(Path(arguments[-1]))).serve()
            self.end(0)

        kernel.spawn(main, self)

    def wait(self):
        self.exited.wait()

    def kill(self):
        self.end(-9)


def _simulate_workers():
    handle.socket = SimpleNamespace(socketpair=_Socket.pair, SHUT_WR=0)
    handle.subprocess = SimpleNamespace(Popen=_WorkerProgram, DEVNULL=None)
    handle.os = SimpleNamespace(dup=lambda socket: socket)
    handle.Connection = lambda socket: socket
    worker.signal = SimpleNamespace(
        alarm=lambda seconds: simulated.Timer(seconds, kernel.process.kill).start()
    )
    worker._cpu_seconds = lambda _thread: 0.0
    garbage.collect = lambda: None


def _simulate_cloud():
    builtin_for = choosing.builtin_for
    kinds = {"cloud": providers.CloudProvider, "terraform": providers.WatchedTerraform}
    assert issubclass(kinds["terraform"], Terraform)
    choosing.builtin_for = lambda address: kinds.get(address.type) or builtin_for(address)
    providers.current = current
    LocalExec.run = providers.run_command


def _simulate_replicas():
    open_database = service._open_database

    def open_shared(resolved, cleanup):
        world = current.world
        if world.cluster is None:
            return open_database(resolved, cleanup)
        database = cleanup.enter_context(closing(Database.in_file(world.data / "reconciler.db")))
        return database, Replica(world.cluster)

    service._open_database = open_shared


def _simulate_directories():
    """A push wakes the source as a file system event would. Notes each revision's tree."""
    read = DirectorySource._read

    def read_and_note(source):
        revision = read(source)
        current.world.trees.setdefault(revision.id, current.world.directory.tree)
        return revision

    DirectorySource._read, DirectorySource.watch = read_and_note, lambda *_: None


def _save_time():
    """Keeps from history to history what does not depend on one."""
    service._TICK_SECONDS, worker._BATCH_SECONDS = TICK_SECONDS, _HEARTBEAT_SECONDS
    worker._IDLE_SECONDS = 3600.0
    parser.parse_body = lru_cache(maxsize=512)(parser.parse_body)
    parsing.ParseCache.parse = lambda _cache, file: parsing.parse_file(file)
    os.posix_fallocate = lambda *_: None
    engine_of = cache(lambda path, in_file=Database.in_file: in_file(path)._engine)

    def in_file(path):
        event.remove(engine := engine_of(path), "connect", _tune_sqlite)  # Or they would pile up.
        return Database(engine, str(path))

    Database.in_file = staticmethod(in_file)


def _log(_logger, level, entry):
    if kernel.process.alive:
        current.world.logged(level, entry)
    raise structlog.DropEvent


def _ignore_while_killed(unraisable):
    is_dead = kernel.process and not kernel.process.alive
    if not (is_dead or isinstance(unraisable.exc_value, Killed)):
        sys.__unraisablehook__(unraisable)
