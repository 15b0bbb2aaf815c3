"""Ephemeral values in the daemon, with the real random and Vault providers."""

from tests.rigs.plugins import real_plugin
from tests.rigs.vault import TOKEN, vault  # noqa: F401

STACK = """
provider "vault" {
  skip_child_token = true
}
ephemeral "vault_kv_secret_v2" "login" {
  mount = "secret"
  name  = "ephemeral-login"
}
ephemeral "random_password" "new" {
  length  = 24
  special = false
}
provider "vault" {
  alias            = "app"
  skip_child_token = true
  token            = ephemeral.vault_kv_secret_v2.login.data.token
  headers {
    name  = "X-Run"
    value = ephemeral.random_password.new.result
  }
}
resource "vault_kv_secret_v2" "app" {
  provider             = vault.app
  mount                = "secret"
  name                 = "ephemeral-app"
  data_json_wo         = jsonencode({ password = ephemeral.random_password.new.result })
  data_json_wo_version = VERSION
}
resource "terraform_data" "user" {
  triggers_replace = VERSION
  provisioner "local-exec" {
    command     = "echo $PASSWORD | tee -a $OUT/passwords"
    environment = { PASSWORD = ephemeral.random_password.new.result }
  }
}
"""


def stack(version):
    return {"app/main.tf": STACK.replace("VERSION", str(version)), "README": ""}


def test_a_value_that_is_new_at_each_run_changes_nothing_and_is_stored_nowhere(
    daemon,
    repository,
    vault,  # noqa: F811
):
    def in_vault():
        return vault.get("/v1/secret/data/ephemeral-app").json()["data"]["data"]["password"]

    def states():
        found = (path for path in daemon.data.rglob("*.tfstate*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in found}

    def plan_id():
        return daemon.api("stacks/app")["summary"]["plan_id"]

    def approve(revision):
        daemon.reaches("app", "held", revision)
        held = plan_id()
        daemon.checks("app", 1)
        assert plan_id() == held
        daemon.command("approve", "app", held)
        daemon.reaches("app", "synced", revision)

    real_plugin("random"), real_plugin("vault")
    login = vault.post("/v1/auth/token/create", json={}).json()["auth"]["client_token"]
    vault.post("/v1/secret/data/ephemeral-login", json={"data": {"token": login}})
    daemon.env |= {"VAULT_ADDR": str(vault.base_url), "VAULT_TOKEN": TOKEN, "TF_LOG": "debug"}
    entry = {"name": "app", "source": "r", "path": "app", "policy": {"mode": "approve"}}
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=[entry])
    first = repository.commit(stack(1))
    daemon.start()
    approve(first)
    written = states()
    daemon.checks("app")
    assert written and states() == written
    assert daemon.lines("passwords") == [in_vault()]

    approve(repository.commit(stack(2)))
    assert daemon.lines("passwords")[1:] == [in_vault()] != daemon.lines("passwords")[:1]
    runs = [daemon.api(f"runs/{run['id']}") for run in daemon.api("runs?stack=app")]
    changes = [change for run in runs if run["plan"] for change in run["plan"]["changes"]]
    assert {change["cause"] for change in changes} == {"commit"}
    daemon.stop()

    files = [path.read_bytes() for path in daemon.data.rglob("*") if is_written(path)]
    everything = b"".join([*files, daemon.log.encode(), str(runs).encode()])
    for value in (login, *daemon.lines("passwords")):
        assert value.encode() not in everything


def is_written(path):
    return path.is_file() and not path.name.startswith("terraform-provider-")
