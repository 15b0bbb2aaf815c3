"""Timestamps in RFC 3339, to the nanosecond, and durations as Go writes them."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from reconciler.language.functions.signature import FunctionError, function
from reconciler.language.kept_values import kept_value
from reconciler.language.scope import Scope
from reconciler.language.types import NUMBER, STRING
from reconciler.language.unknowns import UNKNOWN_STRING
from reconciler.language.values import Value

_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:[0-5]\d)", re.ASCII
)
_SECOND = 10**9
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "\u00b5s": 10**3,
    "\u03bcs": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_SPAN = rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_UNITS)})"
_LAYOUT_PIECE = re.compile(r"'((?:[^']|'')+)'(?!')|''|([a-zA-Z'])\2*")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _parsed(text: str, position: int) -> tuple[datetime, int]:
    """Parses a timestamp into its time in whole seconds, and its nanoseconds."""
    match = _TIMESTAMP.fullmatch(text)
    try:
        moment = datetime.fromisoformat(match[1] + match[3] if match else "")
    except ValueError:
        reason = "an RFC 3339 timestamp is required, like 2030-01-31T12:00:00Z"
        raise FunctionError(reason, position, text) from None
    return moment, int(((match and match[2]) or "")[:9].ljust(9, "0"))


def _written(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


@function(scoped=True)
def timestamp(scope: Scope) -> Value:
    now = scope.environment.now
    return kept_value(scope, lambda: _written(now().astimezone(UTC)) if now else "")


@function(scoped=True)
def plantimestamp(scope: Scope) -> Value:
    moment = scope.environment.plan_time
    return _written(moment.astimezone(UTC)) if moment else UNKNOWN_STRING


@function(STRING, STRING, returns=NUMBER)
def timecmp(first: str, second: str) -> int:
    a, b = _parsed(first, 0), _parsed(second, 1)
    return (a > b) - (a < b)


@function(STRING, STRING, nullable=True)
def timeadd(start: str, duration: str) -> str:
    moment, nanoseconds = _parsed(start, 0)
    if len(duration) > 200 or not re.fullmatch(rf"[+-]?(?:0|(?:{_SPAN})+)", duration):
        reason = "a duration like 1h30m is required, with the units ns, us, ms, s, m and h"
        raise FunctionError(reason, 1, duration)
    span = sum(int(Decimal(count) * _UNITS[unit]) for count, unit in re.findall(_SPAN, duration))
    if span >= 2**63:
        raise FunctionError("a duration may be 292 years at most", 1)
    nanoseconds += -span if duration.startswith("-") else span
    try:
        return _written(moment + timedelta(seconds=nanoseconds // _SECOND))
    except OverflowError:
        raise FunctionError("the result is outside the years 1 to 9999") from None


@function(STRING, STRING)
def formatdate(layout: str, text: str) -> str:
    fields = _fields(_parsed(text, 1)[0])

    def piece(match: re.Match[str]) -> str:
        if match[2] is None:
            return (match[1] or "'").replace("''", "'")
        if match[0] not in fields:
            reason = "the format has an unknown code or an open quote; put plain letters in '...'"
            raise FunctionError(reason, 0, match[0])
        return fields[match[0]]

    return _LAYOUT_PIECE.sub(piece, layout)


def _fields(moment: datetime) -> dict[str, str]:
    month, day, zone = _MONTHS[moment.month - 1], _DAYS[moment.weekday()], moment.isoformat()[-6:]
    compact_zone, utc = zone.replace(":", ""), zone == "+00:00"
    numbers = {"M": moment.month, "D": moment.day, "m": moment.minute, "s": moment.second}
    numbers |= {"h": moment.hour, "H": moment.hour % 12 or 12}
    half = "AM" if moment.hour < 12 else "PM"
    return {
        **{code: str(number) for code, number in numbers.items()},
        **{code * 2: f"{number:02}" for code, number in numbers.items()},
        "YYYY": f"{moment.year:04}",
        "YY": f"{moment.year % 100:02}",
        "MMMM": month,
        "MMM": month[:3],
        "EEEE": day,
        "EEE": day[:3],
        "AA": half,
        "aa": half.lower(),
        "ZZZZZ": zone,
        "ZZZZ": compact_zone,
        "ZZZ": "UTC" if utc else compact_zone,
        "Z": "Z" if utc else zone,
    }
