"""Security group rules and routes."""

import random
import re

import pytest

from reconciler.providers.aws.resources import rules
from tests.rigs.aws_front import HANG_UP, refusal
from tests.rigs.engine import actions

GROUP = 'resource "aws_security_group" "it" {\n%s\n}'
RULE = 'ingress {\nprotocol = "tcp"\nfrom_port = 80\nto_port = 80\ncidr_blocks = %s\n}'
OWNER, OWN_ID = "111111111111", "sg-0"


def random_rule(chance):
    port = chance.choice([22, 80])

    def some(*items):
        return chance.sample(items, chance.randrange(len(items) + 1))

    return {
        "protocol": chance.choice(["tcp", "udp", "-1", "50"]),
        "from_port": port,
        "to_port": port,
        "cidr_blocks": some("10.0.0.0/8", "0.0.0.0/0"),
        "ipv6_cidr_blocks": some("::/0", "2001:DB8:0::/32"),
        "prefix_list_ids": some("pl-1"),
        "security_groups": some("sg-1", f"{OWNER}/sg-2", "222222222222/sg-3"),
        "self": chance.random() < 0.3,
        "description": f"port {port}",
    }


def test_rules_survive_the_trip_to_aws_and_back():
    chance = random.Random(6)
    for _ in range(300):
        written, other = ([random_rule(chance) for _ in range(4)] for _ in range(2))
        for rule in (*written, *other):
            if rule["protocol"] in ("-1", "50"):
                rule["description"] = ""
        grants = rules.asked(written, OWN_ID)
        assert rules.granted(rules.as_permissions(grants), OWNER) == grants
        assert rules.as_rules(grants, written, OWN_ID) == written
        # Whatever the state held, what is read says exactly what AWS grants.
        assert rules.asked(rules.as_rules(grants, other, OWN_ID), OWN_ID) == grants


def writes(front):
    return [
        (call.action, [value for name, value in call.items() if name.endswith("CidrIp")])
        for call in front.calls
        if "SecurityGroupIngress" in call.action
    ]


def test_only_the_sources_that_change_are_sent_and_grants_come_first(lab, front):
    lab.apply(GROUP % RULE % '["10.0.0.0/8", "10.1.0.0/16"]')
    front.take()
    lab.apply(GROUP % RULE % '["10.0.0.0/8", "10.2.0.0/16"]')
    assert writes(front) == [
        ("AuthorizeSecurityGroupIngress", ["10.2.0.0/16"]),
        ("RevokeSecurityGroupIngress", ["10.1.0.0/16"]),
    ]


def test_another_accounts_group_may_be_named_by_its_id_alone(lab, front, ec2):
    peer = ec2.create_security_group(GroupName="peer", Description="peer")["GroupId"]

    def of_another_account(call):
        status, body = call.forward()
        pairs = rb"<groups>.*?</groups>"
        return status, re.sub(pairs, lambda m: m[0].replace(b"123456789012", b"2" * 12), body)

    front.on("DescribeSecurityGroups", of_another_account)
    rule = RULE.replace("cidr_blocks", "security_groups") % f'["{peer}"]'
    assert not lab.apply(GROUP % rule).diagnostics
    assert not actions(lab.plan())
    owner = "IpPermissions.1.Groups.1.UserId"
    front.on("RevokeSecurityGroupIngress", lambda call: call.forward(**{owner: "123456789012"}))
    lab.apply(GROUP % "ingress = []")
    (call,) = front.sent("RevokeSecurityGroupIngress")
    assert call[owner] == "2" * 12


def test_a_full_group_revokes_first(lab, front):
    lab.apply(GROUP % RULE % '["10.1.0.0/16"]')
    front.on("Authorize.*", refusal("RulesPerSecurityGroupLimitExceeded"), times=1)
    lab.apply(GROUP % RULE % '["10.2.0.0/16"]')
    assert not actions(lab.plan())


def test_leaving_rules_out_keeps_them_and_an_empty_list_removes_them(lab):
    lab.apply(GROUP % RULE % '["10.1.0.0/16"]')
    assert not actions(lab.plan(GROUP % ""))
    lab.apply(GROUP % "ingress = []")
    assert lab.state["aws_security_group.it"]["ingress"] == []


def test_a_route_changes_its_target_without_a_gap(lab, front):
    text = """
        resource "aws_vpc" "it" { cidr_block = "10.0.0.0/16" }
        resource "aws_internet_gateway" "it" { count = 2 }
        resource "aws_route_table" "it" {
          vpc_id = aws_vpc.it.id
          route {
            cidr_block = "0.0.0.0/0"
            gateway_id = aws_internet_gateway.it[%d].id
          }
          route {
            cidr_block = aws_vpc.it.cidr_block
            gateway_id = "local"
          }
        }
    """
    lab.apply(text % 0)
    front.take()
    lab.apply(text % 1)
    assert [action for action in front.take() if action.endswith("Route")] == ["ReplaceRoute"]
    assert not actions(lab.plan())


ASSOCIATED = """
resource "aws_vpc" "it" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "it" {
  vpc_id     = aws_vpc.it.id
  cidr_block = "10.0.1.0/24"
}
resource "terraform_data" "generation" { input = %d }
resource "aws_route_table" "it" {
  count  = 2
  vpc_id = aws_vpc.it.id
  lifecycle { replace_triggered_by = [terraform_data.generation] }
}
resource "aws_route_table_association" "it" {
  subnet_id      = aws_subnet.it.id
  route_table_id = aws_route_table.it[%d].id
}
"""


def lose_answer(call):
    call.forward()
    return HANG_UP


@pytest.mark.parametrize(
    ("generation", "table", "reply"),
    [(2, 0, None), (1, 1, lose_answer), (1, 1, refusal("InvalidRouteTableID.NotFound"))],
    ids=["its table is replaced", "the answer is lost", "the new table is not visible yet"],
)
def test_an_association_moves_to_another_table(lab, front, generation, table, reply):
    lab.apply(ASSOCIATED % (1, 0))
    front.on("ReplaceRouteTableAssociation", reply, times=1)
    lab.apply(ASSOCIATED % (generation, table))
    assert not actions(lab.plan())
