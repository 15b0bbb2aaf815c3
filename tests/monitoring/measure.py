"""Times scrapes and pages of a large fleet: `python -m tests.monitoring.measure [STACKS]`."""

import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository
from tests.rigs.stacks import job

LARGE_PLAN = 'resource "terraform_data" "item" {\n  count = 5000\n  input = count.index\n}\n'
ROUNDS = 30


def milliseconds(daemon, path, method="GET", **options):
    started = time.perf_counter()
    daemon.request(method, path, **options).raise_for_status()
    return (time.perf_counter() - started) * 1000


def report(title, times):
    print(f"{title:<34} median {statistics.median(times):6.1f} ms, most {max(times):6.1f} ms")


def scrapes_until_applied(daemon, commit, count):
    times, deadline = [], time.monotonic() + 600
    while time.monotonic() < deadline:
        times.append(milliseconds(daemon, "/metrics"))
        if sum(stack["synced_revision"] == commit for stack in daemon.api("stacks")) >= count:
            return times
        time.sleep(0.25)
    raise SystemExit("The stacks did not get in sync.")


def measure(daemon, repository, count):
    def push(version):
        files = {f"apps/{n}/main.tf": job("work", version, "true", "true") for n in range(count)}
        return repository.commit({**files, "large/main.tf": LARGE_PLAN})

    first = push(1)
    daemon.env["HOOK"] = "hook-secret"
    daemon.configure(
        sources={"infra": {"git": repository.url, "webhook_secret": {"env": "HOOK"}}},
        stacks=[
            {"name": "app-{dir}", "source": "infra", "discover": "apps/*"},
            {"name": "large", "source": "infra", "path": "large", "policy": {"mode": "approve"}},
        ],
    )
    scrapes_until_applied(daemon.start(poll="1s", drift=None), first, count)
    daemon.reaches("large", "held")
    report("scrape while every stack applies", scrapes_until_applied(daemon, push(2), count))
    text = daemon.request("GET", "/metrics").text
    print(f"{text.count(chr(10)):,} lines, {len(text):,} bytes")
    paths = {"scrape": "/metrics", "list of stacks": "/", "5,000-change plan": "/stacks/large"}
    for title, path in paths.items():
        report(title, [milliseconds(daemon, path) for _ in range(ROUNDS)])
    hook = {"method": "POST", "headers": {"X-Gitlab-Token": daemon.env["HOOK"]}}
    report("webhook", [milliseconds(daemon, "/webhooks/infra", **hook) for _ in range(ROUNDS)])


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        rig = Daemon(folder)
        try:
            measure(rig, Repository(Path(folder, "infra")), int([*sys.argv, 500][1]))
        finally:
            rig.close()
