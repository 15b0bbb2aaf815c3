"""Provisioners that refer to instances of their own block, as the nodes of a cluster do to join.

As in OpenTofu, a constant key makes the other instances wait for the one that it names. Any other
reference stands for the whole block, so that with two instances each would wait for the other.
"""

from __future__ import annotations

from collections.abc import Collection

from reconciler.engine.graph.nodes import ResourceNode
from reconciler.language.addresses import InstanceKey
from reconciler.language.body import Reference
from reconciler.language.diagnostics import error


def awaited_key(node: ResourceNode) -> InstanceKey:
    """The key of the instance that the block's other instances wait for, if there is one."""
    resource = node.resource
    if not node.own_references or (resource.count is None and resource.for_each is None):
        return None
    return _constant_key(node.own_references[0])


def check_own_references(node: ResourceNode, keys: Collection[InstanceKey]) -> None:
    """Refuses references that would make these instances of the block wait for each other."""
    for reference in node.own_references if len(keys) > 1 else ():
        key = _constant_key(reference)
        if key is None:
            problem = f"refers to {node.subject} as a whole, or by a key that is not constant"
        elif key not in keys:
            problem = f"refers to an instance that {node.subject} does not have"
        elif key != awaited_key(node):
            problem = f"refers to more than one instance of {node.subject}"
        else:
            continue
        detail = (
            f"A provisioner or connection of {node.id} {problem}, so its instances would wait for "
            "each other. Use self for the instance's own attributes, or name one instance by a "
            "constant key. To use them all, move the provisioner to a terraform_data resource."
        )
        raise error("Cycle in the configuration", detail, reference.range)


def _constant_key(reference: Reference) -> InstanceKey:
    return reference.steps[2] if len(reference.steps) > 2 else None
