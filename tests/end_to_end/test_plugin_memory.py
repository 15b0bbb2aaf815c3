"""The memory budget for plugins, with a real plugin."""

import pytest

from tests.rigs.plugins import LAB, Site, install_lab, requiring
from tests.rigs.processes import is_running

COUNT_OTHERS = """
for pid in $(cat "$OUT/pids" 2>/dev/null); do
  kill -0 $pid 2>/dev/null && echo $pid >> "$OUT/overlaps"
done
echo $$ >> "$OUT/pids"
exec """


@pytest.fixture
def start(daemon, repository, tmp_path):
    site = Site(tmp_path / "site")
    program = install_lab(site.root / "mirror")
    program.write_text(program.read_text().replace("exec ", COUNT_OTHERS))
    site.mirrors(site.root / "mirror")
    daemon.env |= {"TF_CLI_CONFIG_FILE": site.environment["TF_CLI_CONFIG_FILE"]}

    def start(stacks, plugin_memory, drift):
        repository.commit({f"{n}/main.tf": requiring(LAB) + text for n, text in stacks.items()})
        daemon.configure(
            sources={"infra": {"git": repository.url}},
            stacks=[{"name": "{dir}", "source": "infra", "discover": "*"}],
            plugin_memory=plugin_memory,
        )
        daemon.start(drift=drift)
        for name in stacks:
            daemon.reaches(name, "synced")

    return start


def thing(name, store):
    return (
        f'provider "lab" {{ store = "{store}" }}\nresource "lab_thing" "t" {{ name = "{name}" }}\n'
    )


def test_stacks_that_each_exceed_the_budget_take_turns_across_workers(start, daemon, tmp_path):
    start({name: thing(name, tmp_path) for name in "abc"}, "1MB", drift="1s")
    daemon.wait(lambda: all(daemon.metric("runs_total", stack=n, trigger="timer") for n in "abc"))
    assert len(daemon.lines("pids")) >= 6
    assert daemon.lines("overlaps") == []
    assert daemon.metric("plugin_memory_budget_bytes") == 10**6


def test_a_size_without_a_unit_is_refused(daemon):
    daemon.configure(sources={}, stacks=[], plugin_memory=1000)
    assert "Give a size above zero with its unit" in daemon.once(code=1).stderr


def test_a_configuration_that_changes_at_each_run_leaves_nothing_idle(start, daemon, tmp_path):
    token = tmp_path / "token"
    token.write_text("0")
    provider = (
        f'provider "lab" {{ store = "/${{file("{token}")}}" }}\ndata "lab_process" "p" {{}}\n'
    )
    start({"a": provider}, "1GB", drift="0")

    def running_after_sync(text):
        token.write_text(text)
        runs = daemon.metric("runs_total", trigger="sync")
        daemon.api("stacks/a/sync", "POST")
        daemon.wait(lambda: daemon.metric("runs_total", trigger="sync") > runs)
        return sum(is_running(int(pid)) for pid in daemon.lines("pids"))

    assert [running_after_sync(text) for text in "1233"] == [1, 0, 0, 1]
    assert 10**6 < daemon.metric("plugin_memory_bytes") < 200 * 10**6
