"""Gives a value to an instance of an `ephemeral` block, in a plan and in an apply alike."""

from __future__ import annotations

from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.leases import Lease
from reconciler.engine.objects import mark_schema, with_marks
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import Diagnostic, checked, error
from reconciler.language.values import Object, Unknown, Value, has_unknown, mark_ephemeral


async def open_ephemeral(walk: Walk, instance: Instance, config: Object) -> Value:
    """Opens the instance, and adds it to the run's leases."""
    node, address = instance.node, instance.key.address
    if has_unknown(config):
        detail = "Its arguments are still unknown at the point where it has to be opened."
        raise error("Cannot open the ephemeral resource", detail, node.resource.range)
    provider, arguments = walk.configured[walk.configured.chosen(instance)], plain(config)

    def validate_and_open() -> tuple[Object, list[Diagnostic]]:
        warnings = checked(provider.validate(Mode.EPHEMERAL, address.type, arguments))
        opened = provider.open_ephemeral(address.type, arguments)
        walk.context.leases.add(Lease(address, node.resource.range, opened))
        return opened.value(), warnings

    walk.scheduler.check_may_start()
    result, warnings = await walk.call(provider, validate_and_open)
    value = with_marks(node.body.schema.block, result, config)
    walk.secrets.learn(value)
    # The other attributes go nowhere. Masking them would hide a region or a name in every plan.
    used = Object({name: item for name, item in result.items() if name in node.attributes_used})
    walk.secrets.learn(used, marked=True)
    walk.report(warnings, instance.key, node.body.decoder)
    return mark_ephemeral(value)


def unopened_value(node: ResourceNode) -> Value:
    """The value of an instance that is not open. It has the marks that the real one will have."""
    block = node.body.schema.block
    unknowns = Object({name: Unknown(type_) for name, type_ in block.type.attributes.items()})
    return mark_ephemeral(mark_schema(block, unknowns))
