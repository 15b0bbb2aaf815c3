"""Converts an object between the forms that the state, its provider and expressions use."""

from __future__ import annotations

from msgspec import Struct, structs

from reconciler.configuration.decoding import empty_object
from reconciler.language.diagnostics import AttributePath, error
from reconciler.language.plain import encode_typed
from reconciler.language.schema import BlockSchema
from reconciler.language.values import (
    Null,
    Object,
    Unknown,
    Value,
    has_sensitive,
    mark,
    mark_paths,
    sensitive_paths,
)
from reconciler.providers.base import Identity, Provider, ProviderObject, ResourceSchema
from reconciler.state.model import ObjectKey, StoredObject
from reconciler.state.paths import decode_paths, encode_paths


class DecodedObject(Struct, frozen=True, eq=False):
    stored: StoredObject
    schema: ResourceSchema
    raw: ProviderObject
    value: Value
    """With its marks."""


def decode(
    key: ObjectKey, stored: StoredObject, schema: ResourceSchema, provider: Provider
) -> DecodedObject:
    if stored.schema_version > schema.version:
        detail = (
            "A newer version of its provider wrote this object. Upgrade the provider to that "
            "version or a later one."
        )
        raise error("Object is newer than its provider", detail)
    value = provider.upgrade(key.address.type, stored.schema_version, stored.attributes)
    raw = normalized(schema, raw_object(stored, value))
    marked = mark_schema(
        schema.block, mark_paths(raw.value, decode_paths(stored.sensitive_attributes))
    )
    if stored.schema_version < schema.version:
        return encode(stored, schema, raw, marked)
    return DecodedObject(stored, schema, raw, marked)


def raw_object(stored: StoredObject, value: Object) -> ProviderObject:
    identity = stored.identity and Identity(stored.identity_schema_version, stored.identity)
    return ProviderObject(value, stored.private, identity or None)


def encode(
    like: StoredObject, schema: ResourceSchema, raw: ProviderObject, marks: Value
) -> DecodedObject:
    """Stores what a provider returned, with the metadata of `like` and the marks of `marks`."""
    value = with_marks(schema.block, raw.value, marks)
    stored = structs.replace(
        like,
        attributes=encode_typed(raw.value, schema.block.type),
        schema_version=schema.version,
        sensitive_attributes=encode_paths(value) or (),
        private=raw.private,
        identity=raw.identity.attributes if raw.identity else None,
        identity_schema_version=raw.identity.version if raw.identity else 0,
    )
    return DecodedObject(stored, schema, raw, value)


def with_marks(block: BlockSchema, value: Value, marks: Value) -> Value:
    """Marks the value wherever `marks` is marked and wherever the schema says."""
    if has_sensitive(marks):
        value = mark_paths(value, sensitive_paths(marks))
    return mark_schema(block, value)


def mark_schema(block: BlockSchema, value: Value) -> Value:
    if not block.has_sensitive or not isinstance(value, Object):
        return value
    marked = Object(value)
    for name, nested in block.children.items():
        if nested.block.has_sensitive:
            marked[name] = nested.map(value[name], mark_schema)
    for name, attribute in block.attributes.items():
        if attribute.sensitive:
            marked[name] = mark(marked[name])
    return marked


def is_write_only(block: BlockSchema, path: AttributePath) -> bool:
    """Whether the path leads to or into an attribute that is sent and never stored."""
    name = str(path[0]) if path else ""
    if name in block.attributes and block.attributes[name].write_only:
        return True
    if name not in block.children:
        return False
    nested = block.children[name]
    return is_write_only(nested.block, path[1 if nested.is_single else 2 :])


def normalized(schema: ResourceSchema, raw: ProviderObject) -> ProviderObject:
    """The older SDK gives null where there are no blocks; the language has an empty collection."""
    value = _without_null_blocks(schema.block, raw.value)
    return raw if value is raw.value else structs.replace(raw, value=value)


def _without_null_blocks(block: BlockSchema, value: Value) -> Value:
    if not block.blocks or not isinstance(value, Object):
        return value
    result = Object(value)
    for name, nested in block.blocks.items():
        if isinstance(value[name], Null | Unknown):
            result[name] = empty_object(block)[name]
        elif nested.block.blocks:
            result[name] = nested.map(value[name], _without_null_blocks)
    return result
