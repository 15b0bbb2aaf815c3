"""Masking hides all of a secret, and leaves the rest readable."""

import random
from base64 import b64encode

import pytest

from reconciler.engine.secrets import MASK, Secrets
from reconciler.language.diagnostics import Diagnostic, Range, SourceFile
from tests.rigs.command import Project


def knowing(*texts):
    secrets = Secrets()
    for text in texts:
        secrets.learn(text, marked=True)
    return secrets


@pytest.mark.parametrize("count", [3, 500])
def test_overlapping_secrets_leave_nothing(count):
    chance = random.Random(count)
    known = ["".join(chance.choices("01234", k=chance.randint(4, 50))) for _ in range(count)]
    secrets = knowing(*known)
    for _ in range(300):
        first, second = chance.choices(known, k=2)
        assert set(secrets.redact(f"<{first}{second}|{second}>").replace(MASK, "")) == set("<|>")


def test_a_script_with_a_secret_in_it_does_not_hide_ordinary_words():
    script = "#!/bin/sh\nfor try in 1 2; do\n  login hunter22\ndone\nexit 0"
    secrets = knowing("hunter22", script, "true")
    assert secrets.redact("done, true, exit 0") == "done, true, exit 0"
    assert secrets.redact("+ login hunter22") == f"+ {MASK}"


def test_an_address_loses_only_its_key():
    hidden = knowing("password").redact_keys('random_password.db["password"]')
    assert hidden == f'random_password.db["{MASK}"]'


@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        ("password = var.pasword", True),
        ('token = "${local.prefix}"', True),
        ('resource "random_password" "db" {', True),
        ('variable "token" {', True),
        ('password = "hunter22"', False),
        ('"api_key": "hunter22",', False),
        ('source = "https://me:hunter22@example.com/m.zip"', False),
    ],
)
def test_a_source_line_is_hidden_only_for_a_written_credential(line, is_shown):
    found = Secrets().clean(Diagnostic("Wrong", "", Range(SourceFile("main.tf", line), 0, 1)))
    assert (line in str(found)) == is_shown


@pytest.mark.parametrize(("count", "size"), [(1000, 1000), (2000, 12)])
def test_ever_new_secrets_call_for_a_fresh_start(count, size):
    chance = random.Random(1)
    secrets = knowing("constant")
    assert not secrets.has_outgrown()
    for _ in range(count):
        secrets.learn(chance.randbytes(size).hex(), marked=True)
    assert secrets.has_outgrown()


def test_an_object_that_is_sensitive_as_a_whole_spares_the_configuration_s_words(tmp_path):
    project = Project(tmp_path)
    project.write("""
    variable "db" {
      type      = map(string)
      sensitive = true
    }
    resource "terraform_data" "x" { input = ["default", "postgres", nonsensitive(var.db.user)] }
    """)
    db = '{ tenancy = "default", password = "postgres", user = "unheard" }'
    shown = project.run("plan", env={"TF_VAR_db": db}).stdout
    assert '"default"' in shown and "postgres" not in shown and "unheard" not in shown


def test_a_long_secret_is_masked_in_another_case():
    assert knowing("Correct-Horse-9").redact('role "correct-horse-9"') == f'role "{MASK}"'
    assert knowing("Postgres").redact("postgres") == "postgres"


DEFAULTS = """variable "plain" {
  default = "shown one"
}
variable "licence" {
  type = list(number)
  default = [
    "hidden one",
  ]
  sensitive = true
  validation {
    condition = "shown two"
  }
}
variable "code" {
  sensitive = true
  default   = "hidden two" +
}

resource "terraform_data" "x" {
  input = "shown three"
}
"""


@pytest.mark.parametrize(
    "text", ["shown one", "shown two", "shown three", "hidden one", "hidden two"]
)
def test_an_error_does_not_quote_the_default_of_a_sensitive_variable(text):
    at = DEFAULTS.index(text)
    found = Diagnostic("Wrong", "", Range(SourceFile("main.tf", DEFAULTS), at, at + 1))
    assert (text in str(Secrets().clean(found))) == text.startswith("shown")


def test_each_of_the_secrets_that_begin_alike_is_masked_when_it_is_cut_short():
    tokens = [f"eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.{word * 9}" for word in ("elk", "ant", "owl")]
    secrets = knowing(*tokens)
    assert {secrets.redact(f"{token[:-5]}...") for token in tokens} == {f"{MASK}..."}


def test_a_token_that_happens_to_hold_another_secret_is_masked_in_all_its_forms():
    token = "sk-prod-4f9a1c7e2b8d4063a5f1e9c2d7b30a68"
    secrets = knowing("prod", token)
    assert secrets.redact(token[:-4]) == MASK
    assert secrets.redact(b64encode(token.encode()).decode().rstrip("=")) == MASK
