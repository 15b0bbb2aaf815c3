"""What the daemon does with an object whose provisioner failed or was cut off."""

from tests.rigs.plugins import LAB, Site, install_lab, requiring
from tests.rigs.stacks import gate

LEASE = 'provisioner "local-exec" { command = "echo ${self.id} >> $OUT/leases" }'


def server(then, opening='resource "terraform_data" "server" {'):
    return f'{opening}\n{LEASE}\nprovisioner "local-exec" {{ command = "{then}" }}\n}}\n'


def test_no_retry_restart_sync_or_empty_commit_makes_a_second_object(daemon, repository):
    repository.commit({"main.tf": server("echo try >> $OUT/tries; test -e $OUT/fixed")})
    daemon.start(repository.url, drift="50ms").reaches("infra", "stalled")
    assert len(daemon.lines("tries")) == 5
    repository.commit(None, "Try again")
    daemon.wait(lambda: len(daemon.lines("tries")) == 10)
    daemon.reaches("infra", "stalled")
    daemon.stop()

    (daemon.out / "fixed").touch()
    daemon.start(repository.url).command("sync", "infra")
    daemon.reaches("infra", "synced")
    assert len(daemon.lines("leases")) == 1
    assert daemon.metric("tainted_resources") == 0


def test_progress_survives_a_kill(daemon, repository):
    repository.commit({"main.tf": server(gate("install"))})
    daemon.start(repository.url).wait(lambda: daemon.lines("install.log"))
    daemon.kill()
    (daemon.out / "install.go").touch()
    daemon.start(repository.url).reaches("infra", "synced")
    assert (len(daemon.lines("leases")), len(daemon.lines("install.log"))) == (1, 2)


def test_resuming_obeys_rules_and_the_setting_replaces_without_a_hold(daemon, repository, tmp_path):
    site = Site(tmp_path / "site")
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    daemon.env |= {"TF_CLI_CONFIG_FILE": site.environment["TF_CLI_CONFIG_FILE"]}
    provider = f'{requiring(LAB)}provider "lab" {{ store = "{site.root}" }}\n'
    thing = server("test -e $OUT/fixed", 'resource "lab_thing" "db" {\nname = "db"')
    repository.commit({"main.tf": provider + thing})

    def configure(**retry):
        policy = {"rules": [{"actions": ["update"], "then": "hold"}]}
        stack = {"name": "db", "source": "infra", "policy": policy, "retry": retry}
        daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])

    configure()
    daemon.start().reaches("db", "held")
    assert len(daemon.lines("leases")) == 1

    (daemon.out / "fixed").touch()
    configure(tainted="replace")
    daemon.reaches("db", "synced")
    assert len(daemon.lines("leases")) == 2


def test_a_pause_during_the_delay_or_after_the_last_try_adds_no_failure(daemon, repository):
    repository.commit({f"{name}/main.tf": server("false") for name in ("failed", "stalled")})
    stacks = [
        {"name": name, "source": "infra", "path": name, "retry": {"delay": "1h", "attempts": most}}
        for name, most in (("failed", 2), ("stalled", 1))
    ]
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    daemon.start()
    for name in ("failed", "stalled"):
        daemon.reaches(name, name)
        daemon.api(f"stacks/{name}/pause", "POST")
        daemon.reaches(name, "paused")
        daemon.api(f"stacks/{name}/resume", "POST")
        daemon.reaches(name, name)
        assert daemon.metric("runs_total", stack=name, outcome="failed") == 1
    assert len(daemon.api("runs?stack=failed")) == len(daemon.events("failed", stack="failed")) == 1
