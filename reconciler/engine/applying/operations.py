"""Journals each operation: its intent before the provider is called, and its result afterwards."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic

from msgspec import structs

from reconciler.engine.comparing import inconsistent_paths, unknown_as_null
from reconciler.engine.events import Observer, OperationFinished, OperationStarted, Outcome
from reconciler.engine.objects import DecodedObject, raw_object
from reconciler.engine.plan import Action, Change, Plan
from reconciler.engine.scheduler import ReportedError
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import ProviderConfigAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, has_errors
from reconciler.language.values import Object, has_unknown, unmark_deep
from reconciler.providers.base import ApplyRequest, ApplyResult, OutcomeUnknownError, Provider
from reconciler.state.model import (
    NO_RECORD,
    Intent,
    ObjectKey,
    Operation,
    Record,
    StoredObject,
    removed,
    rewritten,
)
from reconciler.state.transaction import Transaction


class WorkingState:
    """The objects and records as they are now. Every change to them goes into the journal."""

    def __init__(self, walk: Walk, plan: Plan, transaction: Transaction, emit: Observer) -> None:
        self.objects = dict(plan.prior.objects)
        self.records = dict(plan.records.objects)
        self.started: set[ObjectKey] = set()
        self._walk = walk
        self._transaction = transaction
        self._emit = emit
        walk.scheduler.while_waiting = self._sync
        before = transaction.snapshot
        self._interrupted: dict[ObjectKey, str] = {}
        """The tokens of interrupted creates whose objects the plan did not find."""
        for intent in before.unsettled:
            if not ((found := self.objects.get(intent.key)) and found.tainted):
                self._interrupted[intent.key] = intent.token
            transaction.settle(intent.key)
        old_objects, old_records = before.state.objects, before.records.objects
        objects, records = self.objects, self.records
        for key in removed(objects, old_objects) | removed(objects, old_records):
            transaction.put(key, None, None)
        differing = [*rewritten(objects, old_objects), *rewritten(records, old_records)]
        for key in dict.fromkeys([*differing, *removed(records, old_records)]):
            if key in objects:
                transaction.put(key, objects[key], records.get(key))

    def record(self, key: ObjectKey) -> Record:
        return self.records.get(key, NO_RECORD)

    def put(self, key: ObjectKey, stored: StoredObject, record: Record) -> None:
        self.objects[key] = stored
        self.records[key] = record
        self._transaction.put(key, stored, record)

    def put_record(self, key: ObjectKey, record: Record) -> None:
        self.put(key, self.objects[key], record)

    def put_decoded(self, key: ObjectKey, decoded: DecodedObject, record: Record) -> None:
        self.put(key, decoded.stored, record)
        self._walk.cache.decoded[key] = decoded
        self._walk.secrets.learn(decoded.value)

    def drop(self, key: ObjectKey) -> None:
        self.objects.pop(key, None)
        self.records.pop(key, None)
        self._transaction.put(key, None, None)

    async def durable(self) -> None:
        """Waits until all that has been put is on disk. One sync serves everyone who waits."""
        await self._walk.scheduler.together(self._sync)

    @asynccontextmanager
    async def operation(
        self, key: ObjectKey, action: Action, blocks: bool, provisions: bool = False
    ) -> AsyncIterator[None]:
        """Limits parallelism and reports events. An operation ends once its result is durable."""
        scheduler = self._walk.scheduler
        if provisions:
            # Commands and SSH servers give no sign of how many more they could take. This comes
            # before the slot, since an operation keeps its connections open until it ends.
            scheduler.parallelism.reset()
        if takes_time := blocks or provisions:
            await scheduler.take_slot()
        started, outcome = None, Outcome.FAILURE
        try:
            try:
                scheduler.check_may_start()
                started = monotonic()
                self.started.add(key)
                self._emit(OperationStarted(key, action))
                yield
            finally:
                if takes_time:
                    scheduler.give_slot()
                if started is not None:
                    await self.durable()
            outcome = Outcome.SUCCESS
        finally:
            if started is not None:
                self._emit(
                    OperationFinished(key, action, outcome, monotonic() - started, self._id(key))
                )

    async def call(
        self,
        key: ObjectKey,
        operation: Operation,
        address: ProviderConfigAddress,
        provider: Provider,
        request: ApplyRequest,
    ) -> ApplyResult:
        """The caller puts the result, which settles the intent, before it waits for anything."""
        if operation is Operation.CREATE:
            request = structs.replace(request, token=await self._token(key, provider))
        self._transaction.intend(Intent(key, operation, address, request.token))
        try:
            await self.durable()
            kind = key.address.type, operation
            result = await self._walk.call_remote(provider, kind, provider.apply, request)
        except OutcomeUnknownError:
            raise
        except (DiagnosticError, ReportedError):
            self._transaction.settle(key)
            raise
        self._transaction.settle(key)
        return _checked(request, result)

    async def _token(self, key: ObjectKey, provider: Provider) -> str:
        """Reuses an interrupted create's token, if that prevents a second object."""
        if earlier := self._interrupted.pop(key, ""):
            can_repeat = await self._walk.call(
                provider, provider.can_repeat_create, key.address.type, earlier
            )
            if can_repeat:
                return earlier
        return os.urandom(16).hex()

    def _sync(self) -> None:
        scheduler = self._walk.scheduler
        try:
            self._transaction.sync()
        except DiagnosticError as failure:
            if not scheduler.halted:
                scheduler.diagnostics.extend(failure.diagnostics)
            scheduler.halted = True
            raise ReportedError from None

    def _id(self, key: ObjectKey) -> str:
        decoded = self._walk.cache.decoded.get(key) if key in self.objects else None
        found = decoded.value.get("id") if decoded and isinstance(decoded.value, Object) else None
        return self._walk.secrets.redact(found) if isinstance(found, str) else ""


def _checked(request: ApplyRequest, result: ApplyResult) -> ApplyResult:
    """Makes the result storable, and adds an error if it is inconsistent with the plan."""
    planned, current = request.planned, result.current
    faults: Sequence[str] = ()
    if has_errors(result.diagnostics):
        current = current or request.prior
    elif planned is None:
        faults = ["the object still exists after it was deleted"] if current else []
    elif current is None:
        faults, current = ["the provider returned no object"], request.prior
    elif has_unknown(current.value):
        faults = ["the provider left values unknown"]
    elif not result.legacy_types:
        faults = [
            f"{path} is not as planned" for path in inconsistent_paths(planned.value, current.value)
        ]
    if current and has_unknown(current.value):
        current = structs.replace(current, value=unknown_as_null(current.value))
    if not faults and current is result.current:
        return result
    detail = (
        f"After the change, {'; '.join(faults)}. This is a bug in the provider. Report it to the "
        "provider's authors."
    )
    extra = [Diagnostic("Provider produced an inconsistent result", detail)] if faults else []
    return ApplyResult(current, result.legacy_types, [*result.diagnostics, *extra])


def decoded_before(change: Change, stored: StoredObject) -> DecodedObject:
    """Returns the object that a change starts from."""
    value = unmark_deep(change.before)
    assert isinstance(value, Object)
    return DecodedObject(stored, change.schema, raw_object(stored, value), change.before)
