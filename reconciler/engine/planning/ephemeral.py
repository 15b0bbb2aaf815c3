"""Opens an ephemeral resource while planning, unless it has to wait for the apply."""

from __future__ import annotations

from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import with_marks
from reconciler.engine.planning.data_sources import reason_to_defer
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.proposal import with_computed_unknown
from reconciler.engine.walk.ephemeral import open_ephemeral
from reconciler.engine.walk.instance import Instance
from reconciler.language.addresses import Mode
from reconciler.language.values import Value, mark_ephemeral


async def plan_ephemeral(draft: Draft, instance: Instance) -> Value:
    """Nothing of it goes into the plan, since the apply opens it anew."""
    walk, node, key = draft.walk, instance.node, instance.key
    if key in draft.ephemeral_values:
        return draft.ephemeral_values[key]
    walk.check_conditions(instance)
    config = walk.arguments(instance)
    if reason_to_defer(draft, node, instance.module, config) is None:
        value = await open_ephemeral(walk, instance, config)
    else:
        provider, block = walk.configured[walk.configured.chosen(instance)], node.body.schema.block
        arguments = plain(config)
        found = await walk.call(
            provider, provider.validate, Mode.EPHEMERAL, key.address.type, arguments
        )
        walk.report(found, key, node.body.decoder)
        value = mark_ephemeral(with_marks(block, with_computed_unknown(block, arguments), config))
    walk.check_conditions(instance, value)
    draft.ephemeral_values[key] = value
    return value
