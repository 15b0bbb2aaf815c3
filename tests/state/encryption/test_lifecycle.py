"""Turning encryption on and off, new keys, crashes, saved plans, and a folder that is gone."""

import json

import pytest

from reconciler.engine.plan import PlanOptions
from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.encryption import keyring
from tests.rigs.command import reconciler
from tests.rigs.encryption import (
    FIRST,
    KEY_PROGRAM,
    MARKER,
    METHOD_PROGRAM,
    SECOND,
    UNENCRYPTED,
    command,
    encryption,
    files_revealing,
    key_names,
    using,
    with_passphrases,
)
from tests.rigs.engine import actions

THING = ["terraform_data.thing"]
STORED = [
    ".terraform/reconciler/workspaces/default/last-configuration",
    *("terraform.tfstate", "terraform.tfstate.backup"),
    *("terraform.tfstate.records", "terraform.tfstate.records.backup"),
]
WITH_PROVIDER = 'resource "null_resource" "n" {}\n'


def use(lab, *passphrases):
    lab.write(encryption(with_passphrases(*passphrases)), "keys.tf")


def run(lab, *arguments, **options):
    return reconciler(*arguments, cwd=lab.path, env=lab.stack.environment, **options)


def test_each_change_of_key_rewrites_everything_once(lab):
    lab.apply(lab.things + WITH_PROVIDER)
    for name, passphrases in [
        ("irst", ("var.first", UNENCRYPTED)),
        ("cond", ("var.second", "var.first")),
    ]:
        use(lab, *passphrases)
        plan = lab.plan()
        assert not lab.is_quiet() and not plan.pending
        assert lab.apply().snapshot.state.serial == plan.snapshot.state.serial + 1
        assert lab.is_quiet()
        backup = json.loads(lab.read("terraform.tfstate.backup"))
        assert backup["serial"] == plan.snapshot.state.serial
        for file in STORED:
            assert key_names(lab.path / file) == [f"key_provider.pbkdf2.k{name}"]
        for text in (MARKER, FIRST, SECOND):
            assert files_revealing(lab.path, text) == []

    use(lab, "var.second")
    lab.restart()
    before = [lab.read(file) for file in STORED[1:]]
    lab.apply()
    assert [lab.read(file) for file in STORED[1:]] == before

    use(lab, UNENCRYPTED, "var.second")
    lab.apply()
    (lab.path / "keys.tf").unlink()
    assert lab.is_quiet()
    assert not any(b"encrypted_data" in (lab.path / file).read_bytes() for file in STORED)


def test_a_state_that_cannot_be_read_is_never_taken_for_an_empty_one(lab):
    use(lab, "var.first")
    lab.apply(lab.things)
    good = json.loads(lab.state.read_text())

    def refuses(why, content=None):
        lab.state.write_text(content or json.dumps(good))
        for _ in range(2):
            with pytest.raises(DiagnosticError, match=why) as caught:
                lab.plan()
        assert "passphrase 81d2" not in str(caught.value)
        assert lab.state.read_text() == (content or json.dumps(good))

    refuses("has been edited", json.dumps(good | {"serial": 7}))
    refuses('format "v9"', json.dumps(good | {"encryption_version": "v9"}))
    refuses("damaged", json.dumps(good)[:-60])
    refuses("data is damaged", json.dumps(good | {"encrypted_data": ""}))
    refuses("metadata is not", json.dumps(good | {"meta": dict.fromkeys(good["meta"], "e30=")}))
    refuses("not encrypted", '{"version": 4, "lineage": "other", "serial": 9, "resources": []}')
    lab.restart(TF_VAR_first=FIRST + "?")
    refuses("The key is wrong")
    use(lab, "var.second")
    refuses("no metadata for key_provider.pbkdf2.kcond")
    (lab.path / "keys.tf").unlink()
    refuses("encrypted with key_provider.pbkdf2.kirst.*No method is configured")


def test_a_killed_run_is_recovered_from_its_journal_under_a_new_key(lab):
    use(lab, "var.first")
    lab.write(
        lab.things
        + """
        resource "terraform_data" "fatal" {
          depends_on = [terraform_data.thing]
          provisioner "local-exec" { command = "[ -e once ] || { touch once; kill -9 $PPID; }" }
        }"""
    )
    run(lab, "apply", "-auto-approve", code=-9)
    [journal] = lab.path.rglob("*.journal")
    assert journal.read_text().count("\n") > 2 and files_revealing(lab.path) == []

    use(lab, "var.second")
    with pytest.raises(DiagnosticError, match="Cannot decrypt the"):
        lab.plan()
    use(lab, "var.second", "var.first")
    assert actions(lab.plan()).keys() == {"terraform_data.fatal"}
    lab.apply()
    assert not journal.exists() and key_names(lab.state) == ["key_provider.pbkdf2.kcond"]
    assert MARKER in run(lab, "state", "pull").stdout


def test_a_warm_engine_asks_for_a_key_once_a_day(lab, tmp_path, monkeypatch):
    block = f"""
      key_provider "external" "main" {{ command = {command(KEY_PROGRAM, "pepper")} }}
      method "external" "main" {{
        keys            = key_provider.external.main
        encrypt_command = {command(METHOD_PROGRAM)}
        decrypt_command = {command(METHOD_PROGRAM)}
      }}
      state {{ method = method.external.main }}
    """
    calls = tmp_path / "calls"
    lab.restart(CALLS=str(calls))

    def calls_of(action):
        calls.write_text("")
        action()
        return calls.read_text().split()

    def apply(count):
        chain = [
            f'resource "terraform_data" "r{n}" {{ input = terraform_data.r{n - 1}.id }}'
            for n in range(1, count)
        ]
        lab.apply("\n".join([*chain, 'resource "terraform_data" "r0" {}', encryption(block)]))

    apply(1)
    assert calls_of(lab.plan) == []
    during = calls_of(lambda: apply(40))
    assert "key" not in during and len(during) < 10
    monkeypatch.setattr(keyring, "KEY_LIFETIME", 0)
    assert calls_of(lab.plan) == [] and "key" in calls_of(lambda: apply(2))


def test_nothing_is_created_without_a_key_to_record_it(lab):
    failing = '["sh", "-c", "echo the token has expired >&2; exit 3"]'
    lab.write(encryption(using("external", f"command = {failing}")), "keys.tf")
    with pytest.raises(DiagnosticError, match=r"status 3\. the token has expired"):
        lab.apply(lab.things)
    assert not lab.events and not lab.state.exists()


@pytest.mark.parametrize("own_key", [False, True])
def test_a_saved_plan_is_encrypted(lab, own_key):
    lab.write(lab.things)
    lab.engine.save_plan(lab.plan(), lab.path.parent / "plain")
    block = with_passphrases("var.first")
    if own_key:
        block += "\n" + with_passphrases("var.second").replace("state {", "plan {")
    lab.write(encryption(block), "keys.tf")
    lab.engine.save_plan(lab.plan(), lab.path / "saved")
    assert key_names(lab.path / "saved") == [f"key_provider.pbkdf2.k{('irst', 'cond')[own_key]}"]
    with pytest.raises(DiagnosticError, match=r"saved plan.*not encrypted"):
        lab.engine.load_plan(lab.path.parent / "plain")

    lab.restart(TF_VAR_first=None, TF_VAR_second=None)
    keys = f"-var=first={FIRST}", f"-var=second={SECOND}"
    said = run(lab, "apply", *keys, "-var=value=other", "saved", code=1).stderr
    assert 'another value for the variable "value"' in said
    run(lab, "apply", *keys, "saved")
    assert lab.state.exists() and files_revealing(lab.path) == []


@pytest.mark.parametrize("place", ["environment", "terraform.tfvars", "block", "TF_ENCRYPTION"])
def test_a_stack_whose_folder_is_gone_is_torn_down(lab, place):
    inside = with_passphrases(f'"{FIRST}"' if place == "block" else "local.passphrase")
    variables = 'variable "salt" { type = list(string) }\nlocals {\n passphrase = <<-END\n'
    variables += "${var.first}${var.salt[0]}\nEND\n}\n"
    lab.write(variables + ("" if place == "TF_ENCRYPTION" else encryption(inside)), "keys.tf")
    lab.restart(TF_VAR_salt='["x"]', TF_ENCRYPTION=inside if place == "TF_ENCRYPTION" else "")
    if place == "terraform.tfvars":
        lab.write(f'first = "{FIRST}"', place)
        lab.restart(TF_VAR_first=None)
    lab.apply(lab.things + WITH_PROVIDER)
    for path in [*lab.path.glob("*.tf"), *lab.path.glob("*.tfvars")]:
        path.unlink()

    copies = [name.rpartition("/")[2] for name in files_revealing(lab.path, FIRST)]
    is_in_folder = place in ("terraform.tfvars", "block")
    assert copies == (["last-encryption-with-secrets"] if is_in_folder else [])
    if place == "environment":
        lab.restart(TF_VAR_salt=None)
        with pytest.raises(DiagnosticError, match=r"(?s)folder is gone.*salt"):
            lab.engine.plan(PlanOptions(), allow_empty=True)
    lab.restart(TF_VAR_salt='["x"]')
    plan = lab.engine.plan(PlanOptions(), allow_empty=True)
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.addresses == [] and lab.out.read_text() == "down\n" and key_names(lab.state)


def test_a_migration_carries_each_workspace_with_its_own_key(lab, database):
    lab.apply(lab.things)
    use(lab, '"${terraform.workspace}${var.first}"', UNENCRYPTED)
    run(lab, "workspace", "new", "blue")
    run(lab, "apply", "-auto-approve")

    lab.write('terraform {\n backend "pg" {}\n}', "backend.tf")
    lab.restart(PG_CONN_STR=database)
    lab.engine.init(migrate_state=True)
    assert files_revealing(lab.path) == []
    use(lab, '"${terraform.workspace}${var.first}"')
    assert lab.is_quiet() and lab.addresses == THING
    assert run(lab, "state", "list").stdout.split() == THING

    lab.write(f'terraform {{\n backend "local" {{ path = "{SECOND}/../s" }}\n}}', "backend.tf")
    lab.engine.init(migrate_state=True)
    assert lab.addresses == THING
    assert files_revealing(lab.path / ".terraform", SECOND) == []
