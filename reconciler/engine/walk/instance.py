"""One instance of a `resource` or `data` block, as planning and applying pass it around."""

from __future__ import annotations

from collections import ChainMap
from enum import StrEnum, auto
from typing import Self

from msgspec import Struct, structs

from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.walk.expansion import Names, block_value
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.language.addresses import InstanceAddress, InstanceKey
from reconciler.language.scope import Scope
from reconciler.language.values import Value
from reconciler.state.model import ObjectKey


class Step(StrEnum):
    """The steps whose results are cached for each instance."""

    ARGUMENTS = auto()
    DIFF = auto()
    PROVISIONERS = auto()


class Instance(Struct, frozen=True, eq=False):
    node: ResourceNode
    module: ModuleScope
    key: ObjectKey
    names: Names
    """The `each` or `count` that its expressions see."""

    @classmethod
    def of(cls, node: ResourceNode, module: ModuleScope, key: InstanceKey, names: Names) -> Self:
        block = node.resource
        address = InstanceAddress(module.address, block.mode, block.type, block.name, key)
        return cls(node, module, ObjectKey(address), names)

    def slot(self, step: Step) -> object:
        """The key of a step's result among those of the module."""
        return step, self.node.subject, self.key.address.key

    def provisioner_scope(self, own: Value, awaited: Value | None) -> Scope:
        """Builds the block's value for creation-time provisioners, as the module lacks it yet.

        `own` is the instance's value, and `awaited` is that of the sibling which they name.
        """
        node, index = self.node, self.key.address.key
        scope = self.module.scope_with({**self.names, "self": own})
        if not node.own_references:
            return scope
        named = awaited_key(node)
        instances = {index: own} if awaited is None or named == index else {named: awaited}
        block = block_value(node.resource, instances)
        return structs.replace(scope, symbols=ChainMap({node.subject: block}, self.module.symbols))
