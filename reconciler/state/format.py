"""Reads and writes Terraform's state format 4.

Whatever we do not understand is either kept, to be written back, or refused. No message quotes a
value, since a state is full of secrets.
"""

from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from reconciler.language.address_parsing import parse_module, parse_provider_config
from reconciler.language.addresses import (
    DEFAULT_REGISTRY,
    HASHICORP_REGISTRY,
    InstanceAddress,
    Mode,
    ProviderAddress,
    ProviderConfigAddress,
)
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.plain import decode_typed, loads
from reconciler.language.types import type_from_json
from reconciler.state.encoding import FORMAT_VERSION, OWN_PROVIDER, StateEncoder
from reconciler.state.model import ObjectKey, State, StoredObject, StoredOutput
from reconciler.state.paths import decode_paths

_Count = Annotated[int, Meta(ge=0)]
_Name = Annotated[str, Meta(min_length=1)]


class _File(Struct):
    version: int
    serial: _Count = 0
    lineage: str = ""
    outputs: dict[str, dict[str, Any]] | None = None
    resources: list[Any] | None = None


class _Output(Struct):
    value: Any
    type: Any
    sensitive: bool = False
    deprecated: str = ""


class _Resource(Struct, gc=False):
    mode: Literal["managed", "data"]
    type: _Name
    name: _Name
    module: str = ""
    provider: str = ""
    each: str = ""
    """Only old releases write it. It follows from the keys, so it is not written back."""
    instances: list[Any] | None = None


class _Instance(Struct, gc=False, rename={"own_provider": OWN_PROVIDER}):
    index_key: int | str | None = None
    status: Literal["", "tainted"] = ""
    deposed: Annotated[str, Meta(pattern=r"\A(.{8})?\Z")] = ""
    provider: str = ""
    own_provider: str = ""
    schema_version: _Count = 0
    attributes: Any = None
    sensitive_attributes: Any = None
    private: bytes | None = None
    dependencies: tuple[str, ...] | None = None
    create_before_destroy: bool = False
    identity: dict[str, Any] | None = None
    identity_schema_version: _Count = 0


_KNOWN: dict[type, frozenset[str]] = {
    shape: frozenset(shape.__struct_encode_fields__)
    for shape in (_File, _Output, _Resource, _Instance)
}
_NONE: Mapping[str, Any] = {}


def _unknown(data: dict[str, Any], shape: type) -> Mapping[str, Any]:
    known = _KNOWN[shape]
    if known.issuperset(data):
        return _NONE
    return {name: value for name, value in data.items() if name not in known}


def encode_state(state: State) -> bytes:
    return StateEncoder().encode(state)


def decode_state(data: bytes, where: str) -> State:
    """`where` names the state in errors. An empty file is no state: Terraform leaves one."""
    if not data:
        return State()
    try:
        document = loads(data.removeprefix(BOM_UTF8))
    except (ValueError, RecursionError, DiagnosticError) as cause:
        raise _damaged(where, f"It is not JSON in UTF-8 ({_reason(cause)})") from None
    _check_version(document, where)
    reader = _Reader()
    try:
        return reader.read(document)
    except (ValueError, TypeError, RecursionError, DiagnosticError) as cause:
        raise _damaged(where, f"In {reader.place}: {_reason(cause)}") from None


def _reason(cause: Exception) -> str:
    return cause.diagnostics[0].summary if isinstance(cause, DiagnosticError) else str(cause)


def _damaged(where: str, why: str) -> DiagnosticError:
    return error(
        "The state is damaged",
        f"{where} cannot be read. {why}. It was left as it is: repair it, or restore its backup.",
    )


def _check_version(document: Any, where: str) -> None:
    match document:
        case {"encrypted_data": _}:
            detail = f"{where} has to be decrypted first, as `state pull` does."
            raise error("The state is encrypted", detail)
        case {"version": int(version)} if version > FORMAT_VERSION:
            raise error(
                "The state is in a newer format",
                f"{where} has format {version}, and this release reads format {FORMAT_VERSION}. "
                "It was left as it is. Upgrade reconciler.",
            )
        case {"version": int(version)} if version < FORMAT_VERSION:
            raise error(
                "The state is in an older format",
                f"{where} has format {version}, and this release reads format {FORMAT_VERSION}. "
                "Upgrade it with `tofu apply -refresh-only`.",
            )
        case {"version": int()} if not {"lineage", "resources"}.isdisjoint(document):
            return
    raise _damaged(where, "It is JSON, but not a state")


class _Reader:
    def __init__(self) -> None:
        self._at: InstanceAddress | str = "its top level"
        self._objects: dict[ObjectKey, StoredObject] = {}
        self._resource_fields: dict[InstanceAddress, Mapping[str, Any]] = {}
        self._providers: dict[str, ProviderConfigAddress] = {}
        self._hosts: dict[ProviderAddress, str] = {}

    @property
    def place(self) -> str:
        return str(self._at)

    def read(self, document: dict[str, Any]) -> State:
        file = convert(document, _File)
        for entry in file.resources or ():
            self._at = "resources"
            self._resource(entry)
        self._at = "outputs"
        return State(
            lineage=file.lineage,
            serial=file.serial,
            objects=self._objects,
            outputs=decode_outputs(file.outputs or {}),
            unknown_fields=_unknown(document, _File),
            unknown_resource_fields=self._resource_fields,
            provider_hosts=self._hosts,
        )

    def _resource(self, entry: Any) -> None:
        resource = convert(entry, _Resource)
        module = parse_module(resource.module) if resource.module else ()
        mode, type_name, name = Mode(resource.mode), resource.type, resource.name
        self._at = address = InstanceAddress(module, mode, type_name, name)
        if unknown := _unknown(entry, _Resource):
            self._resource_fields[address] = unknown
        for data in resource.instances or ():
            instance = convert(data, _Instance)
            if instance.index_key is not None or address.key is not None:
                address = InstanceAddress(module, mode, type_name, name, instance.index_key)
            key = ObjectKey(address, instance.deposed)
            provider = instance.own_provider or instance.provider or resource.provider
            stored = _stored(instance, data, self._provider(provider))
            if self._objects.setdefault(key, stored) is not stored:
                raise ValueError(f"{key} appears twice")

    def _provider(self, text: str) -> ProviderConfigAddress:
        found = self._providers.get(text)
        if found is None:
            if not text:
                raise ValueError("it names no provider")
            found = self._providers[text] = parse_provider_config(text)
            if found.provider.host == DEFAULT_REGISTRY:
                other = f'provider["{HASHICORP_REGISTRY}/' in text
                self._hosts[found.provider] = HASHICORP_REGISTRY if other else DEFAULT_REGISTRY
        return found


def decode_object(data: Any, provider: ProviderConfigAddress) -> StoredObject:
    """Decodes an entry of `instances`. Raises ValueError."""
    return _stored(convert(data, _Instance), data, provider)


def _stored(instance: _Instance, data: Any, provider: ProviderConfigAddress) -> StoredObject:
    if type(instance.attributes) is not dict:
        flat = "attributes_flat" in data
        raise ValueError(
            "its attributes are in the flat format of Terraform 0.11. `tofu apply -refresh-only` "
            "upgrades them"
            if flat
            else "an instance has no attributes"
        )
    if instance.sensitive_attributes:
        decode_paths(instance.sensitive_attributes)
    return StoredObject(
        provider=provider,
        attributes=instance.attributes,
        schema_version=instance.schema_version,
        tainted=bool(instance.status),
        sensitive_attributes=instance.sensitive_attributes or (),
        private=instance.private or b"",
        identity=instance.identity,
        identity_schema_version=instance.identity_schema_version,
        dependencies=instance.dependencies or (),
        create_before_destroy=instance.create_before_destroy,
        unknown_fields=_unknown(data, _Instance),
    )


def decode_outputs(entries: Mapping[str, Any]) -> dict[str, StoredOutput]:
    outputs = {}
    for name, entry in entries.items():
        output = convert(entry, _Output)
        value = decode_typed(output.value, type_from_json(output.type))
        unknown = _unknown(entry, _Output)
        outputs[name] = StoredOutput(value, output.sensitive, output.deprecated, unknown)
    return outputs
