import pytest

from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.stack_status import StackStatus


@pytest.fixture
def stacks(db):
    table = StackTable(db)
    table.put([StackStatus(name=name, source="s", path=name) for name in "ab"])
    return table


def paused(stacks):
    """Also of a stack that has no row yet."""
    one_by_one = {name: stacks.requests(name)[name].paused_by for name in ("a", "b", "later")}
    assert all(one_by_one[name] == one.paused_by for name, one in stacks.requests().items())
    return {name: by for name, by in one_by_one.items() if by}


def test_a_pause_of_all_is_lifted_without_the_pauses_by_name(stacks):
    stacks.pauses.pause_stack("a", "kim")
    stacks.pauses.pause_glob("*", "lee")
    assert paused(stacks) == {"a": "kim", "b": "lee", "later": "lee"}
    stacks.pauses.resume_glob("*")
    assert paused(stacks) == {"a": "kim"}


def test_a_stack_that_is_resumed_by_name_is_exempt_until_all_are_paused_again(stacks):
    stacks.pauses.pause_stack("a", "kim")
    stacks.pauses.pause_glob("*", "lee")
    stacks.pauses.resume_stack("a")
    assert paused(stacks) == {"b": "lee", "later": "lee"}
    stacks.pauses.pause_glob("*", "max")
    assert paused(stacks) == {"a": "max", "b": "max", "later": "max"}


def test_what_was_asked_of_a_stack_by_name_goes_with_it(stacks):
    stacks.pauses.pause_glob("*", "lee")
    stacks.pauses.resume_stack("a")
    stacks.pauses.pause_stack("b", "kim")
    stacks.forget("a")
    stacks.forget("b")
    assert paused(stacks) == {"a": "lee", "b": "lee", "later": "lee"}
