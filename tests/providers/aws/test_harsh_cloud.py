"""What AWS does and moto does not: paging, limits, throttling, lag, denial and lost answers."""

import re
import threading

import pytest

from reconciler.engine.plan import PlanMode
from reconciler.language.diagnostics import DiagnosticError
from reconciler.providers.aws import client, creations, reading, writing
from reconciler.providers.aws.tags import MARKER
from reconciler.providers.traffic import Traffic
from tests.rigs.aws_front import HANG_UP, answer, refusal
from tests.rigs.engine import actions

VPC = 'resource "aws_vpc" "it" {\n  cidr_block = "10.0.0.0/16"\n}\n'
GROUP = """
resource "aws_security_group" "it" {
  name = "it"
  ingress {
    protocol    = "tcp"
    from_port   = 80
    to_port     = 80
    cidr_blocks = ["10.0.0.0/8"]
  }
}
"""
SERVER = """
resource "aws_instance" "it" {
  ami           = "ami-12345678"
  instance_type = "m5.large"
}
"""
NO_GROUPS = answer("<securityGroupInfo/>")


def vpcs(ec2):
    return [vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]]


def servers(ec2):
    found = [i for each in ec2.describe_instances()["Reservations"] for i in each["Instances"]]
    return [each for each in found if each["State"]["Name"] != "terminated"]


def lose_answer(call):
    call.forward()
    return HANG_UP


def test_more_objects_than_a_filter_holds_are_read_in_parts(lab, front):
    lab.apply('resource "aws_internet_gateway" "it" {\n  count = 210\n}')
    front.take()
    assert not actions(lab.plan())
    assert front.take() == ["DescribeInternetGateways"] * 2


def test_every_page_is_read_even_after_an_empty_one(lab, front):
    lab.apply(GROUP.replace('name = "it"', "count = 2"))
    first, second = (each["id"] for each in lab.state.values())

    def paged(call):
        only = {"one": first, "two": second}.get(call.get("NextToken"))
        if not only:
            return answer("<securityGroupInfo/><nextToken>one</nextToken>")
        status, body = call.forward(**{"Filter.1.Value.1": only, "Filter.1.Value.2": only})
        more = b"<nextToken>two</nextToken>" if only == first else b""
        return status, body.replace(b"<securityGroupInfo>", more + b"<securityGroupInfo>")

    front.on("DescribeSecurityGroups", paged)
    front.take()
    assert not actions(lab.plan())
    assert front.take() == ["DescribeSecurityGroups"] * 3


def test_throttled_calls_are_repeated(lab, front, ec2):
    for action in ("CreateVpc", "DescribeVpcs", "RunInstances", "DeleteTags"):
        front.on(action, refusal("RequestLimitExceeded", 503), times=3)
    lab.apply(VPC + SERVER)
    assert (len(vpcs(ec2)), len(servers(ec2))) == (1, 1)


def test_a_plan_counts_its_calls_and_says_if_it_was_throttled(lab, front):
    lab.apply(GROUP)
    for times in (1, 0):
        front.on("DescribeSecurityGroups", refusal("RequestLimitExceeded", 503), times=times)
        front.take()
        lab.plan()
        expected = Traffic(len(front.take()) - times, throttled=bool(times))
        assert list(lab.engine.traffic.values()) == [expected]


def test_max_retries_bounds_the_repeats(lab, front):
    lab.apply('provider "aws" {\n  max_retries = 2\n}\n' + GROUP)
    front.on("DescribeSecurityGroups", refusal("RequestLimitExceeded", 503))
    front.take()
    with pytest.raises(DiagnosticError, match="throttled"):
        lab.plan()
    assert len(front.take()) == 3


@pytest.mark.parametrize(
    "reply",
    [refusal("UnauthorizedOperation", 403), refusal("InternalError", 500), HANG_UP, answer()],
    ids=["denied", "broken", "cut off", "not from AWS"],
)
def test_a_read_that_fails_is_never_a_deletion(lab, front, reply):
    lab.apply(GROUP + SERVER)
    for action in ("DescribeSecurityGroups", "DescribeInstances", "DescribeVolumes"):
        front.behave()
        front.on(action, reply)
        with pytest.raises(DiagnosticError, match=action):
            lab.plan()
    front.behave()
    assert not actions(lab.plan())


def test_objects_are_read_by_id_while_filters_fail(lab, front, ec2, new_key):
    def disrupted(call):
        return refusal("Unavailable", 503) if "Filter.1.Name" in call else None

    front.on("Describe(Instances|Volumes|SecurityGroups|KeyPairs|InternetGateways)", disrupted)
    others = f"""
        resource "aws_key_pair" "it" {{ public_key = "{new_key()}" }}
        resource "aws_internet_gateway" "it" {{ count = 5 }}
    """
    lab.apply(GROUP + SERVER + others)
    lab.apply(GROUP + SERVER.replace("m5.large", "m5.xlarge") + others)
    assert not actions(lab.plan())
    ec2.delete_internet_gateway(InternetGatewayId=lab.state["aws_internet_gateway.it[3]"]["id"])
    assert actions(lab.plan()) == {"aws_internet_gateway.it[3]": "create"}
    lab.apply(mode=PlanMode.DESTROY)


def test_a_new_object_is_waited_for_and_then_not_given_up_on(lab, front, monkeypatch):
    monkeypatch.setattr(reading, "NOT_FOUND_SECONDS", 60)
    monkeypatch.setattr(writing, "CONVERGENCE_SECONDS", 60)
    front.on("DescribeSecurityGroups", NO_GROUPS, times=3)

    def not_yet(call):
        front.on("DescribeSecurityGroups", NO_GROUPS, times=1)
        return refusal("InvalidGroup.NotFound", message=f"'{call['GroupId']}' does not exist")

    front.on("AuthorizeSecurityGroupIngress", not_yet, times=2)
    assert not lab.apply(GROUP).diagnostics
    lab.restart()
    front.on("DescribeSecurityGroups", NO_GROUPS, times=3)
    assert not actions(lab.plan())


def test_the_default_egress_rule_is_removed_even_if_it_shows_up_late(lab, front, ec2):
    def without_egress(call):
        status, body = call.forward()
        return status, re.sub(rb"<ipPermissionsEgress>.*</ipPermissionsEgress>", b"", body)

    front.on("DescribeSecurityGroups", without_egress, times=3)
    lab.apply(GROUP)
    (group,) = ec2.describe_security_groups(GroupNames=["it"])["SecurityGroups"]
    assert group["IpPermissionsEgress"] == []


def test_a_stale_read_after_an_update_is_not_stored(lab, front, monkeypatch):
    monkeypatch.setattr(writing, "CONVERGENCE_SECONDS", 60)
    lab.apply(VPC)
    old = front.sent("DescribeVpcs")[-1].forward()
    front.on("CreateTags", lambda call: front.on("DescribeVpcs", old, times=3))
    lab.apply(VPC.replace("}", 'tags = { Name = "new" }\n}'))
    assert lab.state["aws_vpc.it"]["tags"] == {"Name": "new"}


def in_state(name):
    def react(call):
        status, body = call.forward()
        return status, re.sub(rb"<name>(running|terminated)<", f"<name>{name}<".encode(), body)

    return react


def test_an_instance_is_awaited_until_it_runs_and_until_it_is_gone(lab, front):
    front.on("DescribeInstances", in_state("pending"), times=3)
    lab.apply(SERVER)
    assert lab.state["aws_instance.it"]["instance_state"] == "running"
    plan = lab.plan(mode=PlanMode.DESTROY)
    front.on("DescribeInstances", in_state("shutting-down"), times=3)
    front.take()
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert front.take() == ["TerminateInstances", *["DescribeInstances"] * 4]


@pytest.mark.parametrize(("state", "said"), [("pending", "Timed out"), ("terminated", "launched")])
def test_an_instance_that_never_runs_is_kept_as_tainted(lab, front, ec2, state, said):
    front.on("DescribeInstances", in_state(state))
    result = lab.apply(SERVER.replace("}", 'timeouts { create = "50ms" }\n}'), fails=True)
    assert said in str(result.diagnostics[0])
    assert lab.state["aws_instance.it"]["id"] == servers(ec2)[0]["InstanceId"]
    front.behave()
    assert actions(lab.plan()) == {"aws_instance.it": "delete-then-create"}


@pytest.mark.parametrize("reply", [refusal("Unavailable", 503), answer()], ids=["503", "empty"])
def test_each_step_of_a_change_outlasts_an_outage(lab, front, monkeypatch, reply):
    monkeypatch.setattr(client, "FAILED_RETRIES", 0)

    def outage(call):
        for action in ("DescribeInstances", "DescribeVolumes"):
            front.on(action, reply, times=3)

    front.on("RunInstances|StopInstances|TerminateInstances", outage)
    assert not lab.apply(SERVER).diagnostics
    assert not lab.apply(SERVER.replace("m5.large", "m5.xlarge")).diagnostics
    assert not lab.apply(mode=PlanMode.DESTROY).diagnostics


def test_an_outage_that_lasts_ends_a_wait_at_its_timeout(lab, front):
    front.on("DescribeInstances", refusal("Unavailable", 503))
    result = lab.apply(SERVER.replace("}", 'timeouts { create = "50ms" }\n}'), fails=True)
    assert "Unavailable" in str(result.diagnostics[0])
    assert lab.addresses == ["aws_instance.it"]


def test_a_rule_is_revoked_even_if_the_answer_is_lost(lab, front):
    lab.apply(GROUP)
    front.on("RevokeSecurityGroupIngress", lose_answer, times=1)
    assert not lab.apply(GROUP.replace("80", "81")).diagnostics


@pytest.mark.parametrize("state", ["failed", "failed-insufficient-capacity"])
def test_a_subnet_that_failed_is_kept_as_tainted(lab, front, state):
    def failed(call):
        status, body = call.forward()
        return status, body.replace(b"<state>available<", f"<state>{state}<".encode())

    front.on("DescribeSubnets", failed)
    subnet = 'resource "aws_subnet" "it" {\nvpc_id = aws_vpc.it.id\ncidr_block = "10.0.1.0/24"\n}'
    assert state in str(lab.apply(VPC + subnet, fails=True).diagnostics[0])
    assert actions(lab.plan()) == {"aws_subnet.it": "delete-then-create"}


@pytest.mark.parametrize(("origin", "is_drift"), [("Advertisement", False), ("CreateRoute", True)])
def test_a_route_from_a_route_server_is_not_drift(lab, front, origin, is_drift):
    def with_route(call):
        status, body = call.forward()
        route = (
            "<item><destinationCidrBlock>192.0.2.0/24</destinationCidrBlock>"
            f"<networkInterfaceId>eni-1</networkInterfaceId><origin>{origin}</origin></item>"
        )
        return status, body.replace(b"<routeSet>", b"<routeSet>" + route.encode())

    lab.apply(VPC + 'resource "aws_route_table" "it" {\nvpc_id = aws_vpc.it.id\nroute = []\n}')
    front.on("DescribeRouteTables", with_route)
    assert bool(actions(lab.plan())) == is_drift


def test_a_route_waits_for_its_target_and_may_be_gone_already(lab, front):
    text = """
        resource "aws_internet_gateway" "it" { vpc_id = aws_vpc.it.id }
        resource "aws_route_table" "it" {
          vpc_id = aws_vpc.it.id
          %s
        }
    """
    route = 'route {\ncidr_block = "0.0.0.0/0"\ngateway_id = aws_internet_gateway.it.id\n}'
    front.on("CreateRoute", refusal("InvalidTransitGatewayID.NotFound"), times=3)
    assert not lab.apply(VPC + text % route).diagnostics
    front.on("DeleteRoute", lambda call: call.forward() and refusal("InvalidRoute.NotFound"))
    assert not lab.apply(VPC + text % "route = []").diagnostics


def test_a_new_profile_is_awaited(lab, front, moto):
    for name in ("old", "new"):
        moto.client("iam").create_instance_profile(InstanceProfileName=name)
    text = SERVER.replace("}", 'iam_instance_profile = "%s"\n}')
    lab.apply(text % "old")
    old = front.sent("DescribeInstances")[-1].forward()
    front.on("ReplaceIam.*", lambda call: front.on("DescribeInstances", old, times=3))
    assert not lab.apply(text % "new").diagnostics


def test_new_metadata_options_are_awaited(lab, front):
    text = SERVER.replace("}", 'metadata_options { http_tokens = "%s" }\n}')
    lab.apply(text % "optional")
    status, body = front.sent("DescribeInstances")[-1].forward()
    pending = status, body.replace(b"<state>applied<", b"<state>pending<")
    front.on("ModifyInstanceMeta.*", lambda call: front.on("DescribeInstances", pending, times=3))
    assert not lab.apply(text % "required").diagnostics


def test_an_abort_ends_a_wait_and_keeps_the_object(lab, front):
    def abort(call):
        threading.Thread(target=lab.engine.abort).start()
        return in_state("pending")(call)

    front.on("DescribeInstances", abort)
    assert "Interrupted" in str(lab.apply(SERVER, fails=True).diagnostics[0])
    assert lab.addresses == ["aws_instance.it"]


def test_a_delete_waits_for_dependents_and_names_them_if_they_stay(lab, front):
    lab.apply(GROUP.replace('name = "it"', 'timeouts { delete = "50ms" }') + VPC)
    front.on("DeleteVpc", refusal("DependencyViolation"), times=3)
    front.on("DeleteSecurityGroup", refusal("DependencyViolation", message="eni-1 uses it"))
    result = lab.apply(mode=PlanMode.DESTROY, fails=True)
    assert "eni-1 uses it" in str(result.diagnostics[0])
    assert lab.addresses == ["aws_security_group.it"]


def test_a_delete_does_not_believe_that_a_visible_object_is_missing(lab, front, ec2):
    lab.apply(VPC)
    front.on("DeleteVpc", refusal("InvalidVpcID.NotFound"), times=2)
    lab.apply(mode=PlanMode.DESTROY)
    assert not vpcs(ec2)


def test_a_profile_that_iam_has_not_spread_yet_is_waited_for(lab, front, ec2):
    lag = refusal("InvalidParameterValue", message="Invalid IAM Instance Profile name")
    front.on("RunInstances", lag, times=2)
    lab.apply(SERVER)
    assert len({call["ClientToken"] for call in front.sent("RunInstances")}) == 1
    assert len(servers(ec2)) == 1


@pytest.mark.parametrize("fault", [lose_answer, HANG_UP], ids=["done", "not done"])
def test_a_create_without_an_answer_makes_one_object(lab, front, ec2, new_key, fault):
    writes = (
        "CreateVpc|CreateSecurityGroup|RunInstances|ImportKeyPair|AuthorizeSecurityGroupIngress"
    )
    for action in writes.split("|"):
        front.on(action, fault, times=1)
    lab.apply(
        VPC + GROUP + SERVER + f'resource "aws_key_pair" "it" {{ public_key = "{new_key()}" }}'
    )
    assert (len(vpcs(ec2)), len(servers(ec2))) == (1, 1)
    assert len(ec2.describe_key_pairs()["KeyPairs"]) == 1
    assert MARKER not in {tag["Key"] for tag in ec2.describe_tags()["Tags"]}
    assert not actions(lab.plan())
    assert not list(lab.stack.private_directory.glob("**/aws-creations/*"))


def test_a_create_that_cannot_be_looked_up_is_settled_by_the_next_plan(lab, front, ec2):
    front.on("CreateVpc", lose_answer)
    front.on("DescribeVpcs", refusal("UnauthorizedOperation", 403))
    lab.apply(VPC, fails=True)
    front.behave()
    assert actions(lab.plan()) == {"aws_vpc.it": "delete-then-create"}
    lab.apply()
    assert len(vpcs(ec2)) == 1


def test_a_policy_that_forbids_our_tag_does_not_stop_a_create(lab, front, ec2):
    denied = refusal("UnauthorizedOperation", 403)
    front.on("CreateVpc", lambda call: denied if MARKER in call.values() else None)
    lab.apply(VPC)
    assert len(vpcs(ec2)) == 1


def test_an_untagged_create_without_an_answer_is_never_repeated(lab, front, ec2):
    front.on("CreateVpc", refusal("UnauthorizedOperation", 403), times=1)
    front.on("CreateVpc", lose_answer)
    lab.apply(VPC, fails=True)
    with pytest.raises(DiagnosticError, match="outcome of a create is unknown"):
        lab.plan()
    assert len(vpcs(ec2)) == 1


@pytest.mark.parametrize(
    ("text", "action", "found"),
    [
        (SERVER, "RunInstances", servers),
        (VPC, "CreateVpc", vpcs),
        (VPC, "DeleteTags", vpcs),
    ],
    ids=["instance", "tagged", "tag already removed"],
)
def test_a_killed_create_is_found_again(lab, front, ec2, text, action, found):
    lab.write(text)
    lab.run_until_killed(front, action, "apply", "-auto-approve")
    (before,) = found(ec2)
    (change,) = lab.plan().pending
    assert change.before["id"] in before.values()
    lab.apply()
    assert len(found(ec2)) == 1 and not actions(lab.plan())


def test_a_lagging_listing_does_not_hide_a_killed_create(lab, front, ec2, monkeypatch):
    monkeypatch.setattr(creations, "APPEARANCE_SECONDS", 600)
    monkeypatch.setattr(client, "FAILED_RETRIES", 0)
    lab.write(SERVER)
    lab.run_until_killed(front, "RunInstances", "apply", "-auto-approve")
    front.on("DescribeInstances", answer("<reservationSet/>"), times=3)
    assert actions(lab.plan()) == {"aws_instance.it": "delete-then-create"}
    token = front.sent("RunInstances")[0]["ClientToken"]
    assert front.sent("DescribeInstances")[0]["Filter.1.Value.1"] == token


@pytest.mark.parametrize("is_listed", [False, True], ids=["invisible", "terminated"])
def test_a_killed_create_is_repeated_with_its_token_until_that_is_used_up(
    lab, front, ec2, is_listed
):
    lab.write(SERVER)
    lab.run_until_killed(front, "RunInstances", "apply", "-auto-approve")
    if is_listed:
        ec2.terminate_instances(InstanceIds=[each["InstanceId"] for each in servers(ec2)])
    else:
        nothing = answer("<reservationSet/>")
        front.on("DescribeInstances", lambda c: nothing if "client-token" in c.values() else None)
    lab.apply()
    first, second = (call["ClientToken"] for call in front.sent("RunInstances"))
    assert (first != second) == is_listed


def test_a_token_that_was_used_with_other_arguments_is_not_forgotten(lab, front, ec2):
    lab.write(SERVER)
    lab.run_until_killed(front, "RunInstances", "apply", "-auto-approve")
    front.on("DescribeInstances", answer("<reservationSet/>"))
    front.on("RunInstances", refusal("IdempotentParameterMismatch", 400))
    lab.apply(fails=True)
    front.behave()
    assert actions(lab.plan()) == {"aws_instance.it": "delete-then-create"}
