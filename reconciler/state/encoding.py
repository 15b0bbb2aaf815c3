"""Writes format 4, laid out as OpenTofu does it.

A `StateEncoder` remembers the bytes of each object, so writing a large state after a small change
costs a sort and a join. The journal stores the same bytes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Raw, Struct, json

from reconciler.language.addresses import (
    DEFAULT_REGISTRY,
    InstanceAddress,
    ProviderAddress,
    ProviderConfigAddress,
    module_text,
)
from reconciler.language.plain import dumps, encode_typed
from reconciler.language.types import type_to_json
from reconciler.language.values import type_of
from reconciler.state.model import ObjectKey, State, StoredObject, StoredOutput, removed

FORMAT_VERSION = 4
COMPATIBLE_VERSION = "1.11.5"
"""The `terraform_version` of a state that we start. An existing state keeps its own."""
OWN_PROVIDER = "reconciler_provider"
"""The format has one provider for each resource. While a resource moves from one provider
configuration to another, this field keeps the objects that have not followed yet."""

canonical = json.Encoder(decimal_format="number", order="deterministic").encode


def same_object(key: ObjectKey, left: StoredObject, right: StoredObject) -> bool:
    """Compares objects as JSON. Python's `==` equates `true` and `1`, but not list and tuple."""
    return left is right or (
        left.provider == right.provider
        and canonical(_entry(key, left)) == canonical(_entry(key, right))
    )


def _entry(key: ObjectKey, stored: StoredObject) -> dict[str, Any]:
    """Makes an entry of `instances`, without the provider."""
    entry: dict[str, Any] = {}
    if key.address.key is not None:
        entry["index_key"] = key.address.key
    if stored.tainted:
        entry["status"] = "tainted"
    if key.deposed:
        entry["deposed"] = key.deposed
    entry["schema_version"] = stored.schema_version
    entry["attributes"] = stored.attributes
    entry["sensitive_attributes"] = stored.sensitive_attributes or ()
    if stored.private:
        entry["private"] = stored.private
    if stored.dependencies:
        entry["dependencies"] = stored.dependencies
    if stored.create_before_destroy:
        entry["create_before_destroy"] = True
    if stored.identity is not None:
        entry["identity"] = stored.identity
    if stored.identity is not None or stored.identity_schema_version:
        entry["identity_schema_version"] = stored.identity_schema_version
    entry.update(stored.unknown_fields)
    return entry


def encode_outputs(outputs: Mapping[str, StoredOutput]) -> bytes:
    entries = {}
    for name, output in sorted(outputs.items()):
        type_ = type_of(output.value)
        entries[name] = {
            "value": encode_typed(output.value, type_),
            "type": type_to_json(type_),
            **({"sensitive": True} if output.sensitive else {}),
            **({"deprecated": output.deprecated} if output.deprecated else {}),
            **output.unknown_fields,
        }
    return dumps(entries)


class _Piece(Struct, gc=False):
    stored: StoredObject
    data: Raw
    resource: tuple[Any, ...]
    order: tuple[Any, ...]


class StateEncoder:
    def __init__(self) -> None:
        self._pieces: dict[ObjectKey, _Piece] = {}

    def encode_object(self, key: ObjectKey, stored: StoredObject) -> Raw:
        return self._piece(key, stored).data

    def _piece(self, key: ObjectKey, stored: StoredObject) -> _Piece:
        piece = self._pieces.get(key)
        if piece is None or piece.stored is not stored:
            module, mode, type_name, name, index = key.address
            resource = (module_text(module), mode, type_name, name, module)
            rank = 0 if index is None else 1 if isinstance(index, int) else 2
            order = (*resource[:4], rank, index, key.deposed)
            data = Raw(dumps(_entry(key, stored)))
            piece = self._pieces[key] = _Piece(stored, data, resource, order)
        return piece

    def encode(self, state: State) -> bytes:
        objects = state.objects
        known = zip(objects.items(), map(self._pieces.get, objects), strict=True)
        pieces = [
            piece if piece and piece.stored is each[1] else self._piece(*each)
            for each, piece in known
        ]
        for key in removed(objects, self._pieces) if len(self._pieces) > len(pieces) else ():
            del self._pieces[key]
        pieces.sort(key=attrgetter("order"))
        others = dict(state.unknown_fields)
        head = {
            "version": FORMAT_VERSION,
            "terraform_version": others.pop("terraform_version", COMPATIBLE_VERSION),
            "serial": state.serial,
            "lineage": state.lineage,
            "outputs": Raw(encode_outputs(state.outputs)),
            "resources": list(_resources(state, pieces)),
            "check_results": None,
        }
        return dumps(head | others) + b"\n"


def _resources(state: State, pieces: list[_Piece]) -> Iterator[dict[str, Any]]:
    names = _ProviderNames(state.provider_hosts)
    for (text, mode, type_name, name, module), group in groupby(pieces, attrgetter("resource")):
        members = list(group)
        shared = members[0].stored.provider
        entry: dict[str, Any] = {"module": text} if text else {}
        entry["mode"], entry["type"], entry["name"] = mode, type_name, name
        if shared.key is None:
            entry["provider"] = names[shared]
        entry["instances"] = [
            piece.data
            if shared.key is None and piece.stored.provider == shared
            else _with_provider(piece, shared, names)
            for piece in members
        ]
        if state.unknown_resource_fields:
            address = InstanceAddress(module, mode, type_name, name)
            entry.update(state.unknown_resource_fields.get(address, ()))
        yield entry


def _with_provider(piece: _Piece, shared: ProviderConfigAddress, names: _ProviderNames) -> Raw:
    own = piece.stored.provider
    fields = {}
    if shared.key is None or own[:3] != shared[:3]:
        fields[OWN_PROVIDER] = names[own]
        own = shared
    if shared.key is not None:
        fields["provider"] = names[own]
    return Raw(dumps(fields)[:-1] + b"," + bytes(piece.data)[1:])


class _ProviderNames(dict[ProviderConfigAddress, str]):
    """Spells each provider as the file did, and a new one as the file spells all the others."""

    def __init__(self, hosts: Mapping[ProviderAddress, str]) -> None:
        self._hosts = hosts
        used = set(hosts.values())
        self._usual = used.pop() if len(used) == 1 else DEFAULT_REGISTRY

    def __missing__(self, config: ProviderConfigAddress) -> str:
        provider = config.provider
        if provider.host == DEFAULT_REGISTRY:
            provider = provider._replace(host=self._hosts.get(provider, self._usual))
        name = self[config] = str(config._replace(provider=provider))
        return name
