"""Puts a command that changes a daemon's stack into the history, as a run.

The run is stored before the change begins, so nothing is changed that cannot be recorded.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from secrets import token_hex

import click
from msgspec.structs import replace

from reconciler.cli.daemon_stack.opening import DaemonStack
from reconciler.daemon.command_notices import leaving_notice
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.history import with_failures
from reconciler.daemon.stack_status import revision_view
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import RunSummary, TimelineEntry
from reconciler.daemon.workers.describing import diagnostic_texts
from reconciler.engine.secrets import Secrets
from reconciler.language.diagnostics import DiagnosticError
from reconciler.reports.lines import storable
from reconciler.state.locks import current_user


def new_run(stack: DaemonStack, command: str, summary: str) -> RunSummary:
    return RunSummary(
        id=token_hex(6),
        stack=stack.name,
        trigger=Trigger.COMMAND,
        revision=revision_view(stack.files.revision),
        started=datetime.now(UTC),
        summary=storable(summary),
        requester=current_user(),
        command=storable(command),
    )


class CommandRecord:
    def __init__(self, stack: DaemonStack, run: RunSummary, secrets: Secrets) -> None:
        assert stack.database
        self.run = run
        self._stack, self._database, self._secrets = stack, stack.database, secrets
        self._runs = RunTable(stack.database)
        self._unwritten: list[TimelineEntry] = []
        self._batches = 0

    @contextmanager
    def running(
        self, plan: bytes | None = None, success: RunOutcome = RunOutcome.APPLIED
    ) -> Iterator[None]:
        """The run fails if the body raises."""
        with ExitStack() as held:
            if not self._stack.lease:  # A replica plans the stack anyway when it gets it back.
                held.enter_context(leaving_notice(self._stack.resolved.data, self.run.id))
            with self._database.writing() as connection:
                self._runs.add_in(connection, self.run, plan)
            self._stack.runs.append(self.run)
            self._stack.tree.will_write()
            try:
                yield
            except BaseException as problem:
                self._finish(RunOutcome.FAILED, Phase.FAILED, self._reason(problem))
                raise
            self._finish(success, Phase.PENDING, "")

    def add_to_timeline(self, entries: Sequence[TimelineEntry]) -> None:
        """What the database does not take now is offered again with the next entries."""
        self.run = with_failures(self.run, entries)
        self._unwritten += entries
        if self._unwritten:
            with suppress(DatabaseError):
                self._write()

    def _finish(self, outcome: RunOutcome, phase: Phase, reason: str) -> None:
        now = datetime.now(UTC)
        self.run = replace(self.run, finished=now, outcome=outcome, status=phase, reason=reason)
        try:
            self._write()
        except DatabaseError as problem:
            click.echo(f"The history lacks the end of run {self.run.id}.\n{problem}", err=True)

    def _write(self) -> None:
        with self._database.writing() as connection:
            self._runs.update_in(connection, self.run)
            if self._unwritten:
                self._runs.append_in(connection, self.run.id, self._batches + 1, self._unwritten)
        self._unwritten, self._batches = [], self._batches + 1

    def _reason(self, problem: BaseException) -> str:
        if isinstance(problem, DiagnosticError):
            errors = [found for found in problem.diagnostics if found.is_error]
            return storable("\n\n".join(diagnostic_texts(errors, self._secrets)))
        # The text of any other exception may quote a value.
        return f"The command was ended by {type(problem).__name__}."
