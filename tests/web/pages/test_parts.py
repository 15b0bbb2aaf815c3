"""The small parts from which pages are made."""

from datetime import UTC, datetime, timedelta

import pytest

from reconciler.daemon.views import TimelineEntry
from reconciler.web import wording
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.steps import steps_of


def listing(**query):
    query = {name.replace("_", "-"): value for name, value in query.items()}
    return Listing("n", query, range(100), text=str, kind=lambda n: "odd" * (n % 2), size=10)


def test_a_list_is_narrowed_before_it_is_cut():
    assert listing(n="7", n_kind="odd", n_page="2").items == [77, 79, 87, 97]
    assert listing(n="1 2").items == [12, 21]


@pytest.mark.parametrize(("page", "first"), [("0", 0), ("-1", 0), ("x²", 0), ("9" * 5000, 90)])
def test_any_page_number_gives_a_page(page, first):
    assert listing(n_page=page).items[0] == first


def test_links_keep_the_other_choices():
    assert listing(n="a&b", n_page="3", other="1").of_kind("odd") == "?n=a%26b&other=1&n-kind=odd#n"


def test_steps_that_were_skipped_or_never_ended():
    entries = [
        TimelineEntry(1, "started", "a", "delete"),
        TimelineEntry(1, "started", "b", "create"),
        TimelineEntry(2, "finished", "a", "file", "destroy", "skipped", text="tainted"),
        TimelineEntry(3, "finished", "a", "delete", "", "success", 2),
    ]
    assert [(s.name, s.outcome, s.seconds) for s in steps_of(entries, 9, is_over=True)] == [
        ("delete", "success", 2),
        ("file at destroy", "skipped", 0),
        ("create", "interrupted", 8),
    ]
    assert steps_of(entries, 9, is_over=False)[-1].outcome == "running"


def test_wording():
    lengths = [wording.duration(seconds) for seconds in (0.0123, 0.9999, 61, 7260)]
    assert lengths == ["12 ms", "1.0 s", "1 min 1 s", "2 h 1 min"]
    moments = [datetime.now(UTC) - timedelta(minutes=minutes) for minutes in (-5, 90, 3000)]
    assert [*map(wording.ago, moments)] == ["just now", "1 h ago", "2 d ago"]
    assert wording.gist("Held:\n  delete a\n  delete b\nApprove it.") == "Held: delete a, ..."
