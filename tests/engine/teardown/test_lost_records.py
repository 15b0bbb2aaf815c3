"""Records that the backend has no place for can be lost with the private directory."""

import json
import shutil

import pytest

from reconciler.language.address_parsing import parse_target
from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.front import authority  # noqa: F401
from tests.rigs.gitlab_state import gitlab  # noqa: F401

PLAIN = 'resource "terraform_data" "plain" {}\n'
JOB = """
resource "terraform_data" "job" {
  provisioner "local-exec" {
    when    = destroy
    command = "touch torn-down"
  }
}
"""
REMOVED = "removed {\n from = terraform_data.job\n lifecycle { destroy = true }\n}\n"


@pytest.fixture
def lost(lab, gitlab):  # noqa: F811
    lab.stack.environment.update(gitlab.environment)
    lab.write(json.dumps({"terraform": {"backend": {"http": gitlab.settings}}}), "state.tf.json")
    lab.apply(PLAIN + 'resource "terraform_data" "job" {}')
    lab.apply(PLAIN + JOB)
    lab.engine.close()
    shutil.rmtree(lab.stack.private_directory)
    lab.engine = lab.cold_engine()
    return lab


def test_a_lost_teardown_is_not_skipped_in_silence(lost, gitlab):  # noqa: F811
    with pytest.raises(DiagnosticError, match=r"terraform_data\.job has a teardown"):
        lost.plan(PLAIN)
    lost.apply(REMOVED)
    assert lost.addresses == []
    assert b"reconciler_private_records" not in gitlab.state


def test_an_apply_with_the_block_records_it_again(lost):
    lost.apply(JOB)
    lost.apply("")
    assert (lost.path / "torn-down").exists()


def test_the_loss_is_remembered_through_other_applies(lost):
    lost.apply(
        PLAIN + JOB.replace("job", "new") + JOB, targets=(parse_target("terraform_data.new"),)
    )
    with pytest.raises(DiagnosticError, match=r"terraform_data\.job has a teardown"):
        lost.plan(PLAIN)
