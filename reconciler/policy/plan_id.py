"""The name by which a plan is approved.

It covers what the plan would do and nothing else, so it outlasts a restart and an unrelated
commit. Provisioners and unknown values are worked out only during the apply. For those it covers
the expressions, all that those refer to, and the scripts that they name.
"""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from reconciler.configuration.model import ModuleTree, Resource
from reconciler.engine.plan import Action, Change, DriftKind, Plan
from reconciler.language.addresses import (
    InstanceAddress,
    ModulePath,
    module_prefix,
    resource_subject,
)
from reconciler.language.values import NULL, Null, Sensitive, Unknown, Value, has_unknown, unmark
from reconciler.policy.model import Occasion
from reconciler.reports.summary import visible_changes

_SUBJECT = re.compile(r"(?<![\w.])(?:data\.)?\w[\w-]*\.\w[\w-]*")
_PATH = re.compile(r"(?<![\w./}-])(\$\{path\.\w+\}/)?([\w.][\w./-]*)")
_SCRIPTS = (".sh", ".bash", ".py", ".ps1", ".rb", ".pl", ".bat", ".cmd", ".tpl", ".tftpl")


def plan_id(plan: Plan, occasion: Occasion) -> str:
    digest = hmac.new(occasion.key, digestmod="sha256")
    for part in _parts(plan, occasion):
        digest.update(ascii(part).encode() + b"\n")
    return digest.hexdigest()[:20]


def _parts(plan: Plan, occasion: Occasion) -> Iterator[object]:
    yield occasion.stack
    deferred = _Deferred(plan, occasion.directory)
    for change in visible_changes(plan):
        yield str(change.key), change.action.value, str(change.provider)
        yield str(change.moved_from), change.importing
        yield _canonical(change.before), _canonical(change.after)
        yield from deferred.behind(change)
    for output in sorted(plan.outputs, key=lambda output: output.name):
        if output.action is not Action.NO_OP:
            yield output.name, output.action.value, _canonical(output.after)
    yield sorted(str(c.key) for c in plan.outside_changes if c.kind is DriftKind.DELETED)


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


def _declaration(
    modules: dict[ModulePath, ModuleTree], address: InstanceAddress
) -> Resource | None:
    tree = modules.get(address.module_path)
    return tree.module.resources.get(resource_subject(*address[1:4])) if tree else None


class _Deferred:
    """Each expression is given once, however many instances share it."""

    def __init__(self, plan: Plan, directory: Path) -> None:
        self._plan, self._directory = plan, directory
        self._modules = {tree.path: tree for tree in plan.configuration.root.walk()}
        self._seen: set[object] = set()

    def behind(self, change: Change) -> Iterator[object]:
        module = change.address.module_path
        block = _declaration(self._modules, change.address)
        sources = []
        for provisioner in change.provisioners:
            yield provisioner.type, provisioner.when.value, provisioner.source, provisioner.skipped
            sources.append(provisioner.source)
        teardown = change.record.teardown if change.record else None
        if sources and teardown and self._is_new(teardown):
            yield [(s.path, hashlib.sha256(s.content).hexdigest()) for s in teardown.scripts]
        if block and _has_unknown_argument(change):
            sources.append(block.body.range.text)
        if block and block.for_each and any("each.value" in source for source in sources):
            sources.append(block.for_each.range.text)
        yield from self._follow([(module, source) for source in sources])

    def _is_new(self, item: object) -> bool:
        count = len(self._seen)
        self._seen.add(item)
        return len(self._seen) > count

    def _follow(self, due: list[tuple[ModulePath, str]]) -> Iterator[object]:
        while due:
            path, text = item = due.pop()
            tree = self._modules.get(path)
            if tree is None or not self._is_new(item):
                continue
            yield text
            text = text.replace("\\n", " ")  # A provisioner's source has its line breaks spelt out.
            yield from self._scripts(tree, text)
            for subject in _SUBJECT.findall(text):
                if self._is_new((path, subject, None)):
                    yield self._value_of(tree, subject)
                    due += self._expressions_of(tree, subject)

    def _value_of(self, tree: ModuleTree, subject: str) -> object:
        kind, _, name = subject.partition(".")
        if kind != "var":
            found = self._objects.get(module_prefix(tree.path) + subject, ())
            return sorted(ascii((str(one.key), _canonical(one.after))) for one in found)
        if not tree.path:
            return _canonical(self._plan.variables.get(name, NULL))
        declared = tree.module.variables.get(name)
        return _canonical(declared.default) if declared and declared.default is not None else None

    def _expressions_of(self, tree: ModuleTree, subject: str) -> Iterator[tuple[ModulePath, str]]:
        kind, _, name = subject.partition(".")
        if kind == "local" and (local := tree.module.locals.get(name)):
            yield tree.path, local.expression.range.text
        elif kind == "module" and (child := tree.children.get(name)):
            yield from ((child.path, o.value.range.text) for o in child.module.outputs.values())
        elif kind == "var" and tree.path:
            above = tree.path[:-1]
            call = self._modules[above].module.calls[tree.path[-1]]
            if argument := call.arguments.get(name):
                yield above, (text := argument.expression.range.text)
                if call.for_each and "each." in text:
                    yield above, call.for_each.range.text

    @cached_property
    def _objects(self) -> dict[str, list[Change]]:
        by_block: dict[str, list[Change]] = {}
        for change in (*self._plan.changes, *self._plan.data):
            by_block.setdefault(change.address.block, []).append(change)
        return by_block

    def _scripts(self, tree: ModuleTree, text: str) -> Iterator[object]:
        for anchor, name in _PATH.findall(text):
            path = self._directory / (tree.directory if "module" in anchor else "") / name
            with suppress(OSError):
                is_script = name.endswith(_SCRIPTS) or path.stat().st_mode & 0o100
                if is_script and path.is_file() and self._is_new(path):
                    with path.open("rb") as file:
                        yield name, hashlib.file_digest(file, "sha256").hexdigest()


def _has_unknown_argument(change: Change) -> bool:
    after, schemas = unmark(change.after), change.schema.block.attributes
    return isinstance(after, dict) and any(
        has_unknown(value) and not (name in schemas and schemas[name].computed)
        for name, value in after.items()
    )
