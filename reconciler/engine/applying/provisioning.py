"""Runs the provisioners of one object, and decides what of their output may be shown."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from time import monotonic

from msgspec import structs

from reconciler.engine.events import (
    Observer,
    Outcome,
    ProvisionerFinished,
    ProvisionerOutput,
    ProvisionerStarted,
)
from reconciler.engine.graph.provisioners import ProvisionerStep, plain
from reconciler.engine.walk.walk import Walk, as_warnings, located
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.scope import Scope
from reconciler.language.values import Object, Value, has_ephemeral, has_sensitive
from reconciler.provisioners.base import CUT_MARK, Invocation, ProvisionerSession
from reconciler.provisioners.connection import SECRET_ARGUMENTS
from reconciler.state.model import ObjectKey

_SUPPRESSED = "(output suppressed due to sensitive value in config)"
_LINES_IN_ERROR = 10
_COMMAND_IN_ERROR = 1000
_ADDRESS_ARGUMENTS = ("host", "port", "bastion_host", "bastion_port")


class Provisioning:
    def __init__(self, walk: Walk, emit: Observer, durable: Callable[[], Awaitable[None]]) -> None:
        self._durable = durable
        self._walk = walk
        self._emit = emit

    async def run(
        self,
        key: ObjectKey,
        steps: Sequence[ProvisionerStep],
        scope: Scope,
        host_keys: MutableMapping[str, str],
        adjust: Callable[[Value], Value] = lambda config: config,
        after: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Runs the steps in order, and stops at a failure unless that step allows it.

        Each is evaluated only when its turn comes. `after` is awaited each time one is done.
        """
        context = self._walk.context
        stack = context.stack
        session = ProvisionerSession(
            stack.directory,
            stack.environment,
            stack.provisioner_time_limit,
            context.aborted,
            host_keys,
        )
        try:
            for step in steps:
                await self._run(key, step, scope, session, adjust)
                if after:
                    await after()
        finally:
            await self._walk.scheduler.call(bool(session.links), session.cleanup.close)

    async def _run(
        self,
        key: ObjectKey,
        step: ProvisionerStep,
        scope: Scope,
        session: ProvisionerSession,
        adjust: Callable[[Value], Value],
    ) -> None:
        kind, when, started = step.block.type, step.block.when, monotonic()
        tail: deque[str] = deque(maxlen=_LINES_IN_ERROR)
        may_continue, command = False, ""
        try:
            config, connection = step.evaluate(scope)
            step.require_known(config, connection)
            if self._walk.context.clock:
                await self._durable()  # A value that the clock just gave has to outlive a kill.
            adjusted = adjust(config)
            assert isinstance(adjusted, Object)
            self._emit(ProvisionerStarted(key, kind, when))
            invocation = self._invocation(key, kind, adjusted, connection, tail)
            if connection and any(has_ephemeral(connection[name]) for name in _ADDRESS_ARGUMENTS):
                # A host's key is recorded under its address, which must not be stored.
                session = structs.replace(session, host_keys=dict(session.host_keys))
            may_continue = step.block.continue_on_failure
            command = "" if has_sensitive(adjusted) else step.provisioner.command(invocation.config)
            await self._walk.scheduler.call(True, step.provisioner.run, invocation, session)
        except DiagnosticError as failure:
            first = self._walk.secrets.clean(failure.diagnostics[0])
            reason = f"{first.summary}: {first.detail}".removesuffix(": ")
            self._emit(
                ProvisionerFinished(key, kind, when, Outcome.FAILURE, monotonic() - started, reason)
            )
            more = _evidence(self._walk.secrets.redact(command), tail)
            explained = [
                structs.replace(each, detail=each.detail + more)
                for each in located(failure.diagnostics, key, step.block.range)
            ]
            if not may_continue or session.aborted.is_set():
                raise DiagnosticError(*explained) from None
            self._walk.diagnostics.extend(as_warnings(DiagnosticError(*explained)))
        else:
            self._emit(ProvisionerFinished(key, kind, when, Outcome.SUCCESS, monotonic() - started))

    def _invocation(
        self, key: ObjectKey, kind: str, config: Object, connection: Object | None, tail: deque[str]
    ) -> Invocation:
        secrets = self._walk.secrets
        secrets.learn(config)
        self._walk.source_paths.add(config)
        for name, value in (connection or {}).items():
            secrets.learn(value, marked=name in SECRET_ARGUMENTS)
        suppressed = has_sensitive(config)

        def progress(line: str) -> None:
            self._emit(ProvisionerOutput(key, kind, secrets.redact(line)))

        def output(line: str) -> None:
            if not suppressed:
                tail.append(secrets.redact_line(line, CUT_MARK))
                self._emit(ProvisionerOutput(key, kind, tail[-1]))

        def unfinished(start: str) -> None:
            if not suppressed and (shown := secrets.redact_unfinished(start)):
                self._emit(ProvisionerOutput(key, kind, shown, is_unfinished=True))

        if suppressed:
            progress(_SUPPRESSED)
        link = connection and plain(connection)
        return Invocation(plain(config), link, output, progress, unfinished)


def _evidence(command: str, tail: Sequence[str]) -> str:
    """Gives the last lines of output, and the command unless they still hold it."""
    command = command.strip()
    if any(command in line for line in tail):
        command = ""
    elif len(command) > _COMMAND_IN_ERROR:
        command = command[:_COMMAND_IN_ERROR] + CUT_MARK
    parts = {"Its command:": command.splitlines(), "Its last output:": tail}
    return "".join("\n  ".join([f"\n{title}", *lines]) for title, lines in parts.items() if lines)
