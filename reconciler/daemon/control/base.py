"""The one place where rights are checked, and where commands are written to the audit trail."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property, partial

import structlog
from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.audit import AuditEntry, AuditOutcome, summaries
from reconciler.daemon.control.errors import ForbiddenError, NotFoundError, RefusedError
from reconciler.daemon.controller.saving import SAVE_LAG
from reconciler.daemon.database.audit import AuditTable
from reconciler.daemon.rights import ANY_STACK, Caller, Rights
from reconciler.daemon.service import Daemon
from reconciler.daemon.settings.values import parse_positive_duration
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.status import Phase
from reconciler.daemon.views import PlanView, RunSummary, StackSummary
from reconciler.language.diagnostics import DiagnosticError, suggest
from reconciler.reports.lines import printable
from reconciler.system.limits import MAX_REASON_LENGTH

_LONGEST_ARGUMENT = 200
_WORD = re.compile(r"\w(?:\.*[\w-])*")
_HIDDEN = "(another stack)"
_log = structlog.get_logger()


class Scope(Struct, frozen=True):
    """What a command acts on. The caller has to be an operator of all of it."""

    stacks: tuple[str, ...] = ()
    """Names or globs. A glob needs a grant that covers all that it could ever match."""
    source: str = ""
    """Stands for all stacks of that source, unless `stacks` says which of them are concerned."""


WHOLE_DAEMON = Scope((ANY_STACK,))
OWN_ACCOUNT = Scope()
"""For a command that changes only what is the caller's own, and so needs no grant."""


class ControlBase:
    """A view starts from `_status`, `_statuses` or `_source`. A command runs inside `_command`."""

    def __init__(self, daemon: Daemon, caller: Caller) -> None:
        self._daemon, self._services = daemon, daemon.services
        self.caller = caller
        self.rights = Rights(caller, daemon.resolved.settings.grants)

    def summary(self, name: str) -> StackSummary:
        return self._summary(self._status(name))

    def require_operator(self, scope: Scope) -> None:
        """A stack or source that the caller may not see is reported as if it did not exist."""
        if scope.source:
            self._source(scope.source)
            if not scope.stacks and not self._operates_source(scope.source):
                raise self._forbidden(f'every stack of the source "{scope.source}"')
            if not all(name in self.rights.operable for name in scope.stacks):
                # The caller has not named these stacks, and may have no right to see them.
                raise self._forbidden("every affected stack")
        for selection in scope.stacks:
            is_glob = not set(selection).isdisjoint("*?[")
            if not is_glob and selection not in self.rights.visible:
                raise self._no_such_stack(selection)
            if selection not in self.rights.operable:
                stacks = "every stack that matches" if is_glob else "the stack"
                raise self._forbidden(f'{stacks} "{selection}"')

    @contextmanager
    def _command(
        self, action: str, scope: Scope | str, reason: str, **details: str
    ) -> Iterator[None]:
        """Records the command, checks the caller's rights, and then records how the block ended.

        `scope` may be just a stack's name. If the entry cannot be written, the block does not run.
        """
        scope = Scope((scope,)) if isinstance(scope, str) else scope
        given = {"source": scope.source, **details}
        entry = AuditEntry(
            time=self._services.clock.now(),
            who=self.caller.name,
            email=self.caller.email,
            via=self.caller.via or ("token" if self.caller.is_token else ""),
            action=action,
            stacks=tuple(printable(one[:_LONGEST_ARGUMENT]) for one in scope.stacks),
            details={name: text[:MAX_REASON_LENGTH] for name, text in given.items() if text},
            reason=reason.strip()[:MAX_REASON_LENGTH],
        )
        audit = AuditTable(self._services.database)
        audit.add(entry)

        def finish(outcome: AuditOutcome, message: str = "") -> None:
            stacks = " ".join(entry.stacks)
            _log.info("command", action=action, stack=stacks, by=entry.who, outcome=outcome.value)
            self._services.writes.write_or_add(partial(audit.finish, entry.id, outcome, message))

        refusal = AuditOutcome.DENIED
        try:
            self.require_operator(scope)
            refusal = AuditOutcome.REFUSED
            if len(reason) > MAX_REASON_LENGTH:
                raise RefusedError(f"The reason is longer than {MAX_REASON_LENGTH:,} characters.")
            yield
        except (ForbiddenError, NotFoundError, RefusedError) as problem:
            # A suggestion names a stack that the entry's readers may have no right to see.
            message = str(problem).partition(" Did you mean")[0][:MAX_REASON_LENGTH]
            finish(AuditOutcome.DENIED if isinstance(problem, ForbiddenError) else refusal, message)
            if isinstance(problem, RefusedError):
                raise RefusedError(self._concealed(str(problem))) from None
            raise
        except Exception as problem:
            explained = summaries(problem) if isinstance(problem, DiagnosticError) else ""
            finish(AuditOutcome.FAILED, explained or "Internal fault.")
            raise
        finish(AuditOutcome.DONE)

    def _statuses(self) -> dict[str, StackStatus]:
        """Gives the stacks that the caller may see."""
        visible = self.rights.visible
        return {name: one for name, one in self._all_statuses().items() if name in visible}

    def _status(self, name: str) -> StackStatus:
        if name in self.rights.visible and name.isprintable():
            view = self._daemon.snapshot.owned.get(name)
            if status := view.status if view else self._services.stacks.status(name):
                return status
        raise self._no_such_stack(name)

    def _managed(self, name: str) -> StackStatus:
        """Gives a stack that a command can be stored for."""
        status = self._status(name)
        if status.phase is Phase.ORPHANED:
            raise RefusedError(f'The stack "{name}" is not in the settings. Add it there first.')
        self._services.writes.flush()  # A command needs the stack's row, which may be queued.
        return status

    def _unpaused(self, name: str) -> StackStatus:
        status = self._managed(name)
        if self._services.stacks.pauses.read(name).covering(name):
            raise RefusedError(f'The stack "{name}" is paused. Resume it first.')
        return status

    def _in(self, duration: str) -> datetime:
        """The moment that lies so far ahead."""
        try:
            return self._services.clock.now() + timedelta(seconds=parse_positive_duration(duration))
        except ValueError as problem:
            raise RefusedError(
                f'"{duration[:_LONGEST_ARGUMENT]}" is not a duration. {problem}'
            ) from None

    def _source_names(self) -> list[str]:
        """A caller may see a source if they may see one of its stacks."""
        if self.rights.visible.is_all:
            return list(self._daemon.pollers)
        used = {status.source for status in self._statuses().values()}
        return [name for name in self._daemon.pollers if name in used]

    def _source(self, name: str) -> None:
        if name not in (names := self._source_names()):
            raise NotFoundError(f'There is no source "{name}".{suggest(name, names)}')

    def _requests(self, name: str) -> OperatorRequests:
        view = self._daemon.snapshot.owned.get(name)
        return view.requests if view else self._services.stacks.requests(name)[name]

    def _summaries(self, statuses: Iterable[StackStatus]) -> list[StackSummary]:
        """Reads the requests of other replicas' stacks all at once."""
        stored = self._services.stacks.requests() if self._services.peers.is_shared else {}
        return [self._summary(status, stored.get(status.name)) for status in statuses]

    def _summary(
        self, status: StackStatus, requests: OperatorRequests | None = None
    ) -> StackSummary:
        is_ours = status.name in self._daemon.snapshot.owned
        now = self._services.clock.now() - (timedelta() if is_ours else SAVE_LAG)
        summary = status.summary(now, requests or self._requests(status.name))
        return summary if self.rights.visible.is_all else self._shown_summary(summary)

    def _shown_summary(self, summary: StackSummary) -> StackSummary:
        def visible(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name in self.rights.visible)

        wait = summary.promotion
        return replace(
            summary,
            depends_on=visible(summary.depends_on),
            possible_renames=tuple(
                one for one in summary.possible_renames if len(visible([one.old, one.new])) == 2
            ),
            promotion=wait and replace(wait, after=visible(wait.after)),
            reason=self._concealed(
                summary.reason, *summary.depends_on, *(wait.after if wait else ())
            ),
            commands=tuple(replace(c, detail=self._concealed(c.detail)) for c in summary.commands),
        )

    def _concealed(self, text: str, *other_names: str) -> str:
        """Takes the names of the stacks that the caller may not see out of a message."""
        visible = self.rights.visible
        if visible.is_all or not text:
            return text

        def replacement(word: re.Match[str]) -> str:
            is_name = word[0] in self._stack_names or word[0] in other_names
            return _HIDDEN if is_name and word[0] not in visible else word[0]

        return _WORD.sub(replacement, text)

    def _shown_plan(self, plan: PlanView | None) -> PlanView | None:
        if plan is None or self.rights.visible.is_all:
            return plan
        findings = tuple(
            replace(one, message=self._concealed(one.message), way_on=self._concealed(one.way_on))
            for one in plan.verdict.findings
        )
        return replace(plan, verdict=replace(plan.verdict, findings=findings))

    def _shown_run(self, run: RunSummary) -> RunSummary:
        if self.rights.visible.is_all:
            return run
        return replace(
            run,
            reason=self._concealed(run.reason),
            notes=tuple(map(self._concealed, run.notes)),
            released_by=tuple(map(self._concealed, run.released_by)),
        )

    @cached_property
    def _stack_names(self) -> set[str]:
        return {*self._services.stacks.names(), *self._daemon.snapshot.graph.definitions}

    def _follow(self, name: str, **requests: str) -> StackSummary:
        """Stores the requests, and has the stack's owner act on all that is stored for it."""
        if requests:
            self._services.stacks.put_requests(name, **requests)
        self._daemon.follow_command(name)
        return self.summary(name)

    def _all_statuses(self) -> dict[str, StackStatus]:
        stacks, ours = self._services.stacks, self._daemon.snapshot.statuses()
        return stacks.statuses(set(stacks.names()) - ours.keys()) | ours

    def _operates_source(self, source: str) -> bool:
        operable = self.rights.operable
        names = [name for name, one in self._all_statuses().items() if one.source == source]
        return operable.is_all or (bool(names) and all(name in operable for name in names))

    def _no_such_stack(self, name: str) -> NotFoundError:
        return NotFoundError(f'There is no stack "{name}".{suggest(name, self._statuses())}')

    def _forbidden(self, what: str) -> ForbiddenError:
        who = f'The token "{self.caller.name}"' if self.caller.is_token else self.caller.name
        has = " is read-only. This" if not self.rights.operable else " may not do this. It"
        return ForbiddenError(f"{who}{has} needs the operator role on {what}.")
