"""The worked examples of the pages on incidents and promotion, followed from the page alone."""

import json

from tests.docs.terminal import terminal  # noqa: F401


def test_incidents(terminal):  # noqa: F811
    terminal.follow("incidents.md")
    runs = json.loads(terminal.run("reconciler history prod-shop --json"))
    asked = [run for run in runs if run["command"] and run["applied"]]
    assert [(run["command"].split()[0], run["requester"], *run["causes"]) for run in asked] == [
        (command, "owner", "operator") for command in ("pin", "rerun", "replace")
    ]


def test_promotion(terminal):  # noqa: F811
    terminal.follow("promotion.md")
