import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from reconciler.daemon.notifications.model import Receiver, Route
from reconciler.daemon.notifications.wording import run_text
from reconciler.daemon.views import RevisionView, RunSummary
from reconciler.daemon.workers.messages import ChangeSummary
from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.front import Front, authority  # noqa: F401
from tests.rigs.stacks import OUT, file, job


@pytest.mark.parametrize(
    ("stack", "labels", "expected"),
    [
        ("web-1", {"env": "prod-eu", "team": "shop", "tier": "1"}, True),
        ("web-1", {"env": "staging", "team": "shop"}, False),
        ("web-1", {"env": "prod-eu"}, False),
        ("db-1", {"env": "prod-eu", "team": "shop"}, False),
    ],
)
def test_a_route_needs_the_name_and_every_label(stack, labels, expected):
    route = Route(Receiver(name="a", url=""), ["web-*"], {"env": "prod*", "team": "*"})
    assert route.matches(stack, labels) is expected


def test_a_long_plan_is_listed_with_its_destroys_first_and_before_the_details():
    run = RunSummary(id="1", stack="a", trigger="timer", revision=None, started=datetime.now(UTC))
    changes = [ChangeSummary(f"t.a[{n}]", "update", "", "data") for n in range(30)]
    changes += [ChangeSummary("data.t.b", "read", ""), ChangeSummary("t.c", "delete", "", "commit")]
    lines = run_text("Held.\nBecause.", run, None, changes).splitlines()
    assert lines[:2] == ["Held.", "- delete t.c (cause: commit)"]
    assert lines[-2:] == ["- and 21 more (cause: data)", "Because."]


def test_every_author_of_a_push_is_named_and_so_is_whoever_made_the_drift():
    commits = tuple(RevisionView("c" * 40, f"{name} <a@b>", "Tidy") for name in ("Al", "Bo", "Bo"))
    about = {"commits": commits, "notes": ("t.a was changed outside by cy.",), "approver": "di"}
    run = RunSummary(id="1", stack="a", trigger="timer", revision=None, started=None, **about)
    assert run_text("Applied.", run, commits[0], []).splitlines()[1:] == [
        "The stack's last commit is ccccccc by Al: Tidy",
        "The run also includes 2 other commits, by Bo.",
        "Approved by di.",
        "t.a was changed outside by cy.",
    ]


def test_a_team_is_told_of_its_own_stacks_commit_objects_and_causes(daemon, repository, authority):  # noqa: F811
    received = []

    def answer(request):
        received.append(json.loads(request.body))
        return 200, {}

    def message(title, count=1):
        return daemon.wait(
            lambda: [one["message"] for one in received if one["title"] == title][count - 1 :]
        )[0]

    files = {f"{team}/main.tf": OUT + file(team) for team in ("shop", "bank")}
    first = repository.commit(files, "Open the shop")
    stack = {"name": "{1}", "source": "infra", "discover": "*", "labels": {"team": "{1}"}}
    chat = {"url": {"env": "CHAT"}, "labels": {"team": "shop"}, "events": ["applied", "failed"]}
    with closing(Front(answer, authority)) as front:
        daemon.env["CHAT"] = front.url.replace("http", "json")
        daemon.configure(
            sources={"infra": {"git": repository.url}},
            stacks=[stack | {"retry": {"delay": "1h"}}],
            notifications={"shop": chat},
        )
        daemon.start()
        commit = f"{first[:7]} by Test Author: Open the shop"
        assert commit in message("shop: applied")
        assert "- create local_file.shop (cause: commit)" in message("shop: applied")

        daemon.reaches("shop", "synced", repository.commit({"README": "x"}, "Unrelated"))
        (daemon.out / "shop").unlink()
        assert commit in message("shop: applied", 2)
        assert "- create local_file.shop (cause: drift)" in message("shop: applied", 2)

        bad = repository.commit({"shop/jobs.tf": job("fine") + job("broken", create="exit 3")})
        listed = [line for line in message("shop: failed").splitlines() if line.startswith("- ")]
        assert listed == ["- create terraform_data.broken (cause: commit)"]
        assert bad[:7] in message("shop: failed")
        daemon.reaches("bank", "synced")
        daemon.stop()
    assert not [one for one in received if "bank" in one["title"]]


def test_a_secret_may_be_added_before_the_commit_that_declares_it(daemon, repository):  # noqa: F811
    repository.commit({"main.tf": OUT + file("a")})
    daemon.env["API_KEY"] = "walrus-7731"
    stack = {"name": "app", "source": "infra", "secret_variables": {"api_key": {"env": "API_KEY"}}}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    daemon.start().reaches("app", "synced")
    assert 'no variable \\"api_key\\"' in daemon.log
    declared = 'variable "api_key" {}\n' + file("b", "${var.api_key}")
    daemon.reaches("app", "synced", repository.commit({"key.tf": declared}))
    daemon.wait(lambda: daemon.lines("b") == ["walrus-7731"])
    assert "walrus-7731" not in daemon.log
