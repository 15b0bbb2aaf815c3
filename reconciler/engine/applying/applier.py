"""Carries out a plan, under the state's lock."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from threading import Lock

from msgspec import structs

from reconciler.engine.applying.deleting import Deleter
from reconciler.engine.applying.operations import WorkingState
from reconciler.engine.applying.ordering import Close, Delete, Publish, Task, Write, order
from reconciler.engine.applying.provider_expiry import ProviderExpiry
from reconciler.engine.applying.provisioning import Provisioning
from reconciler.engine.applying.writing import InstanceValues, Writer
from reconciler.engine.events import Event, Observer, OperationFinished
from reconciler.engine.graph.nodes import ImportNode, Node, ProviderNode, ResourceNode
from reconciler.engine.plan import Action, Plan, PlanMode
from reconciler.engine.planning.data_sources import read
from reconciler.engine.planning.diffing import DiffRequest
from reconciler.engine.stack import Stack
from reconciler.engine.teardown.snapshots import Snapshots
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.ephemeral import open_ephemeral, unopened_value
from reconciler.engine.walk.evaluation import Evaluation
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import locating_errors
from reconciler.language.addresses import InstanceKey, ModuleInstance
from reconciler.language.diagnostics import DiagnosticError, Severity, error, has_errors
from reconciler.language.values import (
    UNKNOWN,
    Null,
    Sensitive,
    Value,
    has_unknown,
    identical,
    mark_ephemeral,
    unmark_deep,
)
from reconciler.state.model import NO_RECORD, ObjectKey, Snapshot, StoredOutput
from reconciler.state.transaction import Transaction


class Applier(Evaluation):
    applying = mark_ephemeral(True)

    def __init__(
        self, context: Context, plan: Plan, transaction: Transaction, observer: Observer
    ) -> None:
        super().__init__(context)
        self._plan = plan
        self._tasks = order(self.graph, plan)
        self._transaction = transaction
        self._observer = observer
        self._emitting = Lock()
        self._expiry = ProviderExpiry(self.graph.order, context.providers)
        stack = context.stack
        files = (stored.attributes.get("filename") for stored in plan.prior.objects.values())
        self._history = stack.file_history or Snapshots(
            stack.directory, stack.workspace_directory, (f for f in files if isinstance(f, str))
        )
        self._state = state = WorkingState(self, plan, transaction, self._emit)
        provisioning = Provisioning(self, self._emit, state.durable)
        self._deleter = Deleter(self, plan, state, provisioning, self._history, self._emit)
        self._values = _planned_values(plan)
        self._writer = Writer(self, state, provisioning, self._values)
        if plan.options.mode is not PlanMode.NORMAL:
            self.condition_severity = Severity.WARNING

    def apply(self) -> None:
        plan = self._plan
        for change in plan.pending:
            if change.action is Action.FORGET:
                self._state.drop(change.key)
        self._transaction.put_notes(self._remember_files(), plan.records.writers)
        self._transaction.put_baseline(plan.records.baseline)
        if plan.records.kept:
            self._transaction.put_kept_values(plan.records.kept)
        try:
            closes = {Close(node.id) for node in self.graph.ephemerals}
            self.scheduler.walk(self._tasks, self._run, cleanups=closes)
            self.diagnostics.extend(self.context.leases.failures)
            if plan.baseline and not (has_errors(self.diagnostics) or self.scheduler.interrupted):
                self._transaction.put_baseline(plan.baseline)
        finally:
            self._expiry.after_apply()
            self._withdraw_triggers()
            self._transaction.put_outputs(self._outputs())
            self.cache_results(whole=False)

    @property
    def requests(self) -> Mapping[ObjectKey, DiffRequest]:
        return self._writer.requests

    def commit(self) -> Snapshot:
        """If the backend cannot be written, the journal keeps the results for the next run."""
        try:
            return self._transaction.commit()
        except DiagnosticError as failure:
            self.diagnostics.extend(failure.diagnostics)
            return self._transaction.snapshot

    async def _run(self, task: Task) -> None:
        if isinstance(task, Write):
            await self._write(task)
        elif isinstance(task, Publish):
            self._publish(task.node, self._module_at(task.module))
        elif isinstance(task, Delete):
            key = self._writer.deposed.get(task.change.key, task.change.key)
            node = self.graph.resources.get(key.address.block)
            with locating_errors(key, node.resource.range if node else None):
                await self._deleter.delete(task.change, key)
        elif isinstance(task, Close):
            leases = self.context.leases.of_block(task.block)
            await self.scheduler.each(self.scheduler.call(True, each.close) for each in leases)
        elif isinstance(task, ResourceNode) and task.is_ephemeral:
            await self.scheduler.each(self._open(task, m) for m in self.modules[task.tree.path])
        elif isinstance(task, ResourceNode):
            for module in self.modules[task.tree.path]:
                if task.subject not in module.symbols:
                    self._publish(task, module)
        elif isinstance(task, ProviderNode):
            self._expiry.before_configuring(task)
            await self.configure(task)
        elif isinstance(task, Node) and not isinstance(task, ImportNode):
            self.evaluate(task)

    async def _write(self, task: Write) -> None:
        node, change, address = task.node, task.change, task.change.address
        with locating_errors(address, node.body.decoder):
            module = self._module_at(address.module)
            names = self.instances(node, node.resource, module).get(address.key)
            if names is None:
                raise _outdated()
            instance = Instance(node, module, change.key, names)
            self.check_conditions(instance)
            value = change.after
            if change.action.creates:
                value = await self._writer.create(instance, change)
            elif change.action is Action.UPDATE:
                value = await self._writer.update(instance, change)
            elif change.action is Action.READ:
                config = self.arguments(instance)
                async with self._state.operation(change.key, Action.READ, blocks=True):
                    decoded = await read(self, instance, change.provider, config)
                    self._state.put(change.key, decoded.stored, NO_RECORD)
                value = decoded.value
            self._values[address[:4]][address.key] = value
            self.check_conditions(instance, value)

    async def _open(self, node: ResourceNode, module: ModuleScope) -> None:
        """Opens a block's instances in one module, unless nothing in this apply uses them."""

        async def open_instance(instance: Instance) -> None:
            with locating_errors(instance.key, node.body.decoder):
                self.check_conditions(instance)
                value = await open_ephemeral(self, instance, self.arguments(instance))
                self.check_conditions(instance, value)
            values[instance.key.address.key] = value

        expansion = self.instances(node, node.resource, module)
        values: dict[InstanceKey, Value] = dict.fromkeys(expansion, unopened_value(node))
        if Close(node.id) in self._tasks:
            instances = (Instance.of(node, module, *each) for each in expansion.items())
            await self.scheduler.each(map(open_instance, instances))
        self.publish(node, module, values)

    def _publish(self, node: ResourceNode, module: ModuleScope) -> None:
        resource = node.resource
        key = module.address, resource.mode, resource.type, resource.name
        self.publish(node, module, self._values.get(key, {}))

    def _module_at(self, address: ModuleInstance) -> ModuleScope:
        if (module := self.module_at(address)) is None:
            raise _outdated()
        return module

    def _emit(self, event: Event) -> None:
        if isinstance(event, OperationFinished) and event.action is not Action.READ:
            self._expiry.note_change(event.key.address.block)
        with self._emitting:
            self._observer(event)

    def _remember_files(self) -> str:
        """Keeps the files that a teardown may need later, and returns their revision."""
        plan, history = self._plan, self._history
        records = plan.records.objects.values()
        lasting = any(record.teardown and not record.revision for record in records)
        needed = lasting or any(
            change.teardown and change.action.creates for change in plan.pending
        )
        revision = history.remember(_input_paths(plan, self.context.stack)) if needed else ""
        history.keep_only({revision, plan.records.revision, *(r.revision for r in records)})
        return revision

    def _withdraw_triggers(self) -> None:
        """A replacement stays due only if the change that called for it has begun."""
        state = self._state
        for change in filter(attrgetter("triggered_by"), self._plan.changes):
            key = change.key
            if state.record(key).replace_pending:
                was_due = change.record is not None and change.record.replace_pending
                if not was_due and state.started.isdisjoint(map(ObjectKey, change.triggered_by)):
                    state.put_record(key, structs.replace(state.record(key), replace_pending=False))

    def _outputs(self) -> Mapping[str, StoredOutput]:
        """The outputs to store. One that a failure kept from being evaluated stays as it was."""
        plan, outputs = self._plan, dict(self._transaction.snapshot.state.outputs)
        for change in plan.outputs:
            name, value = change.name, change.after
            if plan.options.mode is PlanMode.NORMAL and change.action in (
                Action.CREATE,
                Action.UPDATE,
            ):
                value = self.outputs.get(name, UNKNOWN)
            if has_unknown(value):
                continue
            old, block = outputs.get(name), plan.configuration.root.module.outputs.get(name)
            deprecated = block.deprecated if block else ""
            new = StoredOutput(unmark_deep(value), isinstance(value, Sensitive), deprecated)
            if isinstance(new.value, Null):
                outputs.pop(name, None)
            elif not (
                old
                and (old.sensitive, old.deprecated) == (new.sensitive, new.deprecated)
                and identical(old.value, new.value)
            ):
                outputs[name] = new
        return outputs


def _planned_values(plan: Plan) -> InstanceValues:
    """In a destroy, an object that goes keeps its value for those that are configured from it."""
    values: InstanceValues = defaultdict(dict)
    is_destroy = plan.options.mode is PlanMode.DESTROY
    for change in (*plan.changes, *plan.data):
        address, deposed = change.key
        goes = type(change.after) is Null
        if not deposed and (is_destroy or not goes):
            values[address[:4]][address[4]] = change.before if goes else change.after
    return values


def _input_paths(plan: Plan, stack: Stack) -> Iterator[Path]:
    """The configuration's folders and the nearby files that it reads, so not `~/.ssh`."""
    yield from plan.configuration.folders
    elsewhere = ("/", stack.environment.get("HOME"))
    for path in map(os.path.normpath, plan.paths_read):
        outside = not any(Path(path).is_relative_to(each) for each in plan.configuration.folders)
        if outside and os.path.commonpath([path, stack.directory]) not in elsewhere:
            yield Path(path)


def _outdated() -> DiagnosticError:
    detail = (
        "The instances that the configuration asks for have changed since the plan was made. Plan "
        "again."
    )
    return error("The plan is out of date", detail)
