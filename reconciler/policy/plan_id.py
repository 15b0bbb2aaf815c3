"""The name by which a plan is approved.

It covers what the plan would do and nothing else, so it outlasts a restart and an unrelated
commit. Provisioners and unknown values are worked out only during the apply. For those it covers
the expressions, the variables and locals behind them, and the scripts that they name.
"""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reconciler.configuration.model import ModuleTree, Resource
from reconciler.engine.plan import Action, Change, DriftKind, Plan
from reconciler.language.addresses import InstanceAddress, ModulePath, resource_subject
from reconciler.language.values import Null, Sensitive, Unknown, Value, has_unknown, unmark
from reconciler.policy.model import Occasion
from reconciler.reports.summary import visible_changes

_NAME = re.compile(r"\b(var|local)\.([\w-]+)")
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
        self._variables, self._directory = plan.variables, directory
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
            yield from self._scripts(tree, text)
            for kind, name in _NAME.findall(text):
                if kind == "local":
                    if local := tree.module.locals.get(name):
                        due.append((path, local.expression.range.text))
                elif not path:
                    yield _canonical(self._variables.get(name, ""))
                else:
                    call = self._modules[path[:-1]].module.calls[path[-1]]
                    if argument := call.arguments.get(name):
                        given = argument.expression.range.text
                        each = call.for_each if "each." in given else None
                        due.append((path[:-1], given + (each.range.text if each else "")))
                    elif (known := tree.module.variables.get(name)) and known.default is not None:
                        yield _canonical(known.default)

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
