"""The values that a creation-time provisioner is evaluated with."""

from __future__ import annotations

from collections import ChainMap

from msgspec import structs

from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.walk.expansion import Names, block_value
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.language.addresses import InstanceKey
from reconciler.language.scope import Scope
from reconciler.language.values import Value


def provisioner_scope(
    node: ResourceNode,
    module: ModuleScope,
    key: InstanceKey,
    names: Names,
    own: Value,
    awaited: Value | None,
) -> Scope:
    """The module does not have the block's value yet, so it is built here.

    `own` is the instance itself, and `awaited` is the one that its provisioners name, if any.
    """
    scope = module.scope_with({**names, "self": own})
    if not node.own_references:
        return scope
    named = awaited_key(node)
    instances = {key: own} if awaited is None or named == key else {named: awaited}
    block = block_value(node.resource, instances)
    return structs.replace(scope, symbols=ChainMap({node.subject: block}, module.symbols))
