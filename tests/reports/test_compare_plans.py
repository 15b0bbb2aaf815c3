"""The tool that compares JSON plans finds real differences, and not those of order."""

import json

from tests.rigs.json_plans import compare_texts


def plan(*changes, **more):
    listed = [{"address": address, "change": {"after": after}} for address, after in changes]
    return json.dumps({"resource_changes": listed, **more})


def test_order_and_time_are_no_difference():
    assert not compare_texts(plan(("a", 1), ("b", 2)), plan(("b", 2), ("a", 1), timestamp="now"))


def test_a_changed_value_and_a_missing_object_are_each_one_difference():
    found = compare_texts(plan(("a", 1), ("b", 2)), plan(("a", True)))
    assert [path[1:] for path, _, _ in found] == [("a", "change", "after"), ("b",)]
