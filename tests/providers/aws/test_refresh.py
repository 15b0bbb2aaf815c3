"""How few calls a refresh makes, and that it misses no drift for all that."""

import re
from collections import Counter

import pytest

from reconciler.engine.plan import PlanMode
from reconciler.providers.aws.resources import user_data
from tests.rigs.aws_front import answer, refusal
from tests.rigs.engine import actions

FLEET = """
resource "aws_security_group" "it" {
  count = 6
}

resource "aws_instance" "it" {
  count                  = 6
  ami                    = "ami-12345678"
  instance_type          = "t3.micro"
  vpc_security_group_ids = [aws_security_group.it[count.index].id]
  %s
}
"""
SERVER = """
resource "aws_instance" "it" {
  ami           = "%s"
  instance_type = "t3.micro"
  %%s
}
"""
BATCHES = {"DescribeInstances": 1, "DescribeVolumes": 1, "DescribeSecurityGroups": 1}


@pytest.fixture
def server(ami):
    return SERVER % ami


def test_a_refresh_is_one_call_for_each_type(lab, front):
    lab.apply(FLEET % "")
    front.take()
    assert not lab.plan().needs_apply
    assert Counter(front.take()) == BATCHES
    lab.restart()
    assert not lab.plan().needs_apply
    assert Counter(front.take()) == {**BATCHES, "GetCallerIdentity": 1, "DescribeVpcs": 1}


def test_user_data_is_read_again_only_after_a_stop(lab, front, ec2, monkeypatch):
    monkeypatch.setattr(user_data, "SPOT_CHECKS", 0)
    lab.apply(FLEET % 'user_data = "#!/bin/sh"')
    front.take()
    assert not lab.drift()
    assert Counter(front.take()) == BATCHES

    def relaunched(call):
        status, body = call.forward()
        return status, re.sub(rb"<launchTime>\d{4}", b"<launchTime>2099", body)

    target = lab.state["aws_instance.it[3]"]["id"]
    ec2.modify_instance_attribute(InstanceId=target, UserData={"Value": b"\xff binary"})
    front.on("DescribeInstances", relaunched)
    assert lab.drift() == {"aws_instance.it[3]"}
    front.take()
    # Until it is healed, the drift is reported from memory.
    assert lab.drift() == {"aws_instance.it[3]"}
    assert Counter(front.take()) == BATCHES
    lab.apply()
    assert not lab.drift()


def test_spot_checks_get_round_to_every_instance(lab, ec2):
    lab.apply(FLEET % 'user_data = "#!/bin/sh"')
    for attributes in lab.state.values():
        if "ami" in attributes:
            ec2.modify_instance_attribute(InstanceId=attributes["id"], UserData={"Value": b"#!"})
    assert [len(lab.drift()) for _ in range(3)] == [2, 4, 6]


@pytest.mark.parametrize(
    ("argument", "change"),
    [
        ("disable_api_termination = true", {"DisableApiTermination": {"Value": False}}),
        ("disable_api_stop = false", {"DisableApiStop": {"Value": True}}),
        ("", {"SourceDestCheck": {"Value": False}}),
        ("", {"InstanceType": {"Value": "t3.large"}}),
        (
            "root_block_device {}",
            {
                "BlockDeviceMappings": [
                    {"DeviceName": "/dev/sda1", "Ebs": {"DeleteOnTermination": False}}
                ]
            },
        ),
    ],
)
def test_drift_on_an_argument_is_found_and_healed(lab, ec2, server, argument, change):
    lab.apply(server % argument)
    ec2.modify_instance_attribute(InstanceId=lab.state["aws_instance.it"]["id"], **change)
    assert lab.drift() == {"aws_instance.it"}
    assert not lab.apply().diagnostics
    assert not actions(lab.plan())


def test_an_attribute_that_is_only_referred_to_is_kept_fresh(lab, ec2, server):
    lab.apply(server % "" + 'output "o" { value = aws_instance.it.disable_api_stop }')
    target = lab.state["aws_instance.it"]["id"]
    ec2.modify_instance_attribute(InstanceId=target, DisableApiStop={"Value": True})
    assert [change.after for change in lab.plan().outputs] == [True]


def test_a_stopped_instance_is_not_replaced_for_its_lost_address(lab, front, ec2, server):
    lab.apply(server % "associate_public_ip_address = true")
    ec2.stop_instances(InstanceIds=[lab.state["aws_instance.it"]["id"]])

    def without_address(call):
        status, body = call.forward()
        return status, re.sub(rb"<association/>|<association>.*?</association>", b"", body)

    front.on("DescribeInstances", without_address)
    assert not actions(lab.plan())


def test_one_stop_serves_a_new_type_and_new_user_data(lab, front, server):
    lab.apply(server % 'user_data = "#!/bin/one"')
    front.take()
    lab.apply((server % 'user_data = "#!/bin/two"').replace("t3.micro", "t3.small"))
    assert [action for action in front.take() if not action.startswith("Describe")] == [
        "StopInstances",
        "ModifyInstanceAttribute",
        "ModifyInstanceAttribute",
        "StartInstances",
    ]


def test_a_refused_resize_leaves_the_instance_running_as_it_was(lab, front, server):
    lab.apply(server % "")
    front.on("ModifyInstanceAttribute", refusal("Unsupported"))
    lab.apply((server % "").replace("t3.micro", "t3.small"), fails=True)
    stored = lab.state["aws_instance.it"]
    assert (stored["instance_state"], stored["instance_type"]) == ("running", "t3.micro")


def test_another_architecture_replaces(lab, server):
    lab.apply(server % "")
    plan = lab.plan((server % "").replace("t3.micro", "t4g.micro"))
    assert actions(plan) == {"aws_instance.it": "delete-then-create"}


def test_the_same_user_data_in_another_spelling_stops_nothing(lab, front, server):
    lab.apply(server % 'user_data = "#!/bin/sh"')
    assert not actions(lab.plan(server % 'user_data = "IyEvYmluL3No"'))
    lab.apply(server % 'user_data_base64 = "IyEvYmluL3No"')
    lab.apply(server % 'user_data = "#!/bin/sh"')
    assert not front.sent("StopInstances") and not actions(lab.plan())


def test_what_moto_cannot_do_is_asked_of_aws_rightly(lab, front, server):
    """botocore checks each call against the service model before it is sent."""
    template = server % "monitoring = %s\ninstance_initiated_shutdown_behavior = %s\n%s"
    lab.apply(template % ("false", '"stop"', "root_block_device {}"))
    front.on("DescribeVolumesMod.*", refusal("InvalidVolumeModification.NotFound"), times=2)
    done = "<item><modificationState>optimizing</modificationState></item>"
    front.on(
        "DescribeVolumesMod.*", answer(f"<volumeModificationSet>{done}</volumeModificationSet>")
    )
    front.on("MonitorInstances|Modify.*", answer())
    root = 'root_block_device {\nvolume_type = "gp3"\niops = 4000\nthroughput = 200\n}'
    (warning,) = lab.apply(template % ("true", '"terminate"', root)).diagnostics
    assert "not visible yet" in warning.summary
    assert front.sent("MonitorInstances")
    modified = front.sent("ModifyInstanceAttribute")[-1]
    assert modified["InstanceInitiatedShutdownBehavior.Value"] == "terminate"
    asked = {"VolumeType": "gp3", "Iops": "4000", "Throughput": "200"}
    assert asked.items() <= front.sent("ModifyVolume")[0].items()


def test_tags_move_between_the_root_volume_and_volume_tags(lab, ec2, server):
    defaults = 'provider "aws" {\ndefault_tags {\ntags = { team = "a" }\n}\n}\n'
    for arguments, expected in [
        ('root_block_device {\ntags = { root = "1" }\n}', {"team", "root"}),
        ('root_block_device {}\nvolume_tags = { all = "1" }', {"team", "all"}),
        ("root_block_device {}", {"team"}),
    ]:
        assert not lab.apply(defaults + server % arguments).diagnostics
        assert {tag["Key"] for tag in ec2.describe_volumes()["Volumes"][0]["Tags"]} == expected
        assert not actions(lab.plan())


def test_new_default_tags_are_a_change_and_not_drift(lab):
    text = 'provider "aws" {\ndefault_tags {\ntags = { team = "%s" }\n}\n}\n'
    text += 'resource "aws_internet_gateway" "it" {}'
    lab.apply(text % "a")
    assert actions(lab.plan(text % "b")) == {"aws_internet_gateway.it": "update"}
    assert not lab.drift()


def test_another_key_under_the_same_name_is_drift(lab, ec2, new_key):
    lab.apply(f'resource "aws_key_pair" "it" {{\nkey_name = "k"\npublic_key = "{new_key()}"\n}}')
    ec2.delete_key_pair(KeyName="k")
    ec2.import_key_pair(KeyName="k", PublicKeyMaterial=new_key().encode())
    assert lab.drift() == {"aws_key_pair.it"}
    assert actions(lab.plan()) == {"aws_key_pair.it": "delete-then-create"}


def test_deleted_network_objects_are_made_again(lab, ec2):
    lab.apply("""
        resource "aws_vpc" "it" { cidr_block = "10.0.0.0/16" }
        resource "aws_subnet" "it" {
          vpc_id     = aws_vpc.it.id
          cidr_block = "10.0.0.0/24"
        }
        resource "aws_route_table" "it" { vpc_id = aws_vpc.it.id }
        resource "aws_security_group" "it" { vpc_id = aws_vpc.it.id }
    """)
    ids = {address.removesuffix(".it"): each["id"] for address, each in lab.state.items()}
    ec2.delete_subnet(SubnetId=ids["aws_subnet"])
    ec2.delete_route_table(RouteTableId=ids["aws_route_table"])
    ec2.delete_security_group(GroupId=ids["aws_security_group"])
    ec2.delete_vpc(VpcId=ids["aws_vpc"])
    assert lab.drift() == set(lab.addresses)
    lab.apply()
    assert not actions(lab.plan())


def test_an_uncovered_attribute_that_changed_outside_is_reported(lab, ec2):
    lab.apply('resource "aws_vpc" "it" { cidr_block = "10.0.0.0/16" }')
    target = lab.state["aws_vpc.it"]["id"]
    ec2.associate_vpc_cidr_block(VpcId=target, AmazonProvidedIpv6CidrBlock=True)
    plan = lab.plan()
    assert not actions(plan)
    assert "assign_generated_ipv6_cidr_block" in plan.warnings[0].detail


def test_a_tag_that_fsx_depends_on_is_left_on_a_route_table(lab, ec2):
    default = ec2.describe_vpcs()["Vpcs"][0]["VpcId"]
    lab.apply(f'resource "aws_route_table" "it" {{ vpc_id = "{default}" }}')
    tags = [{"Key": "AmazonFSx", "Value": "ManagedByAmazonFSx"}]
    ec2.create_tags(Resources=[lab.state["aws_route_table.it"]["id"]], Tags=tags)
    assert not actions(lab.plan())


@pytest.mark.parametrize(
    "arguments",
    [
        "security_groups = [aws_security_group.it.name]",
        "security_groups = [aws_security_group.it.id]",
        'key_name = ""\nvpc_security_group_ids = []\ntags = { a = null }\nuser_data = ""',
    ],
)
def test_other_spellings_settle(lab, server, arguments):
    assert not lab.apply(server % arguments + 'resource "aws_security_group" "it" {}').diagnostics
    assert not actions(lab.plan())


def test_groups_are_set_on_the_interface_when_there_are_several(lab, front, server):
    text = server % "vpc_security_group_ids = [aws_security_group.it[%d].id]"
    text += 'resource "aws_security_group" "it" { count = 2 }'
    lab.apply(text % 0)
    several = refusal("InvalidInstanceID", message="There are multiple interfaces attached")
    front.on("ModifyInstanceAttribute", several)
    lab.apply(text % 1)
    (call,) = front.sent("ModifyNetworkInterfaceAttribute")
    assert call["SecurityGroupId.1"] == lab.state["aws_security_group.it[1]"]["id"]


def test_only_force_destroy_lifts_the_protection(lab, ec2, server):
    lab.apply(server % "disable_api_termination = true")
    result = lab.apply(mode=PlanMode.DESTROY, fails=True)
    assert "protected" in str(result.diagnostics[0])
    lab.apply(server % "disable_api_termination = true\nforce_destroy = true")
    lab.apply(mode=PlanMode.DESTROY)
    assert not lab.addresses
