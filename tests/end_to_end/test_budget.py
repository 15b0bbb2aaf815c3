"""The budget of reads, with a real plugin."""

import pytest

from tests.rigs.plugins import LAB, Site, install_lab, requiring


def test_checks_stretch_to_the_budget_and_further_when_throttled(daemon, repository, tmp_path):
    site = Site(tmp_path / "site")
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    daemon.env |= {"TF_CLI_CONFIG_FILE": site.environment["TF_CLI_CONFIG_FILE"]}
    things = 'resource "lab_thing" "t" {\ncount = 4\nname = "t${count.index}"\n}\n'
    remote = f'{requiring(LAB)}provider "lab" {{ store = "{site.root}" }}\n{things}'
    local = 'resource "terraform_data" "t" { count = 50 }'
    repository.commit({"remote/main.tf": remote, "local/main.tf": local})

    def configure(reads_per_second):
        daemon.configure(
            sources={"infra": {"git": repository.url}},
            stacks=[{"name": "{dir}", "source": "infra", "discover": "*"}],
            drift={"reads_per_second": reads_per_second},
        )

    def interval(name):
        return daemon.api(f"stacks/{name}")["summary"]["drift_interval"]

    configure(0.01)
    daemon.start(drift="60s").reaches("remote", "synced")
    daemon.reaches("local", "synced")
    assert (interval("remote"), interval("local")) == (pytest.approx(420, abs=25), 60)
    configure(0.001)
    daemon.wait(lambda: interval("remote") > 4000)
    assert "every 1 h" in daemon.command("status", "remote").stdout

    (site.root / "throttling").touch()
    daemon.api("stacks/remote/sync", "POST")
    daemon.wait(lambda: interval("remote") > 8000)
    assert daemon.metric("drift_check_interval_seconds", stack="remote") == interval("remote")
