"""What a preview finds, on the state of a real daemon."""

import subprocess

import pytest

from reconciler.daemon.previews.planning.model import Teardown
from reconciler.sources.base import SourceError
from tests.rigs.git import Link
from tests.rigs.module_server import packed, server
from tests.rigs.plugins import real_plugin
from tests.rigs.preview_planning import changes, previews, text_of
from tests.rigs.programs import require

__all__ = ["previews", "server"]

TEARDOWN = """
resource "terraform_data" "db" {
  provisioner "local-exec" {
    when    = destroy
    command = "echo down >> $OUT/log"
  }
}
"""


def data(name, value="1"):
    return f'resource "terraform_data" "{name}" {{\n  input = {value}\n}}\n'


def test_the_stacks_that_a_change_concerns_are_planned_on_the_merge(previews):
    calling = 'module "m" { source = "../lib/m" }\n'
    files = {"app/main.tf": calling, "lib/m/main.tf": data("a"), "web/main.tf": data("w")}
    previews.start(files | {"old/main.tf": TEARDOWN})
    head = previews.branch({"lib/m/main.tf": data("a", 2), "old": None, "new/main.tf": data("n")})
    moved_on = previews.repository.commit({"app/more.tf": data("more")})
    previews.daemon.reaches("app", "synced", moved_on)

    merged = previews.merge(head)
    assert merged.head == previews.repository.git("rev-parse", head)
    kinds = {name: stack.change for name, stack in merged.stacks.items()}
    assert kinds == {"app": "edited", "new": "new", "old": "deleted"}
    app, new, old = (previews.planner.plan(merged, name) for name in merged.stacks)
    assert changes(app) == {"module.m.terraform_data.a": ("update", "commit")}
    assert changes(new) == {"terraform_data.n": ("create", "commit")}
    assert changes(old) == {"terraform_data.db": ("delete", "commit")}
    assert old.teardowns == (Teardown("terraform_data.db", ("local-exec",)),)
    assert "Reconciler-Allow-Destroy: old:terraform_data.db" in old.plan.verdict.explanation
    assert "reconciler approve" not in text_of(old)
    assert previews.daemon.lines("log") == []
    assert {author.email for author in merged.authors("app")} == {"author@example.com"}

    assert previews.planner.kept(previews.poller) == ["7"]
    previews.planner.remove(previews.poller, "7")
    assert not list(previews.daemon.data.glob("sources/infra/previews/*"))


def test_what_cannot_be_merged_or_planned_is_said_with_its_place(previews):
    previews.start({"app/main.tf": data("a")})
    broken = previews.plan({"app/main.tf": data("a") + data("b", "var.missing")})
    assert broken.outcome == "failed"
    assert [(e.file, e.line) for e in broken.errors] == [("app/main.tf", 5)]

    assert "'app': File exists" in previews.plan({"app": "A file"}).errors[0].text

    token = previews.daemon.data / "token"
    for name in ("app/more.tf", "app/a.auto.tfvars"):
        linked = previews.plan({name: Link(token)})
        assert linked.outcome == "failed" and previews.daemon.token not in text_of(linked)

    with pytest.raises(SourceError, match=r"\.gitmodules cannot be previewed"):
        previews.merge(previews.branch({".gitmodules": '[submodule "a"]\n'}))
    with pytest.raises(SourceError, match="has no 'refs/pull/9/head'"):
        previews.merge("refs/pull/9/head")

    git = previews.repository.git
    git("update-ref", "refs/pull/9/head", git("commit-tree", "-p", "main", "-mFork", "main^{tree}"))
    fork = previews.merge("refs/pull/9/head").head
    with pytest.raises(SourceError, match="No branch"):
        previews.merge(fork)

    head = previews.branch({"app/main.tf": data("a", 2)})
    previews.repository.commit({"app/main.tf": data("a", 3)})
    merged = previews.merge(previews.repository.git("rev-parse", head))
    assert (merged.conflicts, merged.stacks) == (("app/main.tf",), {})


def test_trailers_and_moved_blocks_count_in_the_verdict(previews):
    secret = 'resource "random_id" "{}" {{ byte_length = 4 }}\n'
    previews.start({"app/main.tf": secret.format("a")})
    held = previews.plan({"app/main.tf": secret.format("b")})
    assert held.plan.verdict.decision == "hold"
    assert "from = random_id.a" in held.plan.verdict.explanation

    trailers = (
        "Drop\n\nReconciler-Allow-Destroy: app:random_id.a\nReconciler-Allow-Destroy: app:x.y"
    )
    released = previews.plan({"app/main.tf": data("a")}, message=trailers)
    assert released.plan.verdict.decision == "apply"
    assert ["`app:x.y`" in note for note in released.notes] == [True]


def test_the_digest_is_that_of_the_real_plan_only_for_the_same_changes(previews, aws):
    def stack(value, script, token="first"):
        provisioner = 'provisioner "local-exec" { command = "sh up.sh" }'
        block = f'resource "terraform_data" "b" {{\n{provisioner}\n}}\n'
        block += 'provider "aws" { token = var.token }\n'
        block += 'resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16" }\n'
        files = {"app/main.tf": data("a", f"sensitive({value})") + block, "app/up.sh": script}
        return files | {"app/token.tf": f'variable "token" {{ default = "{token}" }}'}

    rules = [{"resources": ["terraform_data.b"], "then": "hold"}]
    entry = {"name": "app", "path": "app", "policy": {"rules": rules}}
    entry["env"] = aws.environment
    entry["preview_env"] = aws.environment | {"TF_VAR_token": "read-only"}
    base = stack(10, "true")
    base["app/main.tf"] = data("a") + 'provider "aws" { token = var.token }'
    previews.start(base, [entry])
    preview, git = previews.plan(stack(20, "true")), previews.repository.git
    assert (preview.plan.id, preview.plan.verdict.plan_id) == ("", "")

    previews.repository.commit({"README.md": "Unrelated"})
    git("merge", "--quiet", "--squash", previews.last_branch)
    previews.repository.commit()
    assert previews.pending_digest("app") == preview.digest
    for unseen in (stack(30, "true"), stack(20, "false"), stack(20, "true", "second")):
        previews.repository.commit(unseen)
        assert previews.pending_digest("app") != preview.digest


def test_a_new_version_waits_even_if_only_the_state_needs_the_provider(previews):
    lock = 'provider "registry.opentofu.org/hashicorp/time" {{ version = "{}" }}'.format
    files = {"app/main.tf": data("a"), "app/b.tf": 'resource "time_static" "a" {}'}
    previews.start(files | {"app/.terraform.lock.hcl": lock(real_plugin("time").parts[-3])})
    assert previews.plan({"app/b.tf": None, "app/.terraform.lock.hcl": lock("0.1.0")}).reasons == (
        "It changes the locked version of registry.opentofu.org/hashicorp/time, "
        "or something that it refers to.",
    )


def test_files_that_the_stack_wrote_are_not_missed(previews):
    def file(text):
        arguments = f'filename = "${{var.out}}/a"\ncontent = "{text}"'
        return f'variable "out" {{}}\nresource "local_file" "a" {{\n{arguments}\n}}\n'

    previews.start({"app/main.tf": file("one")})
    assert changes(previews.plan({"app/main.tf": file("two")})) == {
        "local_file.a": ("replace", "commit")
    }
    assert previews.daemon.lines("a") == ["one"]


def test_a_new_remote_module_is_fetched_only_once_allowed(previews, server):
    for version in "12":
        server.pages[f"/{version}.zip"] = packed({"main.tf": data("a", version)})
    calling = f'module "m" {{ source = "{server.url}/%d.zip" }}\n'
    previews.start({"app/main.tf": calling % 1})
    assert list(changes(previews.plan({"app/more.tf": data("b")}))) == ["terraform_data.b"]

    waiting = previews.plan({"app/main.tf": calling % 2 + 'provider "aws" {}'})
    assert waiting.outcome == "waiting"
    assert waiting.reasons == (
        "It adds or changes the remote module module.m.",
        "It adds the provider configuration aws.",
        "It adds the provider registry.opentofu.org/hashicorp/aws.",
    )
    assert [path for path, _ in server.requests] == ["/1.zip"]

    shared = set((previews.daemon.data / "cache/modules-v1").iterdir())
    allowed = previews.plan({"app/main.tf": calling % 2}, allowed=True)
    assert changes(allowed) == {"module.m.terraform_data.a": ("update", "commit")}
    assert set((previews.daemon.data / "cache/modules-v1").iterdir()) == shared

    cache = previews.daemon.data / "sources/infra/cache.git"
    local = previews.plan(
        {"app/b.tf": f'module "b" {{ source = "git::file://{cache}" }}'}, allowed=True
    )
    assert "the daemon's own files" in local.errors[0].summary


def test_only_the_outputs_of_other_stacks_are_handed_over(previews):
    def reading(name, path=None):
        path = path or f"../{name}/terraform.tfstate"
        config = f'backend = "local"\nconfig = {{ path = "{path}" }}'
        block = f'data "terraform_remote_state" "{name}" {{\n{config}\n}}\n'
        return block + data(name, f"data.terraform_remote_state.{name}.outputs.id")

    files = {f"{name}/main.tf": f'output "id" {{ value = "{name}-1" }}' for name in ("net", "dns")}
    stacks = [{"name": name, "path": name} for name in ("net", "dns")]
    stacks.append({"name": "app", "path": "app", "depends_on": ["net"]})
    previews.start(files | {"app/main.tf": reading("net")}, stacks)
    known = previews.plan({"app/b.tf": data("b", "data.terraform_remote_state.net.outputs.id")})
    assert list(changes(known)) == ["terraform_data.b"] and "net-1" in text_of(known)

    new = {"app/b.tf": reading("dns")}
    assert previews.plan(new).reasons == (
        "It adds the data source data.terraform_remote_state.dns.",
    )
    assert "dns-1" in text_of(previews.plan(new, allowed=True))
    direct = {"app/b.tf": reading("dns", previews.daemon.data / "stacks/dns/terraform.tfstate")}
    assert "outside the source" in previews.plan(direct, allowed=True).errors[0].summary


def test_an_encrypted_state_is_read_without_handing_over_a_backend(previews):
    encryption = """
    terraform {
      backend "local" { path = "%s.tfstate" }
      encryption {
        key_provider "pbkdf2" "k" { passphrase = "a long enough passphrase" }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        state { method = method.aes_gcm.m }
      }
    }
    """
    previews.start({"app/main.tf": data("a"), "app/state.tf": encryption % "one"})
    assert changes(previews.plan({"app/main.tf": data("a", 2)})) == {
        "terraform_data.a": ("update", "commit")
    }
    moved = {"app/state.tf": encryption % "two"}
    assert previews.plan(moved).outcome == "waiting"
    allowed = previews.plan(moved, allowed=True)
    assert changes(allowed) == {} and "present state" in allowed.notes[0]
    assert changes(previews.plan({"app": None})) == {"terraform_data.a": ("delete", "commit")}


def test_a_renamed_folder_is_held_on_both_sides(previews):
    previews.start({"app/main.tf": data("a")})
    merged = previews.merge(previews.branch({"app": None, "web/main.tf": data("a")}))
    for name in ("app", "web"):
        verdict = previews.planner.plan(merged, name).plan.verdict
        assert verdict.decision == "hold" and "reconciler rename app web" in verdict.explanation


def test_programs_and_ciphertext_that_come_with_the_change_wait(previews):
    entry = {"name": "app", "path": "app", "var_files": ["a.tfvars"]}
    previews.start({"app/main.tf": data("a"), "app/a.tfvars": ""}, [entry])
    plugin = "app/terraform.d/plugins/registry.opentofu.org/hashicorp/random/9.0.0/any/program"
    change = {plugin: "#!/bin/sh", "app/a.tfvars": '{"sops": {"mac": "ENC[AES256_GCM,data:]"}}'}
    assert previews.plan(change).reasons == (
        "It changes the encrypted variable file a.tfvars.",
        "It changes provider packages that are kept in the source.",
    )
    deleted = previews.plan({"app/main.tf": None, "app/.terraform.lock.hcl": "# New"})
    assert deleted.reasons == ("It changes the lock file.",)


def test_a_replica_hands_over_the_state_in_its_database_and_what_sops_decrypts(previews, database):
    key = subprocess.check_output([require("age-keygen")], text=True)
    encrypt = [require("sops"), "--encrypt", "--age", key.split("public key: ")[1].split()[0]]
    (plain := previews.daemon.folder / "a.tfvars").write_text('word = "open-sesame"')
    previews.daemon.env |= {"SOPS_AGE_KEY": key, "DATABASE": database}
    main = 'variable "word" {}\n' + data("a", "var.word")
    previews.start(
        {"app/main.tf": main, "app/a.tfvars": subprocess.check_output([*encrypt, plain])},
        [{"name": "app", "path": "app", "var_files": ["a.tfvars"]}],
        database={"env": "DATABASE"},
    )
    preview = previews.plan({"app/b.tf": data("b", "var.word")})
    assert changes(preview) == {"terraform_data.b": ("create", "commit")}
    assert "open-sesame" not in text_of(preview)


def test_drift_is_not_blamed_on_the_change(previews, aws):
    main = """
    resource "aws_vpc" "a" {
      cidr_block = "10.0.0.0/16"
      tags       = { Name = "ours" }
    }
    resource "aws_subnet" "a" {
      vpc_id     = aws_vpc.a.id
      cidr_block = "10.0.1.0/24"
      tags       = { Name = "%s" }
    }
    """
    entry = {"name": "app", "path": "app", "env": aws.environment, "preview_env": aws.environment}
    previews.start({"app/main.tf": main % "old"}, [entry])
    ec2 = aws.client("ec2")
    (vpc,) = ec2.describe_vpcs(Filters=[{"Name": "tag:Name", "Values": ["ours"]}])["Vpcs"]
    ec2.create_tags(Resources=[vpc["VpcId"]], Tags=[{"Key": "Name", "Value": "theirs"}])
    assert changes(previews.plan({"app/main.tf": main % "new"})) == {
        "aws_subnet.a": ("update", "commit"),
        "aws_vpc.a": ("update", "drift"),
    }


def test_the_digest_holds_for_a_deleted_stack_and_a_provider_in_a_remote_module(previews, server):
    provider = 'variable "region" {}\nprovider "aws" { token = var.token }\n'
    server.pages["/m.zip"] = packed({"main.tf": provider})
    calling = f'module "m" {{\nsource = "{server.url}/m.zip"\nregion = "eu-west-1"\n}}\n'
    old = {"old/main.tf": provider + TEARDOWN, "old/a.auto.tfvars": 'region = "eu-west-1"'}
    policy = {"rules": [{"actions": ["update"], "then": "hold"}]}
    entry = {"name": "{dir}", "discover": "*", "policy": policy}
    previews.start(old | {"app/main.tf": calling + data("a")}, [entry])
    head = previews.branch({"old": None, "app/main.tf": calling + data("a", 2)})
    merged = previews.merge(head)
    shown = {name: previews.planner.plan(merged, name) for name in ("app", "old")}
    assert all(map(changes, shown.values()))
    previews.repository.git("merge", "--quiet", "--ff-only", head)
    for name, preview in shown.items():
        assert previews.pending_digest(name) == preview.digest
