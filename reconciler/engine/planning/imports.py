"""`import` blocks: which existing object each address takes over, and reading that object."""

from __future__ import annotations

from collections.abc import Iterator

from reconciler.configuration.model import Import
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject, encode, normalized
from reconciler.engine.walk.expansion import NO_NAMES, Names, each_instance, instance_key
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceAddress, Mode, ModuleStep, ProviderConfigAddress
from reconciler.language.diagnostics import checked, error
from reconciler.language.numbers import number_text
from reconciler.language.scope import Scope
from reconciler.language.values import NULL, List, Object, Tuple, has_sensitive, has_unknown
from reconciler.providers.base import ReadRequest
from reconciler.state.model import StoredObject


def imports(block: Import, module: ModuleScope) -> Iterator[tuple[InstanceAddress, str | Object]]:
    for names in _repetitions(block, module.scope):
        scope = module.scope_with(names)
        steps = [ModuleStep(name, instance_key(key, scope)) for name, key in block.modules]
        key = instance_key(block.key, scope)
        address = InstanceAddress(
            (*module.address, *steps), Mode.MANAGED, block.type, block.name, key
        )
        yield address, _identifier(block, scope)


async def import_object(
    walk: Walk, node: ResourceNode, address: ProviderConfigAddress, import_id: str | Object
) -> DecodedObject:
    provider, type_name, schema = walk.configured[address], node.resource.type, node.body.schema
    stub = await walk.call(provider, provider.import_object, type_name, import_id)
    configured = node.body.decoder.names or frozenset(schema.block.type.attributes)
    request = ReadRequest(stub, configured, walk.meta(node))
    (result,) = await walk.call(provider, provider.read, type_name, [request])
    checked(result.diagnostics)
    if result.current is None:
        raise error(
            "Nothing to import",
            "The provider finds no object with that id. Check the id, and the provider's "
            "account and region.",
        )
    like = StoredObject(provider=address, attributes={})
    imported = encode(like, schema, normalized(schema, result.current), NULL)
    walk.secrets.learn(imported.value)
    return imported


def _repetitions(block: Import, scope: Scope) -> list[Names]:
    if block.for_each is None:
        return [NO_NAMES]
    given = block.for_each.evaluate(scope)
    # Its keys are no addresses, so unlike a resource's this for_each may be a list.
    if isinstance(given, Tuple | List):
        return [{"each": Object(key=key, value=value)} for key, value in enumerate(given)]
    return list(each_instance(block.for_each, scope).values())


def _identifier(block: Import, scope: Scope) -> str | Object:
    expression = block.id or block.identity
    assert expression is not None
    value = expression.evaluate(scope)
    if has_unknown(value) or has_sensitive(value):
        detail = (
            "An import's id or identity must be known while planning, and must not be sensitive."
        )
    elif block.id is None:
        if isinstance(value, dict):
            return Object(value)
        detail = '"identity" must be an object.'
    elif isinstance(value, str) and value:
        return value
    elif type(value) is int:
        return number_text(value)
    else:
        detail = '"id" must be a string that is not empty.'
    raise error("Invalid import id", detail, expression.range)
