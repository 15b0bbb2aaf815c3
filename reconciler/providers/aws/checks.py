"""The real provider's validation rules. No message quotes a value, since it may be secret."""

from __future__ import annotations

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from reconciler.language.diagnostics import AttributePath, Diagnostic
from reconciler.language.types import NUMBER
from reconciler.language.values import Null, Object, Unknown, Value
from reconciler.providers.aws.fields import Check, Field, Fields

_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_SPAN = r"(\d+\.?\d*|\.\d+)(h|ms|m|s|us|µs|ns)"


def invalid(path: AttributePath, detail: str) -> Diagnostic:
    name = next(step for step in reversed(path) if isinstance(step, str))
    return Diagnostic(f"Invalid {name}", detail, path=path)


def is_set(value: Value) -> bool:
    """Whether the value is known, and is not null, empty, zero or false."""
    return not isinstance(value, Null | Unknown) and bool(value)


def items_of(value: Value) -> list[Object]:
    """The objects of nested blocks, as far as they are known."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, Object)]


def problems(fields: Fields, config: Object, at: AttributePath = ()) -> Iterator[Diagnostic]:
    for name, field in fields.items():
        value, path = config[name], (*at, name)
        if isinstance(value, Null):
            if field.required:
                yield Diagnostic("Missing required argument", f'Set "{name}".', path=path)
        elif field.fields:
            for position, item in enumerate(items_of(value)):
                inside = path if item is value else (*path, position)
                yield from problems(field.fields, item, inside)
        elif not isinstance(value, Unknown):
            if wanted := _unmet(field, value):
                yield invalid(path, f"It must be {wanted}.")
            for other in field.conflicts:
                if not isinstance(config[other], Null | Unknown):
                    detail = f'Set "{name}" or "{other}", and not both.'
                    yield Diagnostic("Conflicting arguments", detail, path=path)


def _unmet(field: Field, value: Value) -> str:
    if field.type is NUMBER and not isinstance(value, int):
        return "a whole number"
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, Null):
            return "free of nulls"
        if field.check and not isinstance(item, Unknown) and (wanted := field.check(item)):
            return wanted
    return ""


def one_of(*choices: str) -> Check:
    wanted = "one of " + ", ".join(f'"{choice}"' for choice in choices)
    return lambda value: "" if value in choices else wanted


def between(low: int, high: int) -> Check:
    return lambda value: "" if low <= value <= high else f"from {low} to {high}"


def at_most(size: int) -> Check:
    return lambda text: "" if len(text.encode()) <= size else f"no longer than {size:,} bytes"


def matching(pattern: str, wanted: str) -> Check:
    return lambda text: "" if re.fullmatch(pattern, text, re.DOTALL) else wanted


def network(version: int, shortest: int = 0, longest: int = 128) -> Check:
    example = "10.0.0.0/16" if version == 4 else "2001:db8::/56"
    wanted = f"an IPv{version} block whose host bits are zero, such as {example}"

    def check(text: str) -> str:
        try:
            block = ip_network(text)
        except ValueError:
            return wanted
        if block.version != version or not text.endswith(f"/{block.prefixlen}"):
            return wanted
        fits = shortest <= block.prefixlen <= longest
        return "" if fits else f"a block from /{shortest} to /{longest}"

    return check


def canonical(block: str) -> str:
    """A CIDR block as AWS spells it. Anything else is returned as it is."""
    try:
        return str(ip_network(block)) if ":" in block else block
    except ValueError:
        return block


def ipv4_address(text: str) -> str:
    try:
        return "" if ip_address(text).version == 4 else "an IPv4 address"
    except ValueError:
        return "an IPv4 address"


duration = matching(f"({_SPAN})+", 'a duration, such as "90s" or "1h30m"')


def seconds_of(text: str) -> float:
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, text))
