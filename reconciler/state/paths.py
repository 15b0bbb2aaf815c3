"""Encodes and decodes `sensitive_attributes`, the paths of a stored object's sensitive values."""

from __future__ import annotations

from typing import Any

from reconciler.language.diagnostics import AttributePath, error
from reconciler.language.values import Object, Value, sensitive_paths


def encode_paths(value: Value) -> list[Any]:
    """The file tells an attribute from a map's key, so this needs the value and not just paths."""
    return [_encode_path(value, path) for path in sensitive_paths(value)]


def _encode_path(value: Any, path: AttributePath) -> list[Any]:
    steps: list[Any] = []
    for step in path:
        if isinstance(value, Object):
            steps.append({"type": "get_attr", "value": step})
        else:
            kind = "number" if isinstance(step, int) else "string"
            steps.append({"type": "index", "value": {"value": step, "type": kind}})
        value = value[step]
    return steps


def decode_paths(data: Any) -> list[AttributePath]:
    if not isinstance(data, list | tuple | None):
        raise _invalid()
    return [_decode_path(path) for path in data or ()]


def _decode_path(steps: Any) -> AttributePath:
    if not isinstance(steps, list):
        raise _invalid()
    path: list[str | int] = []
    for step in steps:
        match step:
            case {"type": "get_attr", "value": str(name)}:
                path.append(name)
            case {"type": "index", "value": {"value": str() | int() as key}}:
                path.append(key)
            case {"type": "index"}:
                # An element of a set, which is marked as a whole.
                break
            case _:
                raise _invalid()
    return tuple(path)


def _invalid() -> Exception:
    return error(
        "Invalid sensitive_attributes in the state",
        "It must be a list of attribute paths. Restore the state from its backup.",
    )
