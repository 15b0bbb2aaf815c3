import pytest

from reconciler.language.values import mark
from reconciler.policy.model import CheckCommand, Decision, Policy
from tests.rigs.programs import require

REGO = """package main
import rego.v1
deny contains message if {
  some resource in input.resource_changes
  startswith(resource.change.after.name, "public")
  message := sprintf("%s is named %s", [resource.address, resource.change.after.name])
}
"""


def test_conftest_passes_and_refuses_without_showing_a_secret(bench):
    (bench.directory / "rules.rego").write_text(REGO)
    command = (require("conftest"), "test", "--parser=json", "--policy=rules.rego", "-")
    policy = Policy(check=CheckCommand(command=command))
    assert bench.judge([bench.change("create", "aws_db.a", "private")], policy).explanation == ""
    changes = [bench.change("create", "aws_db.a", mark("public-hunter2"))]
    verdict = bench.judge(changes, policy, approved=bench.judge(changes).plan_id)
    assert verdict.decision is Decision.DENY
    assert "aws_db.a is named (sensitive value)" in verdict.explanation


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (("/no/such/program",), "could not run"),
        ((), "could not run"),
        (("/bin/sh", "-c", "kill -9 $$"), "status -9"),
        (("/bin/sh", "-c", "/bin/sleep 60"), "within 1 seconds"),
    ],
)
def test_a_check_that_does_not_finish_refuses(bench, command, said):
    policy = Policy(check=CheckCommand(command=command, timeout=1 if "within" in said else 60))
    verdict = bench.judge([bench.change("create", "aws_db.a")], policy)
    assert verdict.decision is Decision.DENY and said in verdict.explanation


def test_a_check_sees_the_stack_s_environment_alone(bench, monkeypatch):
    monkeypatch.setenv("DAEMON_TOKEN", "leak")
    script = 'test "$RECONCILER_STACK $MINE $DAEMON_TOKEN" = "prod 1 "'
    policy = Policy(check=CheckCommand(command=("/bin/sh", "-c", script)))
    assert (
        bench.causes([bench.change("create", "aws_db.a")], policy, environment={"MINE": "1"}) == []
    )
