"""From a `backend` block or a `terraform_remote_state` to the backend, through the command."""

import json

import pytest

from tests.rigs.command import reconciler
from tests.rigs.states import ids, on


@on("gcs", "azurerm", "kubernetes", "http")
def test_one_stack_applies_and_another_reads_its_outputs(place, tmp_path):
    """The settings come from the note that `tofu init` left, with its nulls and empty lists."""
    place.configure()
    (place.directory / "backend.tf.json").unlink()
    producer = {
        "terraform": {"backend": {place.kind: {}}},
        "resource": {"terraform_data": {"one": {}}},
        "output": {"word": {"value": "shared"}},
    }
    (place.directory / "main.tf.json").write_text(json.dumps(producer))
    reconciler("apply", "-auto-approve", cwd=place.directory, env=place.environment)
    assert ids(place.open().read()).keys() == {"one"}

    source = {"backend": place.kind, "config": place.settings}
    consumer = {
        "data": {"terraform_remote_state": {"other": source}},
        "output": {"word": {"value": "${data.terraform_remote_state.other.outputs.word}"}},
    }
    (tmp_path / "main.tf.json").write_text(json.dumps(consumer))
    assert '"shared"' in reconciler("plan", cwd=tmp_path, env=place.environment).stdout


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ('backend "kubernetes" {\nsecret_suffix = "s"\nexec { command = "x" }\n}', "api_version"),
        ('backend "http" {\nexec {}\n}', "exec"),
        ('backend "remote" {\nworkspaces { name = "a" }\n}', "state pull"),
        ("cloud {}", "state pull"),
    ],
)
def test_a_backend_has_its_own_nested_blocks(tmp_path, block, message):
    (tmp_path / "main.tf").write_text(f"terraform {{\n{block}\n}}")
    assert message in " ".join(reconciler("plan", cwd=tmp_path, code=1).stderr.split())
