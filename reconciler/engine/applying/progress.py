"""Runs an object's creation-time provisioners, and records how far they have got.

The object is tainted until the last one has succeeded. Each success is durable before the next
provisioner starts, so a later try repeats at most the one that failed or was cut off.
"""

from __future__ import annotations

from msgspec import structs

from reconciler.engine.applying.operations import WorkingState
from reconciler.engine.applying.provisioning import Provisioning
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.planning.provisioner_digests import ProvisionerDigests
from reconciler.engine.walk.context import Context
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.scope import Scope
from reconciler.state.model import ObjectKey, Record


class CreationProvisioning:
    def __init__(self, context: Context, state: WorkingState, provisioning: Provisioning) -> None:
        self._state = state
        self._provisioning = provisioning
        self._digests = ProvisionerDigests(context)

    def first_due(self, node: ResourceNode, key: ObjectKey, scope: Scope, planned: int) -> int:
        """The position to resume from, given how many provisioners the plan said would run."""
        finished = self._digests.count_finished(node, scope, self._state.record(key))
        if len(node.body.at_create) - finished > planned:
            detail = (
                f"The object's provisioner number {finished + 1} has changed since the plan was "
                "made. Plan again."
            )
            raise error("The plan is out of date", detail)
        return finished

    async def run(self, node: ResourceNode, key: ObjectKey, scope: Scope, first: int = 0) -> Record:
        """Returns the record to store, with the object untainted, once all have succeeded."""
        state, digests, steps = self._state, self._digests, node.body.at_create
        record, host_keys = state.record(key), dict(state.record(key).host_keys)
        succeeded = [digests.of_step(node, step, scope) for step in steps[:first]]
        revision = digests.revision()

        def save() -> None:
            progress = structs.replace(
                record,
                host_keys=tuple(sorted(host_keys.items())),
                provisioned=tuple(succeeded),
                provisioned_from=revision,
            )
            state.put_record(key, progress)

        async def note_success() -> None:
            if len(succeeded) + 1 < len(steps):
                succeeded.append(digests.of_step(node, steps[len(succeeded)], scope))
                save()
                await state.durable()

        save()
        await state.durable()
        try:
            await self._provisioning.run(key, steps[first:], scope, host_keys, after=note_success)
        except DiagnosticError:
            # What this try did to its own files must not look like a change to the next one.
            succeeded = [digests.of_step(node, step, scope) for step in steps[: len(succeeded)]]
            revision = digests.revision(digests.files_used(node, scope))
            save()
            raise
        pinned = tuple(sorted(host_keys.items()))
        return structs.replace(record, host_keys=pinned, provisioned=None, provisioned_from=())

    async def rerun(self, node: ResourceNode, key: ObjectKey, scope: Scope, request: str) -> None:
        """Records no progress, so neither a failure nor a kill leaves the object tainted."""
        record = self._state.record(key)
        host_keys = dict(record.host_keys)
        try:
            await self._provisioning.run(key, node.body.at_create, scope, host_keys)
            record = structs.replace(record, request=request)
        finally:
            pinned = tuple(sorted(host_keys.items()))
            self._state.put_record(key, structs.replace(record, host_keys=pinned))
