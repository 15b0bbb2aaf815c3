from itertools import permutations

import pytest

from reconciler.daemon.views import ChangeView, DriftView, PlanView, ResourceView
from reconciler.policy.model import Decision, Verdict
from reconciler.web.pages.labels import block_marks, object_marks, shortened

LONG = "customer_orders_database_replica"


def plan(*changes):
    views = tuple(ChangeView(address, action, "", ()) for address, action in changes)
    return PlanView(id="1", summary="", verdict=Verdict(Decision.HOLD, "1"), changes=views)


@pytest.mark.parametrize("pattern", [f"%s_{LONG}", f"{LONG}_%s", f"{LONG}_%s_{LONG}"])
def test_names_that_differ_anywhere_are_told_apart(pattern):
    cut = shortened([pattern % "prod", pattern % "test", "db"], 21)
    assert len(set(cut.values())) == 3 and cut["db"] == "db"
    assert all(len(cut[name]) < len(name) for name in cut if name != "db")


@pytest.mark.parametrize("actions", list(permutations(["delete", "update", "move"])))
def test_a_block_is_marked_by_its_gravest_change(actions):
    resources = [ResourceView(f"t.a[{number}]", "t.a") for number in range(3)]
    changes = plan(*zip([one.address for one in resources], actions, strict=True))
    drift = [DriftView(one.address, "t", "changed") for one in resources]
    assert block_marks(resources, object_marks(resources, drift, changes)) == {"t.a": "delete"}


def test_the_delete_of_a_deposed_object_marks_its_block():
    resources = [ResourceView("t.a", "t.a"), ResourceView("t.a", "t.a", deposed="0f")]
    marks = object_marks(resources, [], plan(("t.a", "update"), ("t.a (deposed 0f)", "delete")))
    assert marks["t.a"] == "update" and block_marks(resources, marks) == {"t.a": "delete"}
