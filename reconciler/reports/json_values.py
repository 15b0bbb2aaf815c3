"""The parts that Terraform's JSON plan and JSON state share.

These formats are for programs. Like Terraform's, they hold sensitive values in the clear, beside
a structure of the same shape that says which those are.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from reconciler.language.addresses import (
    InstanceAddress,
    ModuleInstance,
    ProviderConfigAddress,
    module_text,
)
from reconciler.language.plain import to_plain
from reconciler.language.types import Kind, type_to_json
from reconciler.language.values import Sensitive, Unknown, Value, has_unknown, type_of, unmark

Json: TypeAlias = dict[str, Any]

TERRAFORM_VERSION = "1.11.0"
"""The release of OpenTofu whose formats these are. Tools that read them look at this field."""
_EMPTY_SHAPES: dict[Kind, type] = {
    **dict.fromkeys((Kind.LIST, Kind.SET, Kind.TUPLE), list),
    **dict.fromkeys((Kind.MAP, Kind.OBJECT), dict),
}


def known_part(value: Value) -> Any:
    """An unknown is left out of an object, and is null in a list."""
    value = unmark(value)
    if not has_unknown(value):
        return to_plain(value)
    if isinstance(value, dict):
        return {k: known_part(v) for k, v in value.items() if not isinstance(unmark(v), Unknown)}
    return [known_part(item) for item in value] if isinstance(value, list) else None


def where_is(wanted: type[Sensitive | Unknown], value: Value) -> Any:
    """The value's shape, with true at each mark or unknown. Objects leave out what is false."""
    if isinstance(value, wanted):
        return True
    if isinstance(value, Sensitive):
        return where_is(wanted, value.value)
    if isinstance(value, Unknown):
        empty = _EMPTY_SHAPES.get(value.type.kind)
        return empty() if empty else False
    if isinstance(value, dict):
        found = ((key, where_is(wanted, item)) for key, item in value.items())
        return {key: shape for key, shape in found if shape is not False}
    return [where_is(wanted, item) for item in value] if isinstance(value, list) else False


def output_json(value: Value, sensitive: bool) -> Json:
    if has_unknown(value):
        return {"sensitive": sensitive}
    return {"sensitive": sensitive, "type": type_to_json(type_of(value)), "value": to_plain(value)}


def address_json(address: InstanceAddress, provider: ProviderConfigAddress) -> Json:
    return {
        "address": str(address),
        "mode": str(address.mode),
        "type": address.type,
        "name": address.name,
        **({} if address.key is None else {"index": address.key}),
        "provider_name": str(provider.provider),
    }


def object_json(
    address: InstanceAddress, provider: ProviderConfigAddress, version: int, value: Value
) -> Json:
    return {
        **address_json(address, provider),
        "schema_version": version,
        **filled(values=known_part(value)),
        "sensitive_values": where_is(Sensitive, value),
    }


def values_json(objects: Iterable[tuple[ModuleInstance, Json]], outputs: Json) -> Json:
    """Outputs, and objects in the tree of their modules."""
    modules: dict[ModuleInstance, Json] = {(): {}}

    def module(path: ModuleInstance) -> Json:
        if path not in modules:
            modules[path] = {"address": module_text(path)}
            module(path[:-1]).setdefault("child_modules", []).append(modules[path])
        return modules[path]

    for path, item in objects:
        module(path).setdefault("resources", []).append(item)
    for parent in modules.values():
        parent.get("child_modules", []).sort(key=lambda child: child["address"])
    return filled(outputs=outputs) | {"root_module": modules[()]}


def filled(**fields: Any) -> Json:
    """Only the fields that are not empty, as Terraform writes most of them."""
    return {name: value for name, value in fields.items() if value}
