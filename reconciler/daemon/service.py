"""The daemon as a whole: it wires the parts together, follows the settings, and stops in order."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import structlog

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


def _now() -> datetime:
    return datetime.now(UTC)


@contextmanager
def open_daemon(origin: SettingsSource, once: bool = False) -> Iterator[Daemon]:
    """Refuses bad settings, a second daemon and a newer database before anything runs."""
    reloader = Reloader(origin)
    setup = reloader.read()
    if not setup.is_replica:
        require_mounted(setup.data.path, origin.environment)
    elif once:
        detail = "A replica runs only its share of the stacks. Start it without --once."
        raise error("--once does not work with `database`", detail)
    with ExitStack() as cleanup:
        cleanup.enter_context(setup.data.held())
        database, peers = _open_database(setup, cleanup)
        announcer = Sender()
        cleanup.callback(announcer.close)
        settings = setup.settings
        cores = min(max(os.cpu_count() or 0, _FEWEST_WORKERS), _MOST_WORKERS)
        pool = Pool(settings.workers or cores, setup.data.cache, setup.worker_environment)
        cleanup.callback(pool.close)
        services = Services(
            database=database,
            stacks=StackTable(database),
            runs=RunTable(database),
            metrics=Metrics(),
            pool=pool,
            teller=Notifier(setup, announcer),
            peers=peers,
            key=database.key(PLAN_KEY),
            clock=_now,
            once=once,
        )
        daemon = Daemon(setup, reloader, services)
        cleanup.callback(daemon.close_sources)
        yield daemon


def _open_database(setup: ResolvedSettings, cleanup: ExitStack) -> tuple[Database, Peers]:
    data = setup.data
    if not setup.is_replica:
        require_single(data)
    database = (
        Database.shared(setup.database) if setup.is_replica else Database.in_file(data.database)
    )
    cleanup.callback(database.close)
    database.migrate()
    if not setup.is_replica:
        return database, Peers()
    from reconciler.daemon.replicas.replica import Replica

    installation = admit(data, database)
    data.mark(installation)
    data.put_token(database.key(TOKEN_KEY, new_token().encode()).decode())
    return database, Replica(setup.database, database, installation)


class Daemon:
    def __init__(self, setup: ResolvedSettings, reloader: Reloader, services: Services) -> None:
        self.setup = setup
        self.token = setup.data.token()
        self.stacks, self.runs, self.metrics = services.stacks, services.runs, services.metrics
        self.peers = services.peers
        self.feeds = self._feeds_for(setup, {})
        self.fleet = StackController(services, setup.settings.concurrency)
        self.fleet.on_teardown = self.muster
        self.stop_requests = 0
        """A signal handler may add to it. The second request ends what is running."""
        self._reloader = reloader
        self._services = services
        self._roster: StackSet | None = None
        self._started = False
        for metric, read in {
            table.SETTINGS_VALID: lambda: int(reloader.valid),
            table.WORKERS: services.pool.count,
            table.WORKER_MEMORY: services.pool.resident_bytes,
            table.WORKER_LOSSES: services.pool.losses,
        }.items():
            self.metrics.probe(metric, read)
        if not setup.is_replica:
            self.fleet.recall()
        self.muster()

    def run(self) -> None:
        """Returns once it has been asked to stop, or, with `once`, when each stack has run."""
        entries = self.setup.settings.stacks
        self._services.pool.warm_up(sum(_MOST_WORKERS if e.discover else 1 for e in entries))
        self.fleet.start()
        for feed in self.feeds.values():
            feed.start(self._take_in, keep_fetching=not self._services.once)
        with self.peers.joined(self):
            self._started = True
            try:
                self._keep_house()
            finally:
                self._wind_down()

    def healthy(self) -> bool:
        return bool(self.stop_requests) or time.monotonic() - self.fleet.last_beat < _STUCK_SECONDS

    def ready(self) -> bool:
        return self._started and not self.stop_requests and self.peers.in_touch()

    def obey(self, stack: str, what: str, by: str) -> None:
        _log.info(what, stack=stack, by=by)
        self.peers.tell(Topic.ORDERS, stack)
        self.fleet.obey(stack)

    def forget_orphan(self, stack: str, by: str) -> None:
        _log.info("orphan forgotten", stack=stack, by=by)
        self.peers.tell(Topic.FORGET, stack)
        self.fleet.forget_orphan(stack)

    def prospects(self) -> tuple[set[str], set[str]]:
        """The stacks that need an owner, and those of them that this daemon could run."""
        with self.fleet.lock:
            stacks = self.fleet.definitions
            able = {name for name, one in stacks.items() if self.feeds[one.entry.source].revision}
            return {*stacks, *self.fleet.others}, able

    def reload_soon(self) -> None:
        self._reloader.force()

    def close_sources(self) -> None:
        for feed in self.feeds.values():
            feed.close()

    def _keep_house(self) -> None:
        chores = {self.fleet.flush: _FLUSH_SECONDS, self._prune: _PRUNE_SECONDS}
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
            with self.fleet.lock:
                if self.fleet.lock.wait_for(self._has_run_each, _TICK_SECONDS):
                    return

    def _has_run_each(self) -> bool:
        return self.fleet.scheduler.idle and all(feed.tried for feed in self.feeds.values())

    def _wind_down(self) -> None:
        self.fleet.stop(WorkerCommand.STOP)
        grace = self.setup.settings.shutdown_grace
        if self.stop_requests:
            running = sorted(self.fleet.scheduler.running)
            _log.info(
                "stopping", waiting_for=running or None, grace=f"{grace:g}s" if running else ""
            )
        deadline = time.monotonic() + grace
        while not self.fleet.wait_for_runs(_TICK_SECONDS / 5):
            if self.stop_requests > 1 or time.monotonic() > deadline:
                _log.warning("ending what still runs", stacks=sorted(self.fleet.scheduler.running))
                self.fleet.stop(WorkerCommand.ABORT)
                self.fleet.wait_for_runs(_ABORT_SECONDS)
                break
        self.close_sources()
        self._services.pool.close()
        self.fleet.wait_for_runs(_ABORT_SECONDS)
        try:
            self.fleet.flush()
        except DatabaseError as problem:
            _log.error("cannot write to the database", detail=str(problem))

    def _prune(self) -> None:
        history = self.setup.settings.history
        self.runs.prune(_now() - timedelta(seconds=history.max_age), history.max_runs)

    def _take_in(self, feed: SourcePoller) -> None:
        with self.fleet.lock:
            if self.feeds.get(feed.name) is feed:
                try:
                    self.muster()
                finally:
                    self.fleet.take_in(feed)
        self.peers.tell(Topic.SOURCE, feed.name)
        self.peers.look_again()
        if feed.refused and self.peers.is_first(f"refused {feed.name}", feed.refused):
            self._services.teller.refuse(feed.name, feed.refused, feed.error)

    def muster(self, force: bool = False) -> None:
        with self.fleet.lock:
            entries, busy = self.setup.settings.stacks, self.fleet.scheduler.running
            self.fleet.others = self.peers.memories()
            memories = self.fleet.others | self.fleet.memories()
            roster = discover_stacks(self.setup, entries, self._discover, memories, busy)
            if force or roster != self._roster:
                self.peers.look_again()
                is_told = self.setup.is_replica and roster == self._roster
                for clash in () if is_told else roster.clashes:
                    _log.error("a folder gets no stack", detail=clash)
                self.fleet.arrange(roster.stacks, self.feeds)
                self._roster = roster

    def _discover(self, source: str, glob: str) -> Collection[str] | None:
        feed = self.feeds[source]
        try:
            return feed.discover(feed.revision, glob) if feed.revision else None
        except SourceError as problem:
            _log.error("cannot discover stacks", source=source, detail=str(problem))
            return None

    def _reconfigure(self, setup: ResolvedSettings) -> None:
        """Raises before it has changed anything."""
        old = self.feeds
        feeds = self._feeds_for(setup, old)
        for name, feed in old.items():
            if feeds.get(name) is not feed:
                feed.close()  # Its successor uses the same cache.
            if name not in feeds:
                self.metrics.drop("source", name)
        with self.fleet.lock:
            self.setup = self._services.teller.setup = setup
            self.feeds = feeds
            self._services.pool.environment = setup.worker_environment
            try:
                self.muster(force=True)
            finally:
                for name, feed in feeds.items():
                    if old.get(name) is not feed:
                        feed.start(self._take_in, keep_fetching=True)

    def _feeds_for(
        self, setup: ResolvedSettings, existing: dict[str, SourcePoller]
    ) -> dict[str, SourcePoller]:
        feeds = {}
        for name in setup.settings.sources:
            wanted = setup.source(name)
            if name in existing and existing[name].setup == wanted:
                feeds[name] = existing[name]
            else:
                source = setup.open(name, setup.data.source_home(name))
                feeds[name] = SourcePoller(name, wanted, source, self.metrics)
        return feeds
