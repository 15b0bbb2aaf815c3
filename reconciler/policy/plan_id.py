"""The name by which a plan is approved.

It covers what the plan would do and where, and nothing else, so it outlasts a restart and an
unrelated commit. Provisioners and unknown values are worked out only during the apply. For those
it covers the expressions, all that those refer to, and the files that they name.
"""

from __future__ import annotations

import hashlib
import hmac
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import ModuleTree, Repeated, Resource, When
from reconciler.engine.comparing import at_path
from reconciler.engine.file_digests import FileDigests
from reconciler.engine.graph.provisioners import read_steps
from reconciler.engine.plan import Action, Change, DriftKind, Plan
from reconciler.engine.walk.provider_digests import UNCONFIGURED
from reconciler.language.addresses import Mode, module_prefix, resource_subject
from reconciler.language.body import Expression, Reference
from reconciler.language.diagnostics import Range
from reconciler.language.values import (
    NULL,
    Null,
    Sensitive,
    Tuple,
    Unknown,
    Value,
    has_unknown,
    strings,
    unmark,
    unmark_deep,
)
from reconciler.policy.model import PolicyContext
from reconciler.policy.named_files import (
    paths_named,
    patterns_in,
    require_available,
    scripts_run_by,
)
from reconciler.reports.summary import visible_changes
from reconciler.system.file_names import is_script

_MOST_BASES = 4
"""Folders that a command may change into, and that relative names are then tried from."""


def plan_id(plan: Plan, context: PolicyContext) -> str:
    return _digest(context.key, chain(_parts(plan, context), _destinations(plan)))[:20]


def fingerprint(plan: Plan, context: PolicyContext) -> str:
    """Covers as much of the id as a preview shares with its stack, under a preview's only key."""
    return _digest(context.stack_key, _parts(plan, context))


def _digest(key: bytes, parts: Iterable[object]) -> str:
    digest = hmac.new(key, digestmod="sha256")
    for part in parts:
        digest.update(ascii(part).encode() + b"\n")
    return digest.hexdigest()


def _parts(plan: Plan, context: PolicyContext) -> Iterator[object]:
    yield context.stack
    deferred = _Deferred(plan, context.directory)
    for change in visible_changes(plan):
        yield str(change.key), change.action.value, str(change.provider)
        yield str(change.moved_from), change.importing
        yield _canonical(change.before), _canonical(change.after)
        yield from deferred.behind(change)
    for output in sorted(plan.outputs, key=lambda output: output.name):
        if output.action is not Action.NO_OP:
            yield output.name, output.action.value, _canonical(output.after)
    yield sorted(str(c.key) for c in plan.outside_changes if c.kind is DriftKind.DELETED)
    yield from sorted(plan.provider_blocks.items())
    yield from filter(None, [context.env_digest])


def _destinations(plan: Plan) -> list[tuple[str, str]]:
    """The providers' arguments and environment variables, without credentials and secrets."""
    configured = plan.baseline.providers if plan.baseline else {}
    used = sorted({str(change.provider) for change in visible_changes(plan)} & configured.keys())
    return [(name, configured[name]) for name in used if configured[name] != UNCONFIGURED]


def _canonical(value: Value) -> object:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, Sensitive):
        return _canonical(value.value)
    if isinstance(value, Unknown):
        return ("unknown", value.prefix)
    return None if isinstance(value, Null) else value


class _Deferred:
    """Each block and each name is given once, however many instances share it."""

    def __init__(self, plan: Plan, directory: Path) -> None:
        self._plan, self._directory = plan, directory
        self._modules = {tree.path: tree for tree in plan.configuration.root.walk()}
        self._seen: set[object] = set()
        self._digests = FileDigests()

    def behind(self, change: Change) -> Iterator[object]:
        address = change.address
        tree = self._modules.get(address.module_path)
        for provisioner in change.provisioners:
            yield provisioner.type, provisioner.when.value, provisioner.source, provisioner.skipped
            if tree and self._is_new((tree.path, provisioner.source)):
                # A provisioner's source has its line breaks spelt out.
                yield from self._files(tree, provisioner.source.replace("\\n", " "))
        if tree and change.provisioners:
            # Through `self` and `each`, an object's own values can name files too.
            for text in strings(
                unmark_deep(Tuple([address.key or "", change.before, change.after]))
            ):
                yield from self._files(tree, text)
        teardown = change.record.teardown if change.record else None
        if change.provisioners and teardown and self._is_new(teardown):
            yield [(s.path, hashlib.sha256(s.content).hexdigest()) for s in teardown.scripts]
        block = tree and tree.module.resources.get(resource_subject(*address[1:4]))
        if tree and block:
            for decoder in self._evaluated_late(change, tree, block):
                yield from self._follow(tree, _parts_of(decoder, block))

    def _evaluated_late(
        self, change: Change, tree: ModuleTree, block: Resource
    ) -> Iterator[Decoder]:
        """A destroy-time provisioner sees only its own object, which the id covers anyway."""
        creates = any(each.when is When.CREATE for each in change.provisioners)
        if creates and self._is_new((tree, block, When.CREATE)):
            for step in read_steps(block.provisioners, block.connection, When.CREATE):
                yield from step.decoders
        if _has_unknown_argument(change) and self._is_new((tree, block)):
            yield Decoder(block.body, change.schema.block)

    def _is_new(self, item: object) -> bool:
        count = len(self._seen)
        self._seen.add(item)
        return len(self._seen) > count

    def _follow(
        self, tree: ModuleTree, items: Sequence[Range | Reference | Expression]
    ) -> Iterator[object]:
        due = [(tree, item) for item in items]
        while due:
            tree, item = due.pop()
            if isinstance(item, Range):
                yield item.text
                yield from self._files(tree, item.text)
            elif not isinstance(item, Reference):
                due += [(tree, item.range), *((tree, each) for each in item.references)]
            elif objects := self._objects.get(module_prefix(tree.path) + item.subject):
                if self._is_new((tree, item.subject, tuple(item.steps))):
                    yield sorted(ascii((str(one.key), _used(one, item))) for one in objects)
            elif self._is_new((tree, item.subject)):
                due += [(tree, each) for each in self._ephemeral_block(tree, item.subject)]
                yield self._value_of(tree, item.subject)
                for text in strings(unmark_deep(self._variable(tree, item.subject))):
                    yield from self._files(tree, text)
                due += self._expressions_of(tree, item.subject)

    def _ephemeral_block(
        self, tree: ModuleTree, subject: str
    ) -> Sequence[Range | Reference | Expression]:
        """Its value is new at each run, so what it is opened with stands for it."""
        block = tree.module.resources.get(subject)
        if block is None or block.mode is not Mode.EPHEMERAL:
            return ()
        provider = self._plan.schemas[tree.module.provider_address(block.provider.name)]
        return _parts_of(Decoder(block.body, provider.ephemeral_resources[block.type].block), block)

    def _value_of(self, tree: ModuleTree, subject: str) -> object:
        return _canonical(self._variable(tree, subject)) if subject.startswith("var.") else []

    def _variable(self, tree: ModuleTree, subject: str) -> Value:
        """A root variable's value, or the default of a module's."""
        name = subject.removeprefix("var.")
        if not tree.path:
            return self._plan.variables.get(name, NULL)
        declared = tree.module.variables.get(name)
        return declared.default if declared and declared.default is not None else NULL

    def _expressions_of(
        self, tree: ModuleTree, subject: str
    ) -> Iterator[tuple[ModuleTree, Expression]]:
        match subject.split("."):
            case ["local", name] if name in tree.module.locals:
                yield tree, tree.module.locals[name].expression
            case ["module", name, *wanted] if child := tree.children.get(name):
                outputs = child.module.outputs.values()
                yield from ((child, each.value) for each in outputs if wanted in ([], [each.name]))
            case ["var", name] if tree.path:
                above = self._modules[tree.path[:-1]]
                call = above.module.calls[tree.path[-1]]
                if argument := call.arguments.get(name):
                    yield above, argument.expression
                    yield from ((above, e) for e in _for_each(argument.expression.references, call))

    @cached_property
    def _objects(self) -> dict[str, list[Change]]:
        by_block: dict[str, list[Change]] = {}
        for change in (*self._plan.changes, *self._plan.data):
            by_block.setdefault(change.address.block, []).append(change)
        return by_block

    def _files(self, tree: ModuleTree, text: str) -> Iterator[object]:
        """A folder counts whole, unless it holds the configuration and is only worked in."""
        words = [w for w in patterns_in(text, tree.directory) if self._is_new(("word", tree, w))]
        bases = [self._directory, self._directory / tree.directory]
        for base in bases:
            for path in (path for word in sorted(words) for path in paths_named(word, base)):
                if any(folder.is_relative_to(path) for folder in self._plan.configuration.folders):
                    bases += [path] if path not in bases and len(bases) < _MOST_BASES else []
                else:
                    require_available(path, self._directory)
                    yield from self._contents(path, base)

    def _contents(self, named: Path, base: Path) -> Iterator[object]:
        """A script counts with the scripts that it runs in turn."""
        due = [named]
        while due:
            if self._is_new(path := due.pop()):
                yield os.path.relpath(path, self._directory), self._digests.of(path)
                due += scripts_run_by(path, base) if is_script(path.name) and path.is_file() else ()


def _parts_of(decoder: Decoder, block: Resource) -> list[Range | Reference | Expression]:
    # An argument from an override file lies outside the block's own text.
    places = [decoder.range, *(decoder.range_of((name,)) for name in sorted(decoder.names))]
    return [*places, *decoder.references, *_for_each(decoder.references, block)]


def _used(change: Change, reference: Reference) -> object:
    """The attribute that a reference reads. Another may differ at each read, as a date does."""
    skipped = reference.subject.count(".") + 1 + (change.address.key is not None)
    steps, after = reference.steps[skipped:], unmark(change.after)
    is_attribute = steps and isinstance(after, dict) and steps[0] in after
    return _canonical(at_path(after, steps[:1]) if is_attribute else after)


def _for_each(references: Sequence[Reference], block: Repeated) -> list[Expression]:
    """What `each.value` stands for, if it is among the references."""
    used = any(reference.subject in ("each", "each.value") for reference in references)
    return [block.for_each] if used and block.for_each else []


def _has_unknown_argument(change: Change) -> bool:
    after, schemas = unmark(change.after), change.schema.block.attributes
    return isinstance(after, dict) and any(
        has_unknown(value) and not (name in schemas and schemas[name].computed)
        for name, value in after.items()
    )
