"""The commands for an incident in one stack: snooze, replace, rerun and pin."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from reconciler.daemon.control.base import ControlBase
from reconciler.daemon.control.errors import RefusedError
from reconciler.daemon.operations import (
    Bypass,
    ObjectAction,
    ObjectCommand,
    Operations,
    Pin,
    Snooze,
)
from reconciler.daemon.settings.resolved import StackDefinition
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Phase
from reconciler.daemon.views import ResourceView, StackSummary
from reconciler.language.address_parsing import parse_instance
from reconciler.language.diagnostics import DiagnosticError, suggest
from reconciler.policy.globs import Globs, names_of
from reconciler.policy.model import Mode

_ENDED_COMMANDS = 4
"""So many are kept beside a new one, for people to see how they ended."""


class OperationCommands(ControlBase):
    def snooze(self, name: str, addresses: str, duration: str, reason: str = "") -> StackSummary:
        """Leaves the drift of those objects alone. It replaces a snooze of the same glob."""
        with self._command("snooze", name, reason, addresses=addresses, duration=duration):
            self._managed(name)
            snooze = Snooze(addresses=addresses, until=self._in(duration), **self._asked(reason))
            globs, objects = Globs([addresses]), self._objects(name)
            if not any(globs.match(_names_of(address)) for address in objects):
                near = suggest(addresses, objects)
                raise RefusedError(f'No object of "{name}" matches {addresses}.{near}')
            return self._change(
                name, lambda old: replace(old, snoozes=(*_others(old, addresses), snooze))
            )

    def unsnooze(self, name: str, addresses: str = "", reason: str = "") -> StackSummary:
        """Ends the snooze of that very glob, or else all of the stack's."""

        def without(old: Operations) -> Operations:
            left = _others(old, addresses) if addresses else ()
            if left == old.snoozes:
                has = f" It has: {', '.join(one.addresses for one in left)}." if left else ""
                raise RefusedError(f'The stack "{name}" has no such snooze.{has}')
            return replace(old, snoozes=left)

        with self._command("unsnooze", name, reason, addresses=addresses):
            self._managed(name)
            return self._change(name, without)

    def replace(self, name: str, address: str, reason: str = "") -> StackSummary:
        """Replaces one object, which releases its default hold and no other."""
        return self._ask_for(ObjectAction.REPLACE, name, address, reason)

    def rerun(self, name: str, address: str, reason: str = "") -> StackSummary:
        """Runs one object's creation-time provisioners again, and never taints it."""
        return self._ask_for(ObjectAction.RERUN, name, address, reason)

    def pin(self, name: str, revision: str, reason: str = "") -> StackSummary:
        """Keeps the stack at that commit of its ref. A paused stack goes there once resumed."""
        with self._command("pin", name, reason, revision=revision):
            self._managed(name)
            spec, poller = self._definition(name).spec, self._poller(name)
            if poller.revision is None:
                raise RefusedError(f"The source has not been read yet.\n{poller.error}")
            try:
                found = poller.source.ancestor(revision, poller.revision)
            except DiagnosticError as problem:
                first = problem.diagnostics[0]
                raise RefusedError(f"{first.summary}.\n{first.detail}") from None
            has_file = not spec.var_file or poller.source.has_file(found, spec.var_file)
            if not (has_file and poller.source.has_configuration(found, spec.path)):
                missing = f"configuration in {spec.path}" if has_file else spec.var_file
                raise RefusedError(f"The commit {found.id[:12]} has no {missing}.")
            pin = Pin(revision=found, email=self.caller.email, **self._asked(reason))
            return self._change(name, lambda old: replace(old, pin=pin, bypass=None))

    def unpin(self, name: str, reason: str = "") -> StackSummary:
        """The stack follows its ref again. An orphaned one may be unpinned, for a rename."""

        def without(old: Operations) -> Operations:
            if old.pin is None:
                raise RefusedError(f'The stack "{name}" is not pinned.')
            return replace(old, pin=None, bypass=None)

        with self._command("unpin", name, reason):
            self._status(name)
            return self._change(name, without)

    def _pass_others(self, name: str, sync: str, reason: str) -> None:
        poller = self._poller(name)
        poller.fetch()
        pin = self._requests(name).operations.pin
        if (revision := pin.revision if pin else poller.revision) is None:
            raise RefusedError(f"The source cannot be read.\n{poller.error}")
        settings = self._definition(name).digest
        bypass = Bypass(commit=revision.id, settings=settings, sync=sync, **self._asked(reason))
        self._store(name, lambda old: replace(old, bypass=bypass))

    def _ask_for(self, action: ObjectAction, name: str, address: str, reason: str) -> StackSummary:
        def added(old: Operations) -> Operations:
            waiting = status.open_commands(old)
            if same := next((one for one in waiting if one.address == command.address), None):
                raise RefusedError(f"{same.by} has asked to {same}, which is still pending.")
            ended = [one for one in old.commands if one not in waiting][-_ENDED_COMMANDS:]
            kept = [one for one in old.commands if one in waiting or one in ended]
            return replace(old, commands=(*kept, command))

        with self._command(action.value, name, reason, address=address):
            status = self._ready_for_objects(name)
            found = self._object(name, address)
            if found.tainted and action is ObjectAction.RERUN:
                raise RefusedError(
                    f"{found.address} is tainted. `reconciler sync {name}` goes on with its "
                    "provisioners, and `reconciler replace` starts again."
                )
            command = ObjectCommand(
                id=token_hex(8),
                action=action,
                address=found.address,
                changed_by=status.changed_by,
                settings=status.settings,
                serial=status.state.serial,
                email=self.caller.email,
                **self._asked(reason),
            )
            return self._change(name, added)

    def _ready_for_objects(self, name: str) -> StackStatus:
        status, definition = self._unpaused(name), self._definition(name)
        view = self._daemon.snapshot.owned.get(name)
        if definition.spec.policy.mode is Mode.OBSERVE:
            raise RefusedError(
                f'The stack "{name}" is in observe mode. Change `policy.mode` in its settings '
                "first."
            )
        has_attempts = status.retry.attempts < definition.entry.retry.attempts
        if status.phase is Phase.DENIED or (status.phase is Phase.STALLED and has_attempts):
            raise RefusedError(f'The stack "{name}" is {status.phase}.\n{status.reason}')
        if status.phase is Phase.APPLYING or (view and view.behind and not status.promotion):
            raise RefusedError(f'The stack "{name}" is about to change. Try again after its run.')
        return status

    def _objects(self, name: str) -> dict[str, ResourceView]:
        resources = self._services.stacks.inventory(name).resources
        return {r.address: r for r in resources if not (r.deposed or _is_data_source(r))}

    def _object(self, name: str, address: str) -> ResourceView:
        objects = self._objects(name)
        if found := objects.get(address) or objects.get(_names_of(address)[0]):
            return found
        instances = [one for one in objects if one.startswith(f"{address}[")]
        near = (
            f" Name one instance, such as {instances[0]}."
            if instances
            else suggest(address, objects)
        )
        raise RefusedError(f'The stack "{name}" has no object {address}.{near}')

    def _definition(self, name: str) -> StackDefinition:
        if (found := self._daemon.snapshot.graph.definitions.get(name)) is None:
            raise RefusedError(
                f'The stack "{name}" is not in the settings that this daemon has loaded.'
            )
        return found

    def _poller(self, name: str) -> SourcePoller:
        return self._daemon.pollers[self._definition(name).entry.source]

    def _asked(self, reason: str) -> dict[str, Any]:
        now = self._services.clock.now()
        return {"by": self.caller.name, "reason": " ".join(reason.split()), "at": now}

    def _store(self, name: str, change: Callable[[Operations], Operations]) -> None:
        by = self.caller.name
        self._services.stacks.change_operations(name, lambda old: replace(change(old), last_by=by))

    def _change(self, name: str, change: Callable[[Operations], Operations]) -> StackSummary:
        self._store(name, change)
        return self._follow(name)


def _others(asked: Operations, addresses: str) -> tuple[Snooze, ...]:
    return tuple(snooze for snooze in asked.snoozes if snooze.addresses != addresses)


def _is_data_source(resource: ResourceView) -> bool:
    steps = resource.block.split(".")
    return len(steps) % 2 == 1 and steps[-3] == "data"


def _names_of(address: str) -> tuple[str, ...]:
    """What a glob may match. An address whose key is hidden may not parse."""
    with suppress(DiagnosticError):
        return names_of(parse_instance(address))
    return (address,)
