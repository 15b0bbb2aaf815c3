import random
from datetime import UTC, datetime, timedelta

import pytest

from reconciler.policy.model import Window
from reconciler.policy.windows import next_open, validate_window


def at(text):
    return datetime.fromisoformat(f"2026-{text}Z")


def window(cron, hours, allow=True, zone="Europe/Berlin"):
    return Window(allow=allow, cron=cron, duration=hours * 3600, zone=zone)


OFFICE = window("0 9 * * 1-5", 8)


@pytest.mark.parametrize(
    ("windows", "now", "opens"),
    [
        ([OFFICE], "03-02T08:00", "03-02T08:00"),
        ([OFFICE], "03-02T16:00", "03-03T08:00"),
        ([OFFICE], "03-27T17:00", "03-30T07:00"),
        ([OFFICE, window("0 0 2 3 *", 36, allow=False)], "03-02T09:00", "03-03T11:00"),
        ([window("* * * * 6,0", 1 / 60, allow=False)], "03-07T09:00", "03-08T23:00"),
        # 02:30 is skipped on the first of these nights, and comes twice on the second.
        ([window("30 2 * * *", 1)], "03-29T00:00", "03-29T01:00"),
        ([window("30 2 * * *", 1)], "10-25T01:10", "10-25T01:10"),
        ([window("30 2 * * *", 0.25)], "10-25T01:10", "10-26T01:30"),
        ([window("0 0 * * *", 48, allow=False)], "03-02T09:00", None),
    ],
)
def test_when_it_opens(windows, now, opens):
    assert next_open(windows, at(now)) == (opens and at(opens))


def test_it_agrees_with_trying_every_hour():
    chance = random.Random(1)
    for _ in range(60):
        drawn = [
            (chance.randrange(24), chance.randint(1, 9), allow) for allow in (True, True, False)
        ]
        windows = [window(f"0 {hour} * * *", hours, allow, "UTC") for hour, hours, allow in drawn]
        now = datetime(2026, 1, 1, chance.randrange(24), tzinfo=UTC)
        for moment in (now + timedelta(hours=n) for n in range(24)):
            inside = {allow for hour, hours, allow in drawn if (moment.hour - hour) % 24 < hours}
            if inside == {True}:
                assert next_open(windows, now) == moment
                break


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (window("0 25 * * *", 1), "hour"),
        (window("0 9 * *", 1), "five fields"),
        (window("0 9 * * *", 0), "longer than zero"),
        (window("0 9 * * *", 1, zone="Europe/Berlni"), "not a time zone"),
    ],
)
def test_mistakes_are_named(bad, said):
    with pytest.raises(ValueError, match=said):
        validate_window(bad)
