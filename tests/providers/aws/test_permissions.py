"""An IAM policy that is enough for the plugin is enough, and the manual lists what is used."""

import ast
import re
from pathlib import Path

import botocore.session
import pytest
from botocore import xform_name

from reconciler.engine.plan import PlanMode
from reconciler.providers import aws
from reconciler.providers.aws.catalog import RESOURCES
from tests.rigs.aws_front import refusal
from tests.rigs.engine import actions

DENIED = refusal("UnauthorizedOperation", 403)
MANUAL = Path(__file__).parents[3] / "docs/aws.md"
SERVER = """
resource "aws_instance" "it" {
  ami           = "ami-12345678"
  instance_type = "m5.large"
  %s
}
"""
GROUPS = 'resource "aws_security_group" "it" { count = 2 }'
RULE = """
resource "aws_security_group" "it" {
  ingress {
    description = "%s"
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
    cidr_blocks = ["10.0.0.0/8"]
  }
}
"""


def test_the_manual_lists_exactly_the_actions_that_the_code_names():
    texts = {
        node.value
        for path in Path(aws.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    texts -= {name for kind in RESOURCES.values() for name in kind.fields}
    # The operations on a group's rules are named without their direction.
    texts |= {f"{text}_{direction}" for text in texts for direction in ("ingress", "egress")}
    operations = botocore.session.Session().get_service_model("ec2").operation_names
    used = {name for name in operations if xform_name(name) in texts}
    section = MANUAL.read_text("utf-8").partition("## Permissions")[2].partition("\n## ")[0]
    assert set(re.findall(r"`([A-Z]\w+)`", section)) == used


@pytest.mark.parametrize(
    ("denied", "versions"),
    [
        (
            "DescribeNetworkAcls|DescribeRouteTables|DescribeSecurityGroups|DeleteTags",
            [
                'resource "aws_vpc" "it" { cidr_block = "10.8.0.0/16" }\n'
                'data "aws_vpc" "it" { default = true }'
            ],
        ),
        (
            "DescribeVpcs|DescribeSecurityGroups",
            [SERVER % 'security_groups = ["default"]\nassociate_public_ip_address = true'],
        ),
        ("DescribeInstanceTypes", [SERVER % "", (SERVER % "").replace("m5.", "m5a.")]),
        ("ModifyInstanceAttribute", [SERVER % "force_destroy = true"]),
        ("UpdateSecurityGroupRuleDescriptions.*", [RULE % "old", RULE % "new"]),
    ],
    ids=["vpc", "group names", "resize", "force_destroy", "description"],
)
def test_what_the_plugin_does_without_is_not_needed(lab, front, denied, versions):
    front.on(denied, DENIED)
    for text in versions:
        lab.apply(text)
        assert not actions(lab.plan())
    lab.apply(mode=PlanMode.DESTROY)
    assert not lab.addresses


def test_groups_are_set_with_the_plugins_action_if_ours_is_denied(lab, front):
    text = SERVER % "vpc_security_group_ids = [aws_security_group.it[%d].id]" + GROUPS
    lab.apply(text % 0)
    front.on("ModifyInstanceAttribute", DENIED)
    lab.apply(text % 1)
    (call,) = front.sent("ModifyNetworkInterfaceAttribute")
    assert call["SecurityGroupId.1"] == lab.state["aws_security_group.it[1]"]["id"]


def test_an_id_that_could_not_be_read_is_filled_in_once_it_can(lab, front):
    front.on("DescribeNetworkAcls", DENIED)
    lab.apply('resource "aws_vpc" "it" { cidr_block = "10.8.0.0/16" }')
    assert not lab.state["aws_vpc.it"]["default_network_acl_id"]
    front.behave()
    lab.apply()
    assert lab.state["aws_vpc.it"]["default_network_acl_id"].startswith("acl-")
