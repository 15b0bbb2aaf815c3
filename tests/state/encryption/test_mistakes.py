"""Each mistake in the settings is named with its place, and no error shows a passphrase."""

import pytest

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.encryption import UNENCRYPTED, command, encryption, using, with_passphrases

SECRET = "unspoken-and-long-enough"
PHRASE = f'passphrase = "{SECRET}"'
GOOD = using("pbkdf2", PHRASE)
SAYS = 'print(\'{"magic": "OpenTofu-External-Key-Provider", "version": 1}\'); print(\'%s\')'
AZURE_KEY = 'vault_key_name = "k"\n key_length = 32'
KEYS = "key_provider.pbkdf2.main }"

MISTAKES = [
    (using("pbkdf2", 'passphrase = "unspoken"'), "at least 16 characters"),
    (using("pbkdf2", ""), 'either "passphrase" or "chain"'),
    (using("pbkdf2", f"{PHRASE}\n iterations = 10"), ">= 200000"),
    (using("pbkdf2", f"{PHRASE}\n iteration = 10"), 'Did you mean "iterations"'),
    (using("pbkdf2", f'{PHRASE}\n hash_function = "md5"'), "hash_function"),
    (using("pbkdf2", f"{PHRASE}\n key_length = 20"), "16, 24 or 32 bytes"),
    (using("pbkdf2", f'passphrase = ["{SECRET}"]'), "Expected `str`"),
    (using("pbkdf2", f'passphrase = "{SECRET}${{terraform_data.x.id}}"'), "not known in time"),
    (using("pbkdf2", "passphrase = var.missing"), "var.missing is not declared"),
    (using("pbkdf2", "passphrase = key_provider.pbkdf2.main"), "without an attribute"),
    (using("pbkdf2", "chain = key_provider.pbkdf2.main"), "Circular reference"),
    (using("pbkdf2", f'chain = "{SECRET}"'), "takes a key provider"),
    (using("pbkdf", PHRASE), 'Did you mean "pbkdf2"'),
    (using("aws_kms", 'kms_key_id = "k"\n key_spec = "RSA"'), "key_spec"),
    (using("openbao", 'key_name = "k"\n associated_data = "?"'), "must be in base64"),
    (using("gcp_kms", 'kms_encryption_key = "k"\n key_length = 32'), "kms_encryption_key"),
    (using("azure_vault", 'vault_uri = "http://a.test"\n' + AZURE_KEY), "must be like https"),
    (using("azure_vault", 'vault_uri = "https://a.test"\n symmetric = true\n' + AZURE_KEY), "128"),
    (using("external", "command = []"), "length >= 1"),
    (using("external", 'command = ["./missing"]'), "cannot be run"),
    (using("external", f'command = ["echo", "{SECRET}"]'), "first line"),
    (using("external", f"command = {command(SAYS % SECRET)}"), "not the JSON"),
    (using("external", f"command = {command(SAYS % '{}')}"), "no encryption key"),
    (GOOD.replace(KEYS, "key_provider.pbkdf2.mian }"), 'mean "key_provider.pbkdf2.main"'),
    (GOOD.replace(KEYS, "null }"), "keys"),
    (GOOD.replace("aes_gcm", "aes"), 'method "aes" is not supported'),
    (GOOD.replace("= method.aes_gcm.main", "= method.aes_gcm.other"), "Undeclared reference"),
    (GOOD.replace("= method.aes_gcm.main", '= "method.aes_gcm.main"'), "without quotes"),
    (GOOD + GOOD, "Duplicate key_provider block"),
    (GOOD + "stat {}", 'Did you mean "state"'),
    ("state { enforced = true }", "enforced, but has no method"),
    ("plan {}", "Missing encryption method"),
    ("state {\n fallback {}\n}", '"method" is required'),
    (
        with_passphrases("var.first", UNENCRYPTED).replace("state {", "state {\n enforced = true"),
        "unencrypted method is forbidden",
    ),
    (using("pbkdf2", PHRASE[:-1]), ""),
]


@pytest.mark.parametrize("place", ["keys.tf", "TF_ENCRYPTION"])
@pytest.mark.parametrize(("inside", "message"), MISTAKES, ids=[why for _, why in MISTAKES])
def test_a_mistake(lab, place, inside, message):
    if place == "keys.tf":
        lab.write(encryption(inside), place)
    else:
        lab.restart(TF_ENCRYPTION=inside)
    with pytest.raises(DiagnosticError) as caught:
        lab.apply(lab.things)
    said = str(caught.value)
    assert message in said and f"on {place} line" in said and "unspoken" not in said
    assert not lab.state.exists()


def test_the_variable_cannot_lift_enforcement(lab):
    lab.write(encryption("state { enforced = true }"), "keys.tf")
    inside = with_passphrases(UNENCRYPTED).replace("state {", "state {\n enforced = false")
    lab.restart(TF_ENCRYPTION=inside)
    with pytest.raises(DiagnosticError, match="forbidden"):
        lab.plan(lab.things)


def test_a_fallback_may_be_left_without_its_passphrase(lab):
    lab.restart(TF_ENCRYPTION=with_passphrases("var.first", "var.second"), TF_VAR_second=None)
    lab.apply(lab.things)
    lab.restart()
    assert lab.is_quiet()


def test_a_provisioner_that_prints_the_variable_shows_no_passphrase(lab):
    lab.restart(TF_ENCRYPTION=GOOD)
    lab.apply("""
      resource "terraform_data" "x" {
        provisioner "local-exec" { command = "printenv TF_ENCRYPTION" }
      }""")
    assert "passphrase = " in str(lab.events) and SECRET not in str(lab.events)
