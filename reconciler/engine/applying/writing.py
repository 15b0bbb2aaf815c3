"""Creates or updates one object, and runs its creation-time provisioners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import structs

from reconciler.engine.applying.operations import WorkingState, decoded_before
from reconciler.engine.applying.progress import CreationProvisioning
from reconciler.engine.applying.provisioning import Provisioning
from reconciler.engine.comparing import differs, inconsistent_paths
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.objects import DecodedObject, encode
from reconciler.engine.plan import Action, Change
from reconciler.engine.planning.diffing import Diff, DiffRequest, plan_change
from reconciler.engine.planning.refresh import deposed_key
from reconciler.engine.teardown.recording import TeardownRecorder
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceKey, ModuleInstance
from reconciler.language.diagnostics import Diagnostic, checked, error, has_errors
from reconciler.language.scope import Scope
from reconciler.language.values import Value, unmark_deep
from reconciler.providers.base import ApplyRequest
from reconciler.state.model import ObjectKey, Operation, Record, StoredObject

InstanceValues: TypeAlias = dict[tuple[ModuleInstance, str, str, str], dict[InstanceKey, Value]]
"""The value of each instance, by its resource's address. It is final once it is written."""


class Writer:
    def __init__(
        self, walk: Walk, state: WorkingState, provisioning: Provisioning, values: InstanceValues
    ) -> None:
        self.deposed: dict[ObjectKey, ObjectKey] = {}
        """The deposed key of each object that this apply has replaced and will delete."""
        self.requests: dict[ObjectKey, DiffRequest] = {}
        """What each object of a plugin was last planned from."""
        self._walk = walk
        self._state = state
        self._provisioning = CreationProvisioning(walk.context, state, provisioning)
        self._values = values
        self._recorder = TeardownRecorder(walk.context.environment)

    async def create(self, instance: Instance, change: Change) -> Value:
        state, node, key = self._state, instance.node, change.key
        provider = self._walk.configured[change.provider]
        final = await self._final_plan(instance, change, None)
        request = ApplyRequest(
            key.address.type, None, final.planned, final.config, meta=self._walk.meta(node)
        )
        steps = node.body.at_create
        async with state.operation(key, Action.CREATE, provider.blocking, bool(steps)):
            result = await state.call(key, Operation.CREATE, change.provider, provider, request)
            if result.current is None:
                checked(result.diagnostics)
            assert result.current is not None
            if key in state.objects:
                self.deposed[key] = deposed = deposed_key(key)
                old_record = structs.replace(state.record(key), replace_pending=False)
                state.put(deposed, state.objects[key], old_record)
            decoded = encode(_new_object(node, change), change.schema, result.current, final.after)
            record = self._record(instance, decoded, Record(request=change.request))
            failed = has_errors(result.diagnostics)
            if failed or steps:
                # Tainted until proved otherwise, so that no kill leaves it half done and trusted.
                unfinished = structs.replace(
                    record, failed_creation=failed, provisioned=None if failed else ()
                )
                state.put(key, structs.replace(decoded.stored, tainted=True), unfinished)
            self._walk.report(result.diagnostics, key, node.body.decoder)
            if steps:
                scope = self._provisioner_scope(instance, decoded)
                record = await self._provisioning.run(node, key, scope)
            state.put_decoded(key, decoded, record)
        return decoded.value

    async def update(self, instance: Instance, change: Change) -> Value:
        """Updates the object in place, and then runs its provisioners if the plan says so."""
        state, key = self._state, change.key
        provider = self._walk.configured[change.provider]
        decoded = decoded_before(change, state.objects[key])
        final = None
        if not change.only_provisions:
            final = await self._final_plan(instance, change, decoded)
        async with state.operation(key, Action.UPDATE, provider.blocking, change.resumes):
            if final is not None:
                decoded = await self._update(instance, change, decoded, final)
            if change.reruns:
                scope = self._provisioner_scope(instance, decoded)
                await self._provisioning.rerun(instance.node, key, scope, change.request)
            elif change.resumes:
                await self._resume(instance, change, decoded)
        return decoded.value

    async def _update(
        self, instance: Instance, change: Change, prior: DecodedObject, final: Diff
    ) -> DecodedObject:
        state, node, key, current = self._state, instance.node, change.key, prior.raw
        diagnostics: Sequence[Diagnostic] = ()
        # Where only marks change, or an unknown turned out the same, there is nothing to call.
        if differs(prior.raw.value, final.planned.value):
            provider, meta = self._walk.configured[change.provider], self._walk.meta(node)
            request = ApplyRequest(
                key.address.type, prior.raw, final.planned, final.config, meta=meta
            )
            result = await state.call(key, Operation.UPDATE, change.provider, provider, request)
            current, diagnostics = result.current or current, result.diagnostics
        like = prior.stored
        if not has_errors(diagnostics):
            like = structs.replace(like, dependencies=node.dependencies)
        decoded = encode(like, change.schema, current, final.after)
        state.put_decoded(key, decoded, self._record(instance, decoded, state.record(key)))
        self._walk.report(diagnostics, key, node.body.decoder)
        return decoded

    async def _resume(self, instance: Instance, change: Change, decoded: DecodedObject) -> None:
        node, key = instance.node, change.key
        scope = self._provisioner_scope(instance, decoded)
        first = self._provisioning.first_due(node, key, scope, len(change.provisioners))
        record = await self._provisioning.run(node, key, scope, first)
        whole = structs.replace(decoded.stored, tainted=False, dependencies=node.dependencies)
        self._state.put_decoded(key, structs.replace(decoded, stored=whole), record)

    async def _final_plan(
        self, instance: Instance, change: Change, prior: DecodedObject | None
    ) -> Diff:
        """Plans again now that all values are known, and fails if the result has changed."""
        walk, node = self._walk, instance.node
        config = walk.arguments(instance)
        provider, meta = walk.configured[change.provider], walk.meta(node)
        request = DiffRequest(node, provider, prior, config, meta, ignore_taint=change.resumes)
        final = await plan_change(walk, instance, request)
        if not provider.pure_plans:
            self.requests[change.key] = request
        paths = list(inconsistent_paths(unmark_deep(change.after), final.planned.value))
        if paths or final.action.replaces:
            what = (
                f"{', '.join(paths)} is no longer as planned"
                if paths
                else "The object now has to be replaced"
            )
            detail = (
                f"{what}, because something that it depends on has changed since the plan was "
                "made. Plan again."
            )
            raise error("The plan is out of date", detail)
        return final

    def _provisioner_scope(self, instance: Instance, decoded: DecodedObject) -> Scope:
        awaited = self._values[instance.key.address[:4]].get(awaited_key(instance.node))
        return instance.provisioner_scope(decoded.value, awaited)

    def _record(self, instance: Instance, decoded: DecodedObject, old: Record) -> Record:
        node, module, key = instance.node, instance.module, instance.key
        teardown = self._recorder.of_object(node, module, key, decoded.value, old.teardown)
        return structs.replace(
            old, teardown=teardown, prevent_destroy=node.resource.lifecycle.prevent_destroy
        )


def _new_object(node: ResourceNode, change: Change) -> StoredObject:
    return StoredObject(
        provider=change.provider,
        attributes={},
        dependencies=node.dependencies,
        create_before_destroy=node.create_before_destroy,
    )
