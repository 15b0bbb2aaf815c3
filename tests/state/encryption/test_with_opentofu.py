"""OpenTofu and we take turns on one encrypted state, with each kind of key and method."""

import json

import pytest

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.encryption import (
    FIRST,
    KEY_PROGRAM,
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
from tests.rigs.vault import TOKEN, vault  # noqa: F401

QUICK = 'iterations = 200000\n hash_function = "sha256"'


def test_a_passphrase_with_the_defaults(lab):
    variables = f'variable "p" {{ default = "{FIRST}é" }}\nlocals {{ p = "${{var.p}}!" }}\n'
    lab.write(variables + encryption(using("pbkdf2", "passphrase = local.p")), "keys.tf")
    lab.takes_turns_with_opentofu()
    assert files_revealing(lab.path) == []


def test_a_chain_from_a_program_with_an_alias_and_associated_data(lab):
    block = f"""
      key_provider "external" "source" {{ command = {command(KEY_PROGRAM, "pepper")} }}
      key_provider "pbkdf2" "main" {{
        chain                    = key_provider.external.source
        encrypted_metadata_alias = "lasting"
        key_length               = 24
        salt_length              = 9
        {QUICK}
      }}
      method "aes_gcm" "main" {{
        keys = key_provider.pbkdf2.main
        aad  = [1, 200, 3]
      }}
      state {{ method = method.aes_gcm.main }}
    """
    lab.write(encryption(block), "keys.tf")
    lab.takes_turns_with_opentofu()
    assert key_names(lab.state) == ["key_provider.external.source", "lasting"]


@pytest.mark.parametrize("keys", ["keys = key_provider.external.main", ""])
def test_an_external_method(lab, keys):
    block = f"""
      key_provider "external" "main" {{ command = {command(KEY_PROGRAM, "pepper")} }}
      method "external" "main" {{
        encrypt_command = {command(METHOD_PROGRAM)}
        decrypt_command = {command(METHOD_PROGRAM)}
        {keys}
      }}
      state {{ method = method.external.main }}
    """
    lab.write(encryption(block), "keys.tf")
    lab.takes_turns_with_opentofu()


def test_the_block_an_override_file_and_the_variable_in_json_are_merged(lab):
    lab.write(
        encryption(f"""
          key_provider "pbkdf2" "main" {{
            passphrase = "{FIRST}"
            {QUICK}
          }}
          state {{ enforced = true }}
        """),
        "keys.tf",
    )
    lab.write(encryption('key_provider "pbkdf2" "main" { key_length = 16 }'), "override.tf")
    given = {
        "key_provider": {
            "pbkdf2": {"main": {"passphrase": SECOND, "encrypted_metadata_alias": "too-late"}}
        },
        "method": {"aes_gcm": {"main": {"keys": "${key_provider.pbkdf2.main}"}}},
        "state": {"method": "method.aes_gcm.main"},
    }
    lab.restart(TF_ENCRYPTION=json.dumps(given))
    lab.takes_turns_with_opentofu()
    assert key_names(lab.state) == ["key_provider.pbkdf2.main"]


def test_aws_kms(lab, aws):
    key = aws.client("kms").create_key()["KeyMetadata"]["KeyId"]
    arguments = f'kms_key_id = "{key}"\n key_spec = "AES_256"\n region = "us-east-1"'
    lab.restart(**aws.environment, TF_ENCRYPTION=using("aws_kms", arguments))
    lab.takes_turns_with_opentofu()

    with_context = arguments + '\n encryption_context = { stack = "a" }'
    lab.restart(TF_ENCRYPTION=using("aws_kms", with_context))
    lab.apply('resource "terraform_data" "y" {}')
    lab.restart(TF_ENCRYPTION=using("aws_kms", arguments))
    assert lab.addresses == ["terraform_data.y"]
    lab.restart(TF_ENCRYPTION=using("aws_kms", arguments + "\n allowed_account_ids = [1]"))
    with pytest.raises(DiagnosticError, match="rules out"):
        lab.plan()


def test_openbao(lab, vault):  # noqa: F811
    vault.post("/v1/sys/mounts/keys", json={"type": "transit"}).raise_for_status()
    vault.post("/v1/keys/keys/states").raise_for_status()
    arguments = 'key_name = "states"\n transit_engine_path = "/keys"\n key_length = 16'
    lab.write(encryption(using("openbao", arguments)), "keys.tf")
    lab.restart(BAO_ADDR=str(vault.base_url), VAULT_TOKEN=TOKEN)
    lab.takes_turns_with_opentofu()

    vault.post("/v1/keys/keys/states/rotate").raise_for_status()
    lab.restart()
    assert lab.is_quiet()
    lab.restart(VAULT_TOKEN="revoked-token")
    with pytest.raises(DiagnosticError, match=r"(?s)Cannot decrypt the state.*403.*permission"):
        lab.plan()


def test_records_follow_a_state_that_opentofu_has_encrypted(lab):
    things = lab.things.replace('provider "null" {}', "")
    lab.apply(things)
    lab.write(encryption(with_passphrases("var.first", UNENCRYPTED)), "keys.tf")
    lab.tofu("apply", "-auto-approve")
    lab.write(encryption(with_passphrases("var.first")), "keys.tf")
    with pytest.raises(DiagnosticError, match=r"(?s)teardown records.*not encrypted.*fallback"):
        lab.plan()

    lab.write(encryption(with_passphrases("var.first", UNENCRYPTED)), "keys.tf")
    lab.apply()
    assert files_revealing(lab.path) == files_revealing(lab.path, "terraform_data.thing") == []


def test_remote_states_find_their_keys_by_name(lab):
    for name, passphrase in {"a": FIRST, "b": SECOND}.items():
        keys = encryption(using("pbkdf2", f'passphrase = "{passphrase}"\n{QUICK}'))
        backend = f'terraform {{\n backend "local" {{ path = "{name}.tfstate" }}\n}}\n'
        lab.write(f'{keys}{backend}output "name" {{ value = "{name}" }}')
        lab.engine.init(reconfigure=True)
        lab.apply()

    def reader(name, more=""):
        return f"""
          data "terraform_remote_state" "{name}" {{
            backend = "local"
            config  = {{ path = "{name}.tfstate" }}
            {more}
          }}\n"""

    def key(name, passphrase):
        return f"""
          key_provider "pbkdf2" "{name}" {{
            passphrase               = "{passphrase}"
            encrypted_metadata_alias = "key_provider.pbkdf2.main"
            {QUICK}
          }}
          method "aes_gcm" "{name}" {{ keys = key_provider.pbkdf2.{name} }}"""

    output = 'output "b" { value = data.terraform_remote_state.b[0].outputs.name }'
    lab.write(reader("b", "count = 1") + output, "child/main.tf")
    lab.write(
        reader("a") + 'module "child" { source = "./child" }\n'
        'output "both" { value = "${data.terraform_remote_state.a.outputs.name}${module.child.b}" }'
    )
    lab.engine.init(reconfigure=True)
    with pytest.raises(DiagnosticError, match="Set `remote_state_data_sources`"):
        lab.plan()
    remote = """
      remote_state_data_sources {
        default { method = method.aes_gcm.a }
        remote_state_data_source "child.b[0]" { method = method.aes_gcm.b }
      }"""
    lab.write(encryption(key("a", FIRST) + key("b", SECOND) + remote), "keys.tf")
    assert lab.apply().snapshot.state.outputs["both"].value == "ab"
    lab.tofu("get")
    assert "No changes" in lab.tofu("plan")
