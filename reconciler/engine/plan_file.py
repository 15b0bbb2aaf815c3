"""A saved plan: all that `apply` and `show` need, the configuration included, in one file."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct, structs

from reconciler import __version__
from reconciler.configuration.frozen import freeze
from reconciler.engine.graph.declaring import schema_of
from reconciler.engine.graph.graph import Graph
from reconciler.engine.plan import Change, OutputChange, OutsideChange, Plan
from reconciler.engine.secrets import Secrets
from reconciler.language.diagnostics import error
from reconciler.language.numbers import normal
from reconciler.language.types import type_from_json, type_to_json
from reconciler.language.values import (
    List,
    Map,
    Null,
    Object,
    Sensitive,
    Set,
    Tuple,
    Unknown,
    Value,
)
from reconciler.providers.host import ProviderSet
from reconciler.state import files
from reconciler.state.encryption.codec import Codec
from reconciler.state.encryption.envelope import read_envelope
from reconciler.state.format import decode_state, encode_state
from reconciler.state.model import Snapshot
from reconciler.state.records import decode_records, encode_records
from reconciler.system.files import replace_file

_HEADER = f"reconciler plan 1, written by {__version__}\n".encode()
_VALUE_FIELDS = ("before", "after", "stored", "found")
_PLAIN_FIELDS = ("options", "checks", "needs_apply", "baseline", "redirected", "provider_blocks")
_CONTAINERS: Mapping[str, Any] = {kind.__name__: kind for kind in (List, Set, Map, Tuple, Object)}


class SavedPlan(Struct, frozen=True):
    workspace: str
    configuration: bytes
    state_version: str
    prior: bytes
    records: bytes
    variables: dict[str, Any]
    changes: list[dict[str, Any]]
    data: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    outside_changes: list[dict[str, Any]]
    time: datetime
    rest: dict[str, Any]
    paths_read: list[bytes]

    @staticmethod
    def read(path: Path, codec_for: Callable[[bool], Codec]) -> SavedPlan:
        """`codec_for` is told whether the file is encrypted."""
        with files.reporting(f"read {path}"):
            data, what = path.read_bytes(), f"the saved plan {path}"
        is_encrypted = read_envelope(data, what) is not None
        if is_encrypted or data.startswith(_HEADER):
            data = codec_for(is_encrypted).decrypt(data, what).data
        body = data[len(_HEADER) : -sha256().digest_size]
        if data == _with_checksum(body):
            with suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(body, type=SavedPlan)
        detail = f"{path} is damaged, or was not saved by this release of reconciler. Plan again."
        raise error("Cannot read the saved plan", detail)

    def snapshot(self) -> Snapshot:
        where = "the saved plan"
        return Snapshot(
            decode_state(self.prior, where), decode_records(self.records, where), self.state_version
        )

    def plan(
        self, snapshot: Snapshot, graph: Graph, providers: ProviderSet, secrets: Secrets
    ) -> Plan:
        def value(data: Any) -> Value:
            secrets.learn(found := _value(data))
            return found

        def restore(kind: Any, fields: Mapping[str, Any]) -> Any:
            values = {name: value(fields[name]) for name in _VALUE_FIELDS if name in fields}
            others = _converted(kind, {n: each for n, each in fields.items() if n not in values})
            if kind is not OutputChange:
                address, provider = others["key"].address, others["provider"].provider
                others["schema"] = schema_of(providers, provider, address.mode, address.type)
            return kind(**values, **others)

        return Plan(
            time=self.time,
            configuration=graph.configuration,
            variables={name: value(each) for name, each in self.variables.items()},
            snapshot=snapshot,
            prior=snapshot.state,
            records=snapshot.records,
            changes=[restore(Change, each) for each in self.changes],
            data=[restore(Change, each) for each in self.data],
            outputs=[restore(OutputChange, each) for each in self.outputs],
            outside_changes=[restore(OutsideChange, each) for each in self.outside_changes],
            served_by=providers.served_by,
            schemas=graph.schemas,
            secrets=secrets,
            paths_read=frozenset(Path(os.fsdecode(path)) for path in self.paths_read),
            **_converted(Plan, self.rest),
        )


def save(plan: Plan, path: Path, workspace: str, codec: Codec) -> None:
    saved = SavedPlan(
        workspace=workspace,
        configuration=freeze(plan.configuration),
        state_version=plan.snapshot.version,
        prior=encode_state(plan.prior),
        records=encode_records(plan.records),
        variables={name: _data(value) for name, value in plan.variables.items()},
        changes=_fields(plan.changes),
        data=_fields(plan.data),
        outputs=_fields(plan.outputs),
        outside_changes=_fields(plan.outside_changes),
        time=plan.time,
        rest={name: getattr(plan, name) for name in _PLAIN_FIELDS},
        paths_read=[os.fsencode(path) for path in plan.paths_read],
    )
    with files.reporting(f"write {path}"):
        replace_file(path, codec.encrypt(_with_checksum(msgspec.msgpack.encode(saved))))


def _with_checksum(body: bytes) -> bytes:
    """Without a checksum, a damaged plan might still be read and apply what nobody has seen."""
    return _HEADER + body + sha256(body).digest()


def _fields(items: Sequence[Struct]) -> list[dict[str, Any]]:
    return [
        {
            name: _data(each) if name in _VALUE_FIELDS else each
            for name, each in structs.asdict(item).items()
            if name != "schema"
        }
        for item in items
    ]


@cache
def _field_types(kind: Any) -> Mapping[str, Any]:
    skipped = (*_VALUE_FIELDS, "variables")
    names = vars(sys.modules[kind.__module__])
    written = {name: each for name, each in kind.__annotations__.items() if name not in skipped}
    return get_type_hints(SimpleNamespace(__annotations__=written), names)


def _converted(kind: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    types = _field_types(kind)
    return {name: msgspec.convert(each, types[name]) for name, each in fields.items()}


def _data(value: Value) -> Any:
    if isinstance(value, str | bool):
        return value
    if isinstance(value, int | Decimal):
        return ["number", str(value)]
    if isinstance(value, Sensitive):
        return ["sensitive", _data(value.value)]
    if isinstance(value, Null):
        return ["null", type_to_json(value.type)]
    if isinstance(value, Unknown):
        return ["unknown", type_to_json(value.type)]
    items = (
        {k: _data(v) for k, v in value.items()} if isinstance(value, dict) else [*map(_data, value)]
    )
    element = [type_to_json(value.element)] if isinstance(value, List | Set | Map) else []
    return [type(value).__name__, items, *element]


def _value(data: Any) -> Value:
    if isinstance(data, str | bool):
        return data
    kind, content, *element = data
    if kind == "number":
        return normal(Decimal(content))
    if kind == "sensitive":
        return Sensitive(_value(content))
    if kind in ("null", "unknown"):
        return (Null if kind == "null" else Unknown)(type_from_json(content))
    items = (
        {k: _value(v) for k, v in content.items()}
        if isinstance(content, dict)
        else map(_value, content)
    )
    value: Value = _CONTAINERS[kind](*map(type_from_json, element), items)
    return value
