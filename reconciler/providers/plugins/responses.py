"""Decodes the diagnostics, attribute paths and objects in a plugin's responses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, TypeVar

from reconciler.configuration.decoding import empty_object
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import (
    AttributePath,
    Diagnostic,
    DiagnosticError,
    Severity,
    error,
    has_errors,
)
from reconciler.language.plain import decode_typed, loads
from reconciler.language.schema import BlockSchema
from reconciler.language.types import Type
from reconciler.language.values import (
    Null,
    Object,
    Unknown,
    Value,
    has_unknown,
)
from reconciler.providers.plugins import protocol_pb2 as pb
from reconciler.providers.plugins import wire


class HasDiagnostics(Protocol):
    @property
    def diagnostics(self) -> Iterable[pb.Diagnostic]: ...


Checked = TypeVar("Checked", bound=HasDiagnostics)
_Value = TypeVar("_Value", bound=Value)
_DEFERRABLE = (
    pb.ReadResponse,
    pb.PlanResponse,
    pb.ImportResponse,
    pb.ReadDataResponse,
    pb.OpenResponse,
)


def path_of(path: pb.Path) -> AttributePath:
    """Decodes a path, which may stop short since plugins cannot name an element of a set."""
    steps = []
    for step in path.steps:
        if (kind := step.WhichOneof("selector")) is None:
            break
        steps.append(getattr(step, kind))
    return tuple(steps)


def diagnostics_of(response: HasDiagnostics) -> list[Diagnostic]:
    found = [
        Diagnostic(
            item.summary.decode(errors="replace"),
            item.detail.decode(errors="replace"),
            severity=Severity.WARNING if item.severity == item.WARNING else Severity.ERROR,
            path=path_of(item.attribute),
        )
        for item in response.diagnostics
    ]
    if isinstance(response, _DEFERRABLE) and response.HasField("deferred"):
        detail = (
            "The provider cannot answer until something else exists, usually what its own "
            "configuration refers to. Apply that first, with --target or as a stack of its own."
        )
        found.append(Diagnostic("Provider deferred the operation", detail))
    return found


def checked(response: Checked) -> Checked:
    """Returns the response, or raises its diagnostics if any is an error."""
    if has_errors(diagnostics := diagnostics_of(response)):
        raise DiagnosticError(*diagnostics)
    return response


def invalid_answer(detail: str) -> DiagnosticError:
    return error("Provider gave an invalid answer", f"{detail} This is a bug in the provider.")


def value_of(dynamic: pb.DynamicValue, type_: Type) -> Value:
    try:
        if dynamic.msgpack:
            return wire.decode(dynamic.msgpack, type_)
        return decode_typed(loads(dynamic.json), type_) if dynamic.json else Null(type_)
    except (ValueError, ConversionError) as problem:
        detail = f"A value does not match the provider's own schema: {problem}."
        raise invalid_answer(detail) from None


def object_from(
    dynamic: pb.DynamicValue, block: BlockSchema, normalize: bool = True
) -> Object | None:
    value = value_of(dynamic, block.type)
    if isinstance(value, Unknown):
        raise invalid_answer("A whole object is unknown.")
    if not isinstance(value, Object):
        return None
    return _normalize(block, value) if normalize else value


def known_object(dynamic: pb.DynamicValue, block: BlockSchema, normalize: bool = True) -> Object:
    value = object_from(dynamic, block, normalize)
    if value is None or has_unknown(value):
        raise invalid_answer("The object is null, or has unknown values.")
    return value


def _normalize(block: BlockSchema, value: _Value) -> _Value | Object:
    """Old SDKs send null for no blocks, and a write-only value must never reach a state."""
    if not isinstance(value, Object):
        return value
    result = Object(value)
    for name, attribute in block.attributes.items():
        if attribute.write_only:
            result[name] = Null(attribute.type)
    for name, nested in block.children.items():
        inner = result[name]
        if not isinstance(inner, Null):
            result[name] = nested.map(inner, _normalize)
        elif name in block.blocks:
            result[name] = empty_object(block)[name]
    return result
