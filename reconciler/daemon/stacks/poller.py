"""One source, fetched on a thread of its own, so that a slow remote holds up no other."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import structlog

from reconciler.daemon.metrics import table
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.settings.resolved import ResolvedSource
from reconciler.daemon.stack_status import revision_view
from reconciler.daemon.views import SourceView
from reconciler.language.diagnostics import DiagnosticError
from reconciler.sources.base import Revision, Source, SourceError, UnsignedError, with_folders


class SourcePoller:
    def __init__(
        self, name: str, settings: ResolvedSource, source: Source, metrics: Metrics
    ) -> None:
        self.name, self.settings, self.source = name, settings, source
        self.revision: Revision | None = None
        """The newest that could be read. Only `tried` says whether a fetch has ended yet."""
        self.tried = False
        self.error = ""
        self.refused = ""
        """A commit at the ref that lacks a trusted signature."""
        self.arrived_at = 0.0
        self.looked_at = 0.0
        """When the last good fetch began, by the clock that files are stamped with."""
        self.tried_from = self.read_from = 0.0
        """When the last ended fetch began, and the last good one, by the monotonic clock."""
        self.changed = lru_cache(maxsize=16)(self._changed)
        self.discover = lru_cache(maxsize=64)(source.discover)
        self._metrics = metrics
        self._log = structlog.get_logger().bind(source=name)
        self._fetching = threading.Lock()
        self._woken = threading.Event()
        self._waiting: list[Callable[[], None]] = []
        self._closed = False
        self._on_news: Callable[[SourcePoller], None] = lambda _: None

    def start(self, on_news: Callable[[SourcePoller], None], keep_fetching: bool) -> None:
        self._on_news = on_news
        self._metrics.count(table.SOURCE_ERRORS, self.name, by=0)
        target = self._keep_fetching if keep_fetching else self.fetch
        threading.Thread(target=target, name=f"source-{self.name}", daemon=True).start()

    def wake(self, then: Callable[[], None] | None = None) -> None:
        """`then` is called after a fetch that starts later than this call, failed or not."""
        if then:
            self._waiting.append(then)
        self._woken.set()

    def fetch(self) -> None:
        with self._fetching:
            before = self.tried, self.revision and self.revision.id, self.error
            started, wall_time = time.monotonic(), time.time()
            try:
                self._arrive(self.source.fetch(), started)
                self.looked_at, self.read_from = wall_time, started
            except Exception as failure:
                self._fail(failure)
            self.tried_from = started
            self._metrics.observe(table.RUN_DURATION, time.monotonic() - started, "fetch")
            is_notable = before != (True, self.revision and self.revision.id, self.error)
            if is_notable and not self._closed:
                self._on_news(self)

    def close(self) -> None:
        self._closed = True
        self._woken.set()
        self.source.close()

    def view(self) -> SourceView:
        return SourceView(
            name=self.name,
            location=self.source.identity,
            revision=revision_view(self.revision),
            error=self.error,
        )

    def _keep_fetching(self) -> None:
        self.source.watch(self.wake)
        while not self._closed:
            self._woken.clear()
            waiting = [self._waiting.pop(0) for _ in range(len(self._waiting))]
            try:
                self.fetch()
            except Exception:
                self._log.exception("cannot take in a revision")
            for then in waiting:
                then()
            self._woken.wait(self.settings.poll)

    def _arrive(self, revision: Revision, started: float) -> None:
        if self.error:
            self._log.info("source can be read again")
        previous, self.error, self.refused = self.revision, "", ""
        if previous is None or previous.id != revision.id:
            about = {"author": revision.author, "subject": revision.subject}
            self._log.info("new revision" if previous else "read", revision=revision.id, **about)
            self.arrived_at = started
        self.revision = revision

    def _fail(self, failure: Exception) -> None:
        if self._closed:
            return
        if not isinstance(failure, DiagnosticError):
            failure = SourceError("Internal fault", type(failure).__name__)
        self._metrics.count(table.SOURCE_ERRORS, self.name)
        if not self.error or str(failure).partition("\n")[0] != self.error.partition("\n")[0]:
            self._log.error("cannot read the source; nothing changes", detail=str(failure))
        self.error = str(failure)
        self.refused = failure.commit if isinstance(failure, UnsignedError) else ""
        try:
            self.revision = self.revision or self.source.last()
        except DiagnosticError as problem:
            self.error += f"\n\n{problem}"

    def _changed(
        self, old: Revision, new: Revision
    ) -> tuple[frozenset[str], frozenset[str]] | None:
        """The files that differ, and the same with all their folders."""
        # Another replica's data directory may be elsewhere, but a source has one name in all.
        is_ours = Path(old.home).name == Path(new.home).name
        files = self.source.changed(old, new) if is_ours else None
        return None if files is None else (files, with_folders(files))
