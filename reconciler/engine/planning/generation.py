"""Writes `resource` blocks for the `import` blocks that have none.

A schema does not say which arguments conflict or have defaults, so the provider is asked. It gets
ever fuller blocks, each without the arguments that it rejects, until it plans no change.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import Import, Module
from reconciler.configuration.writing import BodyWriter, NamePath, ignoring, resource_text
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Action, PlanMode, PlanOptions
from reconciler.engine.planning.diffing import DiffRequest, plan_change
from reconciler.engine.planning.importer import TargetVisitor
from reconciler.engine.planning.imports import import_object, imports
from reconciler.engine.planning.refresh import Refresh
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.expansion import NO_NAMES
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import locating_errors
from reconciler.language.addresses import Mode, Target
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, SourceFile, error
from reconciler.language.parsing import parse_file
from reconciler.language.values import Value

_HEADER = "# Generated from the imported objects. Review it before you commit it.\n"
_NEVER_WRITTEN = {("id",), ("tags_all",)}
"""Providers call these optional, although they only derive them."""
_WORTH_WRITING: Sequence[Callable[[Value], bool]] = (bool, lambda v: v != "", lambda _: True)
"""Many providers store an unset argument as an empty string, zero, false or an empty collection."""


class _Attempt(NamedTuple):
    body: list[str]
    faults: tuple[bool, bool, int]
    """Worst first: it is rejected, it plans a change, and how many values had to be left out."""


def without_resource(root: Module) -> dict[str, Import]:
    """Returns the `import` blocks to generate a resource for, by that resource's address."""
    found: dict[str, Import] = {}
    for block in root.imports:
        subject = f"{block.type}.{block.name}"
        if block.modules or subject in root.resources:
            continue
        if block.key or block.for_each:
            detail = f"{subject} would need count or for_each. Write its resource block yourself."
            raise error("Cannot generate this configuration", detail, block.range)
        found.setdefault(subject, block)
    return found


def empty_blocks(wanted: Sequence[Import]) -> SourceFile:
    """These stand in for the missing blocks, so that providers are chosen as for any other."""
    texts = [resource_text(each.type, each.name, each.provider, ()) for each in wanted]
    return SourceFile("<generated>", "".join(texts))


class Generator(TargetVisitor):
    def __init__(
        self, context: Context, state_index: StateIndex, wanted: dict[str, Import]
    ) -> None:
        targets = tuple(Target((), (Mode.MANAGED, b.type, b.name)) for b in wanted.values())
        options = PlanOptions(mode=PlanMode.IMPORT, targets=targets, refresh=False)
        super().__init__(
            context, state_index, options, Refresh(context, state_index.snapshot, options)
        )
        self._wanted = wanted
        self._texts: dict[str, str] = {}

    def generate(self) -> str:
        self.plan()
        return "\n".join([_HEADER, *(self._texts[subject] for subject in self._wanted)])

    async def _resource(self, node: ResourceNode) -> None:
        await super()._resource(node)
        if (block := self._wanted.get(node.id)) is None:
            return
        ((_, import_id),) = imports(block, self.root)
        instance = Instance.of(node, self.root, None, NO_NAMES)
        with locating_errors(node.id, block.range):
            found = await import_object(self, node, self.configured.chosen(instance), import_id)
        attempts = []
        for is_worth_writing in _WORTH_WRITING:
            attempts.append(await self._attempt(instance, found, is_worth_writing))
            if not any(attempts[-1].faults):
                break
        best = min(attempts, key=lambda attempt: attempt.faults).body
        self._texts[node.id] = resource_text(block.type, block.name, block.provider, best)

    async def _attempt(
        self, instance: Instance, found: DecodedObject, is_worth_writing: Callable[[Value], bool]
    ) -> _Attempt:
        """Leaves out one rejected argument after another, until the provider accepts the body."""
        node, schema = instance.node, found.schema.block
        provider = self.configured[self.configured.chosen(instance)]
        left_out = {*_NEVER_WRITTEN, *provider.unsupported_arguments(node.resource.type)}
        lost = 0
        while True:
            writer = BodyWriter(lambda path, item: path not in left_out and is_worth_writing(item))
            body = writer.lines(schema, found.raw.value)
            ignored = [path for path in writer.hidden if len(path) == 1]
            whole = [*body, *(ignoring([name for (name,) in ignored]) if ignored else ())]
            try:
                decoder = Decoder(parse_file(SourceFile("<generated>", "\n".join(body))), schema)
                config, meta = decoder.evaluate(self.root.scope), self.meta(node)
                request = DiffRequest(node, provider, found, config, meta, ignored=ignored)
                diff = await plan_change(self, instance, request)
            except DiagnosticError as failure:
                if (path := _to_leave_out(failure.diagnostics, writer)) is None:
                    return _Attempt(whole, (True, True, lost))
                left_out.add(path)
                lost += bool(writer.optional[path])
            else:
                return _Attempt(whole, (False, diff.action is not Action.NO_OP, lost))


def _to_leave_out(problems: Sequence[Diagnostic], writer: BodyWriter) -> NamePath | None:
    """Of conflicting arguments, an empty one goes first, and `name_prefix` before `name`."""
    paths = [tuple(step for step in each.path if isinstance(step, str)) for each in problems]
    said = " ".join(f"{each.summary} {each.detail}" for each in problems)
    rejected = [
        path
        for path in writer.optional
        if path in paths
        or (path[-1] in said and any(".".join(path).startswith(f"{'.'.join(p)}_") for p in paths))
    ]
    return max(rejected, key=lambda path: (not writer.optional[path], len(path[-1])), default=None)
