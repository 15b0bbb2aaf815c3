"""Finds the managed instances whose values go into a change.

References are followed through locals, variables, outputs and data sources, and end at a managed
resource. One with a key, as in `aws_iam_role.app[each.key]`, reaches that instance alone. Where the
key cannot be told, it reaches all instances of the block.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import ModuleCall, Repeated
from reconciler.engine.graph.declaring import call_id
from reconciler.engine.graph.nodes import (
    CallNode,
    Node,
    ProviderNode,
    ResourceNode,
    VariableNode,
    expressions_of,
)
from reconciler.engine.plan import Action, Change
from reconciler.engine.walk.expansion import NO_NAMES, Names, is_repeated
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceKey, Mode, ModulePath, module_prefix
from reconciler.language.body import Expression, Reference
from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.model import ObjectKey

T = TypeVar("T")


class _Place(Struct, frozen=True, eq=False):
    """Where an expression is evaluated: in a module, and perhaps for one instance of a block."""

    module: ModuleScope
    block: Repeated | None = None
    key: InstanceKey = None
    names: Names = NO_NAMES


def upstream_objects(walk: Walk, changes: Iterable[Change]) -> set[ObjectKey]:
    """Every node that the changes need must have been evaluated."""
    search = _Search(walk)
    for change in changes:
        search.add_change(change)
    return search.finish()


class _Search:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._found: set[ObjectKey] = set()
        self._due: list[tuple[Reference, _Place, InstanceKey]] = []
        """Each reference with its place, and with its key if that is known already."""
        self._seen: set[object] = set()

    def add_change(self, change: Change) -> None:
        walk, address = self._walk, change.address
        node = walk.graph.resources.get(address.block)
        if node is None:
            return
        comes_or_goes = change.action in (Action.CREATE, Action.DELETE)
        self._add_provider(node.provider)
        module = walk.root
        for name, key in address.module:
            if comes_or_goes:
                self._add_repetition(_Place(module, self._call(module, name), key))
            if key not in module.called[name]:
                return
            module = module.called[name][key]
        names = walk.instances(node, node.resource, module).get(address.key)
        place = _Place(module, node.resource, address.key, names or NO_NAMES)
        if comes_or_goes:
            self._add_repetition(place)
        if names is not None:
            lifecycle = node.resource.lifecycle
            conditions = (*lifecycle.preconditions, *lifecycle.postconditions)
            self._add([node.body.decoder, *(each.condition for each in conditions)], place)
            for step in node.body.at_create if change.provisioners else ():
                self._add(step.decoders, place)

    def finish(self) -> set[ObjectKey]:
        while self._due:
            self._follow(*self._due.pop())
        return self._found

    def _add(self, sources: Iterable[Expression | Decoder | None], place: _Place) -> None:
        self._due += [(r, place, None) for each in sources if each for r in each.references]

    def _add_provider(self, node: ProviderNode) -> None:
        if self._is_new(node):
            for module in self._walk.modules[node.tree.path]:
                self._add(expressions_of(node), _Place(module))

    def _add_repetition(self, place: _Place) -> None:
        """With `for_each = aws_iam_role.app`, each instance reads the role that has its key."""
        if (block := place.block) is None:
            return
        for_each = block.for_each
        if for_each and [each.range.text for each in for_each.references] == [for_each.range.text]:
            self._due.append((for_each.references[0], place, place.key))
        elif self._is_new((place.module, id(block))):
            self._add([block.count, for_each, block.enabled], _Place(place.module))

    def _follow(self, reference: Reference, place: _Place, key: InstanceKey) -> None:
        module, subject = place.module, reference.subject
        if reference.steps[0] == "each":
            if subject != "each.key":
                self._add_repetition(place)
        elif reference.steps[0] == "module":
            self._follow_call(reference, place, key)
        elif isinstance(node := self._node(module, subject), ResourceNode):
            key = _key_in(reference, subject.count(".") + 1, place, key)
            if self._is_new((module, node, key)):
                self._follow_resource(node, module, key)
        elif node and self._is_new((module, node)):
            self._add(expressions_of(node), self._place_of(node, module))

    def _follow_resource(self, node: ResourceNode, module: ModuleScope, key: InstanceKey) -> None:
        resource = node.resource
        for each, names in _selected(self._walk.instances(node, resource, module), key):
            if resource.mode is Mode.MANAGED:
                self._found.add(Instance.of(node, module, each, names).key)
            else:
                self._add([node.body.decoder], _Place(module, resource, each, names))

    def _follow_call(self, reference: Reference, place: _Place, key: InstanceKey) -> None:
        caller, name = place.module, str(reference.steps[1])
        is_many = is_repeated(self._call(caller, name))
        key = _key_in(reference, 2, place, key) if is_many else None
        output = reference.subject.split(".", 2)[2:]
        if not self._is_new((caller, reference.subject, key)):
            return
        outputs = self._walk.graph.nodes[call_id(_path(caller, name))].tree.children[name]
        declared = outputs.module.outputs
        for _, module in _selected(caller.called[name], key):
            for each in output if output and output[0] in declared else declared:
                if f"output.{each}" in module.symbols:
                    self._add([declared[each].value], _Place(module))

    def _place_of(self, node: Node, module: ModuleScope) -> _Place:
        """A variable's argument belongs to the module's call."""
        if not isinstance(node, VariableNode) or module.parent is None:
            return _Place(module)
        name, key = module.address[-1]
        return _Place(module.parent, self._call(module.parent, name), key, module.names)

    def _node(self, module: ModuleScope, subject: str) -> Node | None:
        return self._walk.graph.nodes.get(module_prefix(_path(module)) + subject)

    def _call(self, caller: ModuleScope, name: str) -> ModuleCall:
        node = self._walk.graph.nodes[call_id(_path(caller, name))]
        assert isinstance(node, CallNode)
        return node.call

    def _is_new(self, item: object) -> bool:
        count = len(self._seen)
        self._seen.add(item)
        return len(self._seen) > count


def _path(module: ModuleScope, *more: str) -> ModulePath:
    return (*(step.name for step in module.address), *more)


def _key_in(reference: Reference, position: int, place: _Place, given: InstanceKey) -> InstanceKey:
    """The instance's key, if it is the step at that position and can be told."""
    if len(reference.steps) > position:
        return reference.steps[position]
    index, scope = reference.index, place.module.scope_with(place.names)
    if index is None:
        return given
    uses = index.references
    if all(each.subject in scope.symbols or each.steps[0] in scope.names for each in uses):
        with suppress(DiagnosticError):
            key = index.evaluate(scope)
            return key if isinstance(key, str | int) else None
    return None


def _selected(
    instances: Mapping[InstanceKey, T], key: InstanceKey
) -> Iterator[tuple[InstanceKey, T]]:
    if key is not None and key in instances:
        yield key, instances[key]
    else:
        yield from instances.items()
