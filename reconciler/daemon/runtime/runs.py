"""Gives each run a thread, and answers its questions from the controller's snapshot."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import structlog
from msgspec.structs import replace

from reconciler.daemon.controller.effects import StartRun
from reconciler.daemon.controller.events import RunEnded, RunProgressed, RunWaiting, Timer
from reconciler.daemon.controller.places import most_runs
from reconciler.daemon.controller.snapshot import Snapshot
from reconciler.daemon.peers import Topic
from reconciler.daemon.previews.service import Previews
from reconciler.daemon.run.faults import record_fault
from reconciler.daemon.run.request import RunRequest, Services
from reconciler.daemon.run.run import Run
from reconciler.daemon.runtime.change_events import ChangeEventRouter
from reconciler.daemon.runtime.loop import EventLoop
from reconciler.daemon.runtime.stored import StoredStacks
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.impact import RevisionImpact
from reconciler.daemon.stacks.layout import StackLayout
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Trigger
from reconciler.sources.base import SourceError

_log = structlog.get_logger()


class RunLauncher:
    """It is the `ControllerView` of every run."""

    def __init__(
        self,
        loop: EventLoop,
        services: Services,
        stored: StoredStacks,
        router: ChangeEventRouter,
        previews: Previews,
        concurrency: int,
    ) -> None:
        self._previews = previews
        self._loop, self._services, self._stored = loop, services, stored
        self._router = router
        self._layout = StackLayout()
        """Runs share it while it stays the same, and with it what it has cached."""
        self._threads = ThreadPoolExecutor(most_runs(concurrency), "run")

    def start(self, start: StartRun, pollers: Mapping[str, SourcePoller]) -> None:
        poller = pollers[start.definition.entry.source]
        layout, last = layout_of(self._loop.snapshot, pollers), self._layout
        if layout.stacks is not last.stacks or layout.sources != last.sources:
            self._layout = layout
        self._threads.submit(self._run, start, poller, self._layout)

    def unload(self, name: str) -> None:
        self._router.index.remove(name)

    def blocker(self, name: str, folder_gone: bool) -> str:
        self._stored.read_peers(self._loop.snapshot.graph.ahead_of(name, folder_gone))
        return self._loop.snapshot.blocker(name, folder_gone)

    def is_current(self, request: RunRequest) -> bool:
        name, peers = request.status.name, self._services.peers
        # A replica knows that its lock has lapsed before the controller hears of it.
        if not peers.owns(name):
            return False
        if peers.is_shared:  # Another replica's notice of a pause may be late, or lost.
            self._stored.read_missed_commands(name)
        return self._loop.snapshot.is_current(request)

    def has_lost_folder(self, request: RunRequest) -> bool:
        layout = layout_of(self._loop.snapshot, {request.definition.entry.source: request.poller})
        name = request.status.name
        return layout.is_going(name) and not request.layout.is_going(name)

    def consult_previews(self, request: RunRequest, status: StackStatus, view: bytes | None) -> str:
        if not self._previews.follows(status.source):
            return ""
        return self._previews.approvals.consult(status, view, request.source)

    def report_takeover(self) -> None:
        self._services.writes.add(self._stored.read_lost_claims)
        self._services.peers.tell(Topic.ANYTHING)

    def publish(self, status: StackStatus) -> None:
        self._loop.post(RunProgressed(status))

    def set_waiting(self, name: str, is_waiting: bool) -> None:
        self._loop.post(RunWaiting(name, is_waiting))

    def _run(self, start: StartRun, poller: SourcePoller, layout: StackLayout) -> None:
        try:
            name, request = start.status.name, request_for(start, poller, layout)
            request = replace(request, indexed_state=self._router.index.ids_of(name).state)
            result = Run(request, self._services, self).reconcile()
            if result.object_ids:
                self._router.index_stack(name, result.object_ids)
        except Exception as fault:  # Only a bug in the run's start or exit itself gets here.
            _log.exception("internal fault", stack=start.status.name)
            self._loop.call(Timer())  # What the run has published is in the snapshot by now.
            latest = self._loop.snapshot.owned[start.status.name].status
            result = record_fault(self._services, latest, start.trigger, start.revision, fault)
        self._loop.post(RunEnded(result))


def layout_of(snapshot: Snapshot, pollers: Mapping[str, SourcePoller]) -> StackLayout:
    sources = {
        name: (pollers[name].source, state.revision)
        for name, state in snapshot.sources.items()
        if state.revision and name in pollers
    }
    return StackLayout(snapshot.graph.places, sources)


def request_for(start: StartRun, poller: SourcePoller, layout: StackLayout) -> RunRequest:
    revision, unreadable = start.revision, ""
    if revision and (start.pin or start.is_withheld):
        try:
            revision = poller.source.restore(revision)
        except SourceError as problem:
            why = "is pinned to" if start.pin else "is at, until its next promotion,"
            unreadable = f"The stack {why} {revision.id[:12]}, which cannot be read.\n{problem}"
            revision = None
    impact = poller.impact_on(start.status, revision, start.folders)
    is_new = start.status.revision and impact in (RevisionImpact.INPUTS, RevisionImpact.ANOTHER_TRY)
    return RunRequest(
        definition=start.definition,
        trigger=Trigger.REVISION if start.trigger.is_routine and is_new else start.trigger,
        status=start.status,
        operator=start.requests,
        poller=poller,
        source=poller.source,
        revision=revision,
        impact=impact,
        pin=start.pin,
        is_withheld=start.is_withheld,
        unreadable=unreadable,
        changed_at=start.changed_at,
        cycle=start.cycle,
        layout=layout,
        events=start.events,
    )
