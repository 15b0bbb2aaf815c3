"""The one way in which an object is destroyed, be it removed, replaced, tainted or deposed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from reconciler.configuration.model import When
from reconciler.engine.applying.operations import WorkingState, decoded_before
from reconciler.engine.applying.provisioning import Provisioning
from reconciler.engine.events import Observer, Outcome, ProvisionerFinished
from reconciler.engine.graph.provisioners import ProvisionerStep
from reconciler.engine.objects import encode
from reconciler.engine.plan import Action, Change, Plan
from reconciler.engine.stack import FileHistory
from reconciler.engine.teardown.recording import destroy_scope, recorded_steps
from reconciler.engine.teardown.restoring import RestoredFiles, using_copies
from reconciler.engine.walk.walk import Walk
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.values import Null
from reconciler.providers.base import ApplyRequest
from reconciler.state.model import ObjectKey, Operation, Teardown


class Deleter:
    def __init__(
        self,
        walk: Walk,
        plan: Plan,
        state: WorkingState,
        provisioning: Provisioning,
        history: FileHistory,
        emit: Observer,
    ) -> None:
        self._walk = walk
        self._state = state
        self._provisioning = provisioning
        self._emit = emit
        stack = walk.context.stack
        self._restored = RestoredFiles(stack.directory, stack.workspace_directory)
        self._steps: dict[Teardown, Sequence[ProvisionerStep]] = {}
        # Looked up before anything runs, so that what this apply deletes is not brought back.
        revisions = {record.revision for record in plan.records.objects.values() if record.revision}
        self._deleted_files = {each: list(history.deleted_since(each)) for each in revisions}

    async def delete(self, change: Change, key: ObjectKey) -> None:
        """`key` differs from the change's own if this apply has deposed the object."""
        walk, state = self._walk, self._state
        node = walk.graph.resources.get(key.address.block)
        provider = walk.configured[change.provider]
        decoded = decoded_before(change, state.objects[key])
        listed = [each for each in change.provisioners if each.when is When.DESTROY]
        teardown = change.teardown if listed and not listed[0].skipped else None
        nothing = Null(change.schema.block.type)
        request = ApplyRequest(key.address.type, decoded.raw, None, nothing, meta=walk.meta(node))
        async with state.operation(key, Action.DELETE, provider.blocking, bool(teardown)):
            for each in listed if teardown is None else ():
                self._emit(
                    ProvisionerFinished(key, each.type, each.when, Outcome.SKIPPED, 0, each.skipped)
                )
            if teardown is not None:
                await self._tear_down(change, key, teardown, node.body.at_destroy if node else None)
            try:
                result = await state.call(key, Operation.DELETE, change.provider, provider, request)
                if result.current is None:
                    state.drop(key)
                elif result.current is not decoded.raw:
                    partly = encode(decoded.stored, change.schema, result.current, decoded.value)
                    state.put_decoded(key, partly, state.record(key))
                walk.report(result.diagnostics, key, None)
            except DiagnosticError:
                if key in state.objects:
                    # The object is still in use, so the next try starts from the beginning.
                    state.put_record(key, structs.replace(state.record(key), torn_down=False))
                raise

    async def _tear_down(
        self,
        change: Change,
        key: ObjectKey,
        teardown: Teardown,
        steps: Sequence[ProvisionerStep] | None,
    ) -> None:
        state, record = self._state, self._state.record(key)
        if steps is None and teardown not in self._steps:
            self._steps[teardown] = recorded_steps(teardown)
        scope = destroy_scope(self._walk.root, teardown.module_directory, key, change.before)
        scripts = teardown.scripts if change.block_gone else ()
        others = self._deleted_files.get(record.revision, ()) if change.block_gone else ()
        host_keys, finished = dict(record.host_keys), False
        await state.durable()
        try:
            with self._restored.files(scripts, others, teardown.module_directory) as copies:
                adjust = partial(using_copies, copies=copies, directory=scope.environment.directory)
                await self._provisioning.run(
                    key, steps or self._steps[teardown], scope, host_keys, adjust
                )
            finished = True
        finally:
            pinned = tuple(sorted(host_keys.items()))
            state.put_record(key, structs.replace(record, host_keys=pinned, torn_down=finished))
