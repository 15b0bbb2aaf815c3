"""A value that becomes a secret leaves the plans and the output that were stored before."""

import sqlite3
from contextlib import closing

import pytest

from reconciler.engine.secrets import MASK
from tests.rigs.stacks import job

VALUE = 'was "plain" once'
MAIN = """
resource "terraform_data" "db" {
  for_each = toset([nonsensitive(sensitive(var.key))])
  input    = { login = "admin:${var.password}", size = "large" }
  provisioner "local-exec" {
    command = "echo 'using ${nonsensitive(sensitive(var.password))}'; test -e $OUT/ready"
  }
}
variable "key" {}
output "password" { value = nonsensitive(sensitive(var.password)) }
"""


def stored(daemon):
    with closing(sqlite3.connect(daemon.data / "reconciler.db")) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return str([database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables])


@pytest.mark.parametrize("how", ["commit", "settings", "settings, while stopped"])
def test_the_history_is_masked_afterwards(daemon, repository, how):
    values = {"password": VALUE, "key": "plain-key"}
    main = MAIN.replace("nonsensitive(sensitive(", "((")
    repository.commit({"main.tf": main + 'variable "password" {}'})
    stack = {"name": "app", "source": "infra", "retry": {"attempts": 1}}

    def configure(**more):
        daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack | more])

    configure(variables=values)
    daemon.start(drift="0").reaches("app", "stalled")
    (daemon.out / "ready").touch()
    daemon.command("sync", "app")
    daemon.reaches("app", "synced")
    first = daemon.api("runs")[-1]["id"]
    assert all(text in str(daemon.api(f"runs/{first}")) for text in ("admin:was", "using was"))

    if how == "commit":
        marked = MAIN.replace('"key" {}', '"key" { sensitive = true }')
        repository.commit({"main.tf": marked + 'variable "password" { sensitive = true }'})
    else:
        if "stopped" in how:
            daemon.stop()
        for name, text in (values | {"unused": "input"}).items():
            (daemon.folder / name).write_text(text)
        configure(secret_variables={name: {"file": name} for name in (*values, "unused")})
        if "stopped" in how:
            daemon.start(drift="0")
    daemon.wait(lambda: "plain" not in stored(daemon).replace('"kind":"plain"', ""))
    shown = str(daemon.api(f"runs/{first}"))
    for kept in (MASK, "login = ", "using ", '"large"', " input ", "terraform_data.db["):
        assert kept in shown


def test_a_stalled_stack_stops_quoting_what_its_script_printed(daemon, repository):
    (daemon.out / "token").write_text("fetched-token")
    repository.commit({"main.tf": job("login", create="cat $OUT/token; false")})
    stack = {"name": "app", "source": "infra", "retry": {"attempts": 1}}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    daemon.start(drift="0").reaches("app", "stalled")
    assert "fetched-token" in daemon.api("stacks/app")["summary"]["reason"]
    stack["env"] = {"FETCHED": {"file": "out/token"}}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    daemon.wait(lambda: "fetched-token" not in stored(daemon))
    assert MASK in daemon.api("stacks/app")["summary"]["reason"]


def test_a_drift_check_masks_the_history_if_the_commits_own_plan_failed(daemon, repository):
    needed = daemon.out / "needed"
    main = 'resource "terraform_data" "db" { input = %s }\n'
    repository.commit({"main.tf": main % '"heron-77"'})
    daemon.start(repository.url, drift="100ms").reaches("infra", "synced")
    marked = main % 'sensitive("heron-77")' + f'locals {{ needed = file("{needed}") }}\n'
    daemon.reaches("infra", "failed", repository.commit({"main.tf": marked}))
    needed.touch()
    daemon.reaches("infra", "synced")
    assert "heron-77" not in stored(daemon)


def test_a_new_script_around_an_old_secret_leaves_ordinary_output_alone(daemon, repository):
    main = job("work", create="echo all done") + 'locals { key = sensitive("heron-77") }\n'
    main += 'resource "terraform_data" "key" { input = local.key }\n'
    repository.commit({"main.tf": main})
    daemon.start(repository.url, drift="0").reaches("infra", "synced")
    first = daemon.api("runs")[-1]["id"]
    script = r'resource "terraform_data" "script" { input = "do login ${local.key}\ndone" }'
    daemon.reaches("infra", "synced", repository.commit({"script.tf": script}))
    assert "all done" in str(daemon.api(f"runs/{first}"))
