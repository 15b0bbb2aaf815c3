"""A daemon and its replicas keep nothing of an encrypted state in the clear."""

import json
import subprocess

from tests.rigs.encryption import (
    FIRST,
    KEY_PROGRAM,
    MARKER,
    SECOND,
    UNENCRYPTED,
    command,
    encryption,
    files_revealing,
    key_names,
    reveals,
    using,
    with_passphrases,
)
from tests.rigs.programs import require
from tests.rigs.replicas import cluster  # noqa: F401

MAIN = """
variable "first" {}
variable "second" {}
variable "value" { sensitive = true }
provider "null" {}
resource "null_resource" "thing" {
  triggers = { value = var.value }
  provisioner "local-exec" { command = "echo made >> $OUT/book" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroyed ${self.triggers.value} >> $OUT/book"
  }
}
output "plain" { value = "shown" }
"""
SLOW = """
resource "terraform_data" "slow" {
  input = var.value
  provisioner "local-exec" { command = "touch $OUT/began; until [ -e $OUT/go ]; do sleep 1; done" }
}
"""
VARIABLES = {"TF_VAR_first": FIRST, "TF_VAR_second": SECOND, "TF_VAR_value": MARKER}


def keys(*passphrases):
    return encryption(with_passphrases(*passphrases))


def settings(repository):
    stacks = [{"name": "{dir}", "source": "git", "discover": "apps/*"}]
    return {"sources": {"git": {"git": repository.url}}, "stacks": stacks}


def assert_nothing_is_revealed(daemon):
    for text in (MARKER, FIRST, SECOND):
        assert files_revealing(daemon.data, text) == [] and text not in daemon.log


def test_a_daemon_encrypts_rotates_renames_and_tears_down(daemon, repository):
    daemon.env |= VARIABLES
    daemon.configure(**settings(repository))
    repository.commit({"apps/mail/main.tf": MAIN})
    daemon.start().reaches("mail", "synced")
    [state] = daemon.data.glob("stacks/*/terraform.tfstate")
    assert MARKER in state.read_text()

    for serial, passphrases in [(2, ("var.first", UNENCRYPTED)), (3, ("var.second", "var.first"))]:
        daemon.reaches("mail", "synced", repository.commit({"apps/mail/k.tf": keys(*passphrases)}))
        written = state.read_text()
        daemon.checks("mail")
        assert state.read_text() == written and json.loads(written)["serial"] == serial
    assert key_names(state) == ["key_provider.pbkdf2.kcond"]
    assert_nothing_is_revealed(daemon)
    assert "(encrypted)" in json.dumps(daemon.api("stacks/mail"))
    stack = "--config", daemon.config, "--stack", "mail"
    assert MARKER in daemon.command("state", "pull", *stack).stdout
    daemon.command("plan", *stack, "-out", daemon.data / "saved")
    assert "No changes" in daemon.command("show", *stack, daemon.data / "saved").stdout
    daemon.command("apply", *stack, daemon.data / "saved")

    moved = {"apps/post/main.tf": MAIN, "apps/post/k.tf": keys("var.second")}
    repository.commit({"apps/mail": None, **moved})
    daemon.wait(lambda: "reconciler rename mail post" in json.dumps(daemon.api("stacks")))
    daemon.command("rename", "mail", "post")
    daemon.reaches("post", "synced")
    daemon.stop()

    repository.commit({"apps/post": None}, "Retire\n\nReconciler-Allow-Destroy: post:*")
    daemon.once()
    assert daemon.lines("book") == ["made", f"destroyed {MARKER}"]
    assert_nothing_is_revealed(daemon)


def test_a_warm_daemon_keeps_its_key_and_makes_nothing_with_a_wrong_one(daemon, repository):
    def configure(pepper):
        block = using("external", f"command = {command(KEY_PROGRAM, pepper)}")
        (daemon.folder / "encryption").write_text(block)
        env = {"TF_ENCRYPTION": {"file": "encryption"}, "CALLS": str(daemon.out / "calls")}
        stacks = [{"name": "mail", "source": "git", "env": env}]
        daemon.configure(sources=settings(repository)["sources"], stacks=stacks)

    daemon.env |= VARIABLES
    main = MAIN + encryption("state { enforced = true }")
    repository.commit({"main.tf": main})
    configure("right-pepper")
    daemon.start().reaches("mail", "synced")
    more = 'resource "terraform_data" "more" {}\n'
    daemon.reaches("mail", "synced", repository.commit({"main.tf": more + main}))
    daemon.checks("mail")
    assert daemon.lines("calls") == ["key", "key"]  # One to encrypt with, and one to decrypt with.

    configure("wrong-pepper")
    daemon.reaches("mail", "failed")
    assert "The key is wrong" in json.dumps(daemon.api("stacks/mail"))
    configure("right-pepper")
    daemon.reaches("mail", "synced")
    assert daemon.lines("book") == ["made"] and "-pepper" not in daemon.log


def test_a_database_dump_reveals_nothing(cluster, repository):  # noqa: F811
    def start(name):
        replica = cluster.add(name)
        replica.env |= VARIABLES
        return cluster.start(replica)[0]

    def assert_the_dump_reveals_nothing():
        dump = subprocess.check_output(
            [require("pg_dump"), cluster.database], env={"PGOPTIONS": "-c bytea_output=escape"}
        )
        assert b"encrypted_data" in dump
        assert not any(reveals(dump, text) for text in (MARKER, FIRST, SECOND))

    repository.commit({"apps/mail/main.tf": MAIN, "apps/mail/k.tf": keys("var.first")})
    cluster.configure(**settings(repository), database=None)
    single = start("single")
    single.reaches("mail", "synced")
    repository.commit({"apps/mail/slow.tf": SLOW})
    cluster.wait((cluster.out / "began").exists)
    single.perish()
    cluster.configure(**settings(repository))
    single.command("move-to-database", "--config", cluster.config)
    assert cluster.sql("SELECT 1 FROM journals")
    assert_the_dump_reveals_nothing()

    (cluster.out / "go").touch()
    first = start("first")
    first.reaches("mail", "synced")
    first.stop()
    repository.commit({"apps/mail": None}, "Retire\n\nReconciler-Allow-Destroy: mail:*")
    heir = start("heir")
    cluster.wait(lambda: cluster.lines("book") == ["made", f"destroyed {MARKER}"])
    heir.stop()
    assert_the_dump_reveals_nothing()
    for replica in cluster.replicas:
        assert_nothing_is_revealed(replica)
