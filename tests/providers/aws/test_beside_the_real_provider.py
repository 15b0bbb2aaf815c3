"""One stack of every type, through its whole life, with the real provider as the judge.

It is one story because each run of that provider takes seconds.
"""

import json
import shutil
from pathlib import Path

import pytest

from reconciler.engine.plan import PlanMode
from reconciler.providers.aws.tags import MARKER
from tests.rigs.engine import actions
from tests.rigs.plugins import real_mirror

pytestmark = pytest.mark.slow

STACK = Path(__file__).with_name("everything.tf").read_text("utf-8")
AWS = "registry.opentofu.org/hashicorp/aws"
MANAGED = {
    "aws_instance.plain",
    "aws_instance.web",
    "aws_internet_gateway.main",
    "aws_key_pair.main",
    "aws_route_table.main",
    "aws_route_table.spare",
    "aws_route_table_association.main",
    "aws_security_group.closed",
    "aws_security_group.web",
    "aws_subnet.main",
    "aws_vpc.main",
}


def test_every_type_through_its_life(lab, moto, ec2, ami, new_key):
    for number in range(2):
        moto.client("iam").create_instance_profile(InstanceProfileName=f"profile-{number}")
    lab.site.environment["TF_VAR_public_keys"] = json.dumps([new_key(), new_key()])
    lab.write(STACK)

    def step(expected, **variables):
        lab.site.environment.update({f"TF_VAR_{k}": str(v) for k, v in variables.items()})
        planned = {k: v for k, v in actions(lab.plan()).items() if k.startswith("aws_")}
        assert planned == expected
        assert not lab.apply().diagnostics
        assert not actions(lab.plan())
        lab.tofu_agrees()
        return {address: lab.state[address]["id"] for address in MANAGED}

    step(dict.fromkeys(MANAGED, "create"))
    assert lab.plan().served_by[AWS] == "built in"
    assert lab.state["aws_security_group.closed"]["egress"] == []
    assert MARKER not in {tag["Key"] for tag in ec2.describe_tags()["Tags"]}
    the_states_are_the_same(lab)

    step(dict.fromkeys(MANAGED, "update"), edition=1)
    ids = step(dict.fromkeys(MANAGED, "delete-then-create"), generation=1)

    tamper(ec2, ids)
    deleted = {"aws_route_table_association.main", "aws_instance.plain"}
    untouched = {"aws_route_table.spare", "aws_security_group.closed"}
    assert lab.drift() == MANAGED - untouched
    healed = dict.fromkeys(MANAGED - untouched, "update") | dict.fromkeys(deleted, "create")
    ids = step(healed)

    lab.restart()
    shutil.rmtree(lab.path / ".terraform")
    for leftover in lab.path.glob("*tfstate*"):
        leftover.unlink()
    lab.write(imports(ids), "imports.tf")
    lab.write(STACK.replace("replace_triggered_by = [terraform_data.generation]", ""))
    # These have arguments that AWS does not keep, so the import also writes those down.
    noted = {
        "aws_instance.plain",
        "aws_instance.web",
        "aws_key_pair.main",
        "aws_security_group.web",
    }
    assert step(dict.fromkeys(MANAGED, "no-op") | dict.fromkeys(noted, "update")) == ids

    the_plugin_takes_over(lab, ids)

    assert lab.plan().served_by[AWS] == "built in"
    lab.apply(mode=PlanMode.DESTROY)
    assert [vpc["IsDefault"] for vpc in ec2.describe_vpcs()["Vpcs"]] == [True]
    assert not ec2.describe_key_pairs()["KeyPairs"]
    assert not ec2.describe_internet_gateways()["InternetGateways"]
    reservations = ec2.describe_instances()["Reservations"]
    assert {each["Instances"][0]["State"]["Name"] for each in reservations} == {"terminated"}
    assert not [address for address in lab.state if address.startswith("aws_")]


def the_states_are_the_same(lab):
    """Attribute for attribute, except that the real provider reads null back as empty."""

    def filled(value):
        if isinstance(value, dict):
            return {name: filled(item) or None for name, item in value.items()}
        return list(map(filled, value)) if isinstance(value, list) else value

    ours = lab.state
    # The real provider leaves this one null unless the block sets it.
    ours["data.aws_vpc.default"] = {**ours["data.aws_vpc.default"], "state": None}
    for address, theirs in lab.tofu_saw().items():
        assert filled(ours[address]) == filled(theirs["attributes"]), address


def tamper(ec2, ids):
    web = ids["aws_instance.web"]
    ec2.stop_instances(InstanceIds=[web])
    ec2.modify_instance_attribute(InstanceId=web, UserData={"Value": b"#!/bin/false"})
    ec2.start_instances(InstanceIds=[web])
    ec2.terminate_instances(InstanceIds=[ids["aws_instance.plain"]])
    ec2.modify_vpc_attribute(VpcId=ids["aws_vpc.main"], EnableDnsSupport={"Value": False})
    ec2.modify_subnet_attribute(
        SubnetId=ids["aws_subnet.main"], MapPublicIpOnLaunch={"Value": True}
    )
    ec2.disassociate_route_table(AssociationId=ids["aws_route_table_association.main"])
    ec2.delete_route(RouteTableId=ids["aws_route_table.main"], DestinationIpv6CidrBlock="::/0")
    ec2.authorize_security_group_ingress(
        GroupId=ids["aws_security_group.web"],
        IpProtocol="tcp",
        FromPort=22,
        ToPort=22,
        CidrIp="0.0.0.0/0",
    )
    ec2.delete_tags(Resources=[ids["aws_internet_gateway.main"]], Tags=[{"Key": "team"}])
    (pair,) = ec2.describe_key_pairs()["KeyPairs"]
    ec2.create_tags(Resources=[pair["KeyPairId"]], Tags=[{"Key": "Name", "Value": "other"}])
    ignored = [{"Key": "scanner:seen", "Value": "today"}]
    ec2.create_tags(Resources=[ids["aws_route_table.spare"]], Tags=ignored)


def imports(ids):
    pair = f"{ids['aws_subnet.main']}/{ids['aws_route_table.spare']}"
    given = {**ids, "aws_route_table_association.main": pair}
    return "".join(f'import {{\n  to = {to}\n  id = "{name}"\n}}\n' for to, name in given.items())


def the_plugin_takes_over(lab, ids):
    before = lab.read("main.tf")
    lab.site.mirrors(real_mirror("aws"))
    plan = lab.plan(before.replace('name   = "web"', 'name = "web"\nrevoke_rules_on_delete = true'))
    assert plan.served_by[AWS].endswith(
        "because revoke_rules_on_delete of aws_security_group is not built in"
    )
    assert actions(plan) == {"aws_security_group.web": "update"}
    lab.write(before)
