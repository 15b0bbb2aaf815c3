from itertools import islice

import pytest

from reconciler.system.retry import backoff, retry


def failing(*failures):
    due = list(failures)

    def call():
        if due:
            raise due.pop(0)
        return "done"

    return call


def test_pauses_double_up_to_the_longest():
    assert list(islice(backoff(0.5, 3), 5)) == [0.5, 1, 2, 3, 3]


def test_each_failure_is_followed_by_its_pause():
    waits, failures = [], [KeyError(1), KeyError(2)]
    call = failing(*failures)
    assert retry(call, KeyError, (4, 7), wait=lambda *given: waits.append(given)) == "done"
    assert waits == [(failures[0], 4), (failures[1], 7)]


def test_the_last_failure_is_raised():
    with pytest.raises(KeyError, match="2"):
        retry(failing(KeyError(1), KeyError(2)), KeyError, (0,))


def test_another_failure_is_not_tried_again():
    with pytest.raises(OSError):
        retry(failing(OSError()), KeyError, (0,))


def test_no_pause_outlasts_the_timeout():
    waits = []
    retry(failing(KeyError()), KeyError, (900,), timeout=60, wait=lambda _, s: waits.append(s))
    assert 0 < waits[0] <= 60
    with pytest.raises(KeyError):
        retry(failing(KeyError()), KeyError, backoff(900, 900), timeout=0)
