"""When changes may be applied. Arithmetic is on instants; only cron sees the wall clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from reconciler.policy.model import Window

_STEPS = 12_000
"""Windows that deny one another for longer are taken never to open."""
_LONGEST = 366 * 86400
_MINUTE = timedelta(minutes=1)


def validate_window(window: Window) -> None:
    try:
        zone = ZoneInfo(window.zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{window.zone!r} is not a time zone, such as Europe/Berlin") from None
    if len(window.cron.split()) != 5:
        raise ValueError(f"{window.cron!r} needs five fields: minute, hour, day, month, weekday")
    try:
        CronSim(window.cron, datetime(2000, 1, 1, tzinfo=zone))
    except CronSimError as failure:
        raise ValueError(f"{window.cron!r} is not a cron expression: {failure}") from None
    if not 0 < window.duration <= _LONGEST:
        raise ValueError("a window has to last longer than zero, and at most a year")


def next_open(windows: Sequence[Window], now: datetime) -> datetime | None:
    """Returns the first moment from `now` in no deny window and, if any exist, an allow window."""
    moment = now.astimezone(UTC)
    allows = [window for window in windows if window.allow]
    for _ in range(_STEPS):
        if ends := [end for w in windows if not w.allow and (end := _open_until(w, moment))]:
            moment = max(ends)
        elif not allows or any(_open_until(window, moment) for window in allows):
            return moment
        elif starts := [start for w in allows if (start := next(_starts(w, moment), None))]:
            moment = min(starts)
        else:
            break
    return None


def _starts(window: Window, after: datetime) -> Iterator[datetime]:
    for local in CronSim(window.cron, after.astimezone(ZoneInfo(window.zone))):
        # In an hour that the clocks repeat, the next time on the wall can be an earlier instant.
        if (start := local.astimezone(UTC)) > after:
            yield start


def _open_until(window: Window, moment: datetime) -> datetime | None:
    duration = timedelta(seconds=window.duration)
    # A window that opens every minute is passed in strides of its duration.
    for span in (min(_MINUTE, duration), duration):
        start = next(_starts(window, moment - span), None)
        if start is not None and start <= moment:
            return start + duration
    return None
