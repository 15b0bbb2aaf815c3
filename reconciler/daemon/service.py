"""The daemon as a whole: it wires the parts together, follows the settings, and stops in order."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import structlog

from reconciler.daemon.clock import Clock
from reconciler.daemon.controller.controller import StackController
from reconciler.daemon.data_directory import new_token
from reconciler.daemon.database.connection import PLAN_KEY, Database, DatabaseError
from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.metrics import table
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.mounts import require_mounted
from reconciler.daemon.notifications.notifier import Notifier
from reconciler.daemon.notifications.sender import Sender
from reconciler.daemon.peers import Peers, Topic
from reconciler.daemon.replicas.installation import TOKEN_KEY, admit, require_single
from reconciler.daemon.run.request import Services
from reconciler.daemon.settings.reloading import Reloader
from reconciler.daemon.settings.resolved import ResolvedSettings
from reconciler.daemon.settings.source import SettingsSource
from reconciler.daemon.stacks.discovery import StackSet, discover_stacks
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.workers.messages import WorkerCommand
from reconciler.daemon.workers.pool import Pool
from reconciler.language.diagnostics import error
from reconciler.sources.base import SourceError

_TICK_SECONDS = 0.5
_FLUSH_SECONDS = 30.0
_PRUNE_SECONDS = 600.0
_STUCK_SECONDS = 60.0
_ABORT_SECONDS = 8.0
_FEWEST_WORKERS, _MOST_WORKERS = 2, 4
_log = structlog.get_logger()


@contextmanager
def open_daemon(origin: SettingsSource, once: bool = False) -> Iterator[Daemon]:
    """Refuses bad settings, a second daemon and a newer database before anything runs."""
    reloader = Reloader(origin)
    resolved = reloader.read()
    if not resolved.is_replica:
        require_mounted(resolved.data.path, origin.environment)
    elif once:
        detail = "A replica runs only its share of the stacks. Start it without --once."
        raise error("--once does not work with `database`", detail)
    with ExitStack() as cleanup:
        cleanup.enter_context(resolved.data.held())
        database, peers = _open_database(resolved, cleanup)
        sender = Sender(origin.environment)
        cleanup.callback(sender.close)
        settings = resolved.settings
        cores = min(max(os.cpu_count() or 0, _FEWEST_WORKERS), _MOST_WORKERS)
        pool = Pool(settings.workers or cores, resolved.data.cache, resolved.worker_environment)
        cleanup.callback(pool.close)
        services = Services(
            database=database,
            stacks=StackTable(database),
            runs=RunTable(database),
            metrics=Metrics(),
            pool=pool,
            notifier=Notifier(resolved, sender),
            peers=peers,
            key=database.key(PLAN_KEY),
            clock=Clock(),
            once=once,
        )
        daemon = Daemon(resolved, reloader, services)
        cleanup.callback(daemon.close_sources)
        yield daemon


def _open_database(resolved: ResolvedSettings, cleanup: ExitStack) -> tuple[Database, Peers]:
    data = resolved.data
    if not resolved.is_replica:
        require_single(data)
    database = (
        Database.shared(resolved.database)
        if resolved.is_replica
        else Database.in_file(data.database)
    )
    cleanup.callback(database.close)
    database.migrate()
    if not resolved.is_replica:
        return database, Peers()
    from reconciler.daemon.replicas.replica import Replica

    installation = admit(data, database)
    data.mark(installation)
    data.put_token(database.key(TOKEN_KEY, new_token().encode()).decode())
    return database, Replica(resolved.database, database, installation)


class Daemon:
    def __init__(self, resolved: ResolvedSettings, reloader: Reloader, services: Services) -> None:
        self.resolved = resolved
        self.token = resolved.data.token()
        self.stacks, self.runs, self.metrics = services.stacks, services.runs, services.metrics
        self.peers = services.peers
        self.pollers = self._pollers_for(resolved, {})
        self.controller = StackController(services, resolved.settings.concurrency)
        self.controller.on_teardown = self.rediscover
        self.stop_requests = 0
        """A signal handler may add to it. The second request ends what is running."""
        self._reloader = reloader
        self._services = services
        self._stack_set: StackSet | None = None
        self._started = False
        for metric, read in {
            table.SETTINGS_VALID: lambda: int(reloader.valid),
            table.WORKERS: services.pool.count,
            table.WORKER_MEMORY: services.pool.resident_bytes,
            table.WORKER_LOSSES: services.pool.losses,
        }.items():
            self.metrics.probe(metric, read)
        if not resolved.is_replica:
            self.controller.recall()
        self.rediscover()

    def run(self) -> None:
        """Returns once it has been asked to stop, or, with `once`, when each stack has run."""
        entries = self.resolved.settings.stacks
        self._services.pool.warm_up(sum(_MOST_WORKERS if e.discover else 1 for e in entries))
        self.controller.start()
        for poller in self.pollers.values():
            poller.start(self._take_in, keep_fetching=not self._services.once)
        with self.peers.joined(self):
            self._started = True
            try:
                self._maintain()
            finally:
                self._shut_down()

    def healthy(self) -> bool:
        return (
            bool(self.stop_requests)
            or time.monotonic() - self.controller.last_beat < _STUCK_SECONDS
        )

    def ready(self) -> bool:
        return self._started and not self.stop_requests and self.peers.in_touch()

    def obey(self, stack: str, what: str, by: str) -> None:
        _log.info(what, stack=stack, by=by)
        self.peers.tell(Topic.REQUESTS, stack)
        self.controller.obey(stack)

    def forget_orphan(self, stack: str, by: str) -> None:
        _log.info("orphan forgotten", stack=stack, by=by)
        self.peers.tell(Topic.FORGET, stack)
        self.controller.forget_orphan(stack)

    def assignable_stacks(self) -> tuple[set[str], set[str]]:
        """The stacks that need an owner, and those of them that this daemon could run."""
        with self.controller.lock:
            stacks = self.controller.definitions
            able = {name for name, one in stacks.items() if self.pollers[one.entry.source].revision}
            return {*stacks, *self.controller.others}, able

    def reload_soon(self) -> None:
        self._reloader.force()

    def close_sources(self) -> None:
        for poller in self.pollers.values():
            poller.close()

    def _maintain(self) -> None:
        chores = {self.controller.flush: _FLUSH_SECONDS, self._prune: _PRUNE_SECONDS}
        due = dict.fromkeys(chores, 0.0)
        while not self.stop_requests:
            self._services.pool.supervise()
            try:
                for chore, seconds in chores.items():
                    if time.monotonic() >= due[chore]:
                        due[chore] = time.monotonic() + seconds
                        chore()
                if not self._services.once:
                    self._reloader.follow(self._reconfigure)
            except DatabaseError as problem:
                _log.error("cannot write to the database", detail=str(problem))
            if not self._services.once:
                time.sleep(_TICK_SECONDS)
                continue
            with self.controller.lock:
                if self.controller.lock.wait_for(self._has_run_each, _TICK_SECONDS):
                    return

    def _has_run_each(self) -> bool:
        return self.controller.scheduler.idle and all(
            poller.tried for poller in self.pollers.values()
        )

    def _shut_down(self) -> None:
        self.controller.stop(WorkerCommand.STOP)
        grace = self.resolved.settings.shutdown_grace
        if self.stop_requests:
            running = sorted(self.controller.scheduler.running)
            _log.info(
                "stopping", waiting_for=running or None, grace=f"{grace:g}s" if running else ""
            )
        deadline = time.monotonic() + grace
        while not self.controller.wait_for_runs(_TICK_SECONDS / 5):
            if self.stop_requests > 1 or time.monotonic() > deadline:
                _log.warning(
                    "ending what still runs", stacks=sorted(self.controller.scheduler.running)
                )
                self.controller.stop(WorkerCommand.ABORT)
                self.controller.wait_for_runs(_ABORT_SECONDS)
                break
        self.close_sources()
        self._services.pool.close()
        self.controller.wait_for_runs(_ABORT_SECONDS)
        try:
            self.controller.flush()
        except DatabaseError as problem:
            _log.error("cannot write to the database", detail=str(problem))

    def _prune(self) -> None:
        history = self.resolved.settings.history
        self.runs.prune(
            self._services.clock.now() - timedelta(seconds=history.max_age), history.max_runs
        )

    def _take_in(self, poller: SourcePoller) -> None:
        with self.controller.lock:
            if self.pollers.get(poller.name) is poller:
                try:
                    self.rediscover()
                finally:
                    self.controller.take_in(poller)
        self.peers.tell(Topic.SOURCE, poller.name)
        self.peers.look_again()
        if poller.refused and self.peers.is_first(f"refused {poller.name}", poller.refused):
            self._services.notifier.notify_refused(poller.name, poller.refused, poller.error)

    def rediscover(self, force: bool = False) -> None:
        with self.controller.lock:
            entries, busy = self.resolved.settings.stacks, self.controller.scheduler.running
            self.controller.others = self.peers.statuses()
            statuses = self.controller.others | self.controller.statuses()
            stack_set = discover_stacks(self.resolved, entries, self._discover, statuses, busy)
            if force or stack_set != self._stack_set:
                self.peers.look_again()
                is_told = self.resolved.is_replica and stack_set == self._stack_set
                for clash in () if is_told else stack_set.clashes:
                    _log.error("a folder gets no stack", detail=clash)
                self.controller.arrange(stack_set.stacks, self.pollers)
                self._stack_set = stack_set

    def _discover(self, source: str, glob: str) -> Collection[str] | None:
        poller = self.pollers[source]
        try:
            return poller.discover(poller.revision, glob) if poller.revision else None
        except SourceError as problem:
            _log.error("cannot discover stacks", source=source, detail=str(problem))
            return None

    def _reconfigure(self, resolved: ResolvedSettings) -> None:
        """Raises before it has changed anything."""
        old = self.pollers
        pollers = self._pollers_for(resolved, old)
        for name, poller in old.items():
            if pollers.get(name) is not poller:
                poller.close()  # Its successor uses the same cache.
            if name not in pollers:
                self.metrics.drop("source", name)
        with self.controller.lock:
            self.resolved = self._services.notifier.resolved = resolved
            self.pollers = pollers
            self._services.pool.environment = resolved.worker_environment
            try:
                self.rediscover(force=True)
            finally:
                for name, poller in pollers.items():
                    if old.get(name) is not poller:
                        poller.start(self._take_in, keep_fetching=True)

    def _pollers_for(
        self, resolved: ResolvedSettings, existing: dict[str, SourcePoller]
    ) -> dict[str, SourcePoller]:
        pollers = {}
        for name in resolved.settings.sources:
            wanted = resolved.source(name)
            if name in existing and existing[name].settings == wanted:
                pollers[name] = existing[name]
            else:
                source = resolved.open(name, resolved.data.source_home(name))
                pollers[name] = SourcePoller(name, wanted, source, self.metrics)
        return pollers
