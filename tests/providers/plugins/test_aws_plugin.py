"""The real AWS provider, on moto. One story, because each start of that provider takes seconds."""

import json
from pathlib import Path

import pytest

from tests.rigs.plugins import real_mirror

pytestmark = pytest.mark.slow

STACK = Path(__file__).parent / "stacks/aws/main.tf"


def test_a_stack_is_applied_rolled_and_destroyed(site, aws):
    site.mirrors(real_mirror("aws"))
    site.write(STACK.read_text())
    site.environment |= aws.plugin_environment
    site.environment["TF_VAR_ami"] = aws.client("ec2").describe_images()["Images"][0]["ImageId"]

    def groups():
        listed = aws.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
        return {group["AutoScalingGroupName"] for group in listed}

    def both_find_nothing_to_do():
        site.reconciler("plan", "-detailed-exitcode")
        site.tofu("plan", "-detailed-exitcode")

    site.tofu("init")
    site.reconciler("apply", "-auto-approve")
    both_find_nothing_to_do()
    [first] = groups()
    policy = aws.client("iam").get_role(RoleName="app")["Role"]["AssumeRolePolicyDocument"]
    assert "ecs.amazonaws.com" in policy["Statement"][0]["Principal"]["Service"]

    site.environment["TF_VAR_instance_type"] = "t3.small"
    site.reconciler("plan", "-replace=aws_ecs_service.app", "-out=roll")
    planned = json.loads(site.reconciler("show", "-json", "roll"))["resource_changes"]
    actions = {change["type"]: change["change"]["actions"] for change in planned}
    assert {kind: done for kind, done in actions.items() if done != ["no-op"]} == {
        "aws_launch_configuration": ["create", "delete"],
        "aws_autoscaling_group": ["create", "delete"],
        "aws_ecs_service": ["delete", "create"],
        "aws_appautoscaling_target": ["delete", "create"],
    }
    site.reconciler("apply", "roll")
    both_find_nothing_to_do()
    [second] = groups()
    assert second != first

    unhealthy = ("-var=instance_type=t3.large", "-var=healthy=2")
    assert "healthy instance" in site.reconciler("apply", "-auto-approve", *unhealthy, status=1)
    assert groups() > {second}

    site.reconciler("destroy", "-auto-approve")
    assert groups() == set()
    assert aws.client("s3").list_buckets()["Buckets"] == []
    assert json.loads((site.directory / "terraform.tfstate").read_text())["resources"] == []
