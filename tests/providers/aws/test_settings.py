"""The provider block, and whose credentials a stack uses."""

import re

import pytest

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.aws_front import refusal
from tests.rigs.engine import actions

GATEWAY = 'resource "aws_internet_gateway" "it" {}\n'
ROLE = "arn:aws:iam::210987654321:role/deploy"


def provider(settings):
    return f'provider "aws" {{\n{settings}\n}}\n'


def keys(front, action="DescribeInternetGateways"):
    return {call.key for call in front.sent(action)}


def test_a_stack_uses_its_own_credentials_and_not_the_process_s(lab, front, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "daemon")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "daemon")
    lab.apply(GATEWAY)
    assert keys(front) == {"testing"}
    del lab.site.environment["AWS_ACCESS_KEY_ID"]
    with pytest.raises(DiagnosticError, match="No AWS credentials"):
        lab.plan()


def test_a_rewritten_credentials_file_is_read_again(lab, front):
    settings = provider('profile = "ops"\nshared_credentials_files = ["keys"]')
    for key in ("first", "the-second"):
        lab.write(f"[ops]\naws_access_key_id = {key}\naws_secret_access_key = x\n", "keys")
        front.take()
        lab.apply(settings + GATEWAY)
        assert keys(front) == {key}


def test_the_provider_is_configured_anew_only_after_a_change_upstream(lab, front):
    def configures(version):
        upstream = f'resource "terraform_data" "role" {{ triggers_replace = {version} }}\n'
        settings = provider("max_retries = terraform_data.role.triggers_replace * 0 + 3")
        lab.apply(upstream + settings + GATEWAY)
        front.take()
        lab.plan()
        return "GetCallerIdentity" in front.take()

    assert [configures(version) for version in (1, 1, 2)] == [False, False, True]


def test_refused_credentials_are_looked_up_again(lab, front):
    lab.apply(GATEWAY)
    front.on("DescribeInternetGateways", refusal("AuthFailure", 401), times=1)
    with pytest.raises(DiagnosticError, match="AuthFailure"):
        lab.plan()
    front.take()
    lab.plan()
    assert "GetCallerIdentity" in front.take()


def test_a_role_is_assumed_once_and_again_when_it_runs_out(lab, front):
    text = provider(f'assume_role {{\nrole_arn = "{ROLE}"\nduration = "1h"\nexternal_id = "xy"\n}}')
    front.on("AssumeRole", lambda call: call.forward(DurationSeconds="1"), times=1)
    lab.apply(text + GATEWAY)
    assert lab.state["aws_internet_gateway.it"]["owner_id"] == "210987654321"
    first, _ = front.sent("AssumeRole")
    assert {"DurationSeconds": "3600", "ExternalId": "xy"}.items() <= first.items()
    front.take()
    assert not actions(lab.plan())
    assert front.take() == ["DescribeInternetGateways"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("TF_AWS_WEB_IDENTITY_TOKEN", "signed"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")],
)
def test_a_web_identity_takes_its_token_from_the_environment(lab, front, variable, value):
    lab.write("signed\n", "token")
    lab.site.environment[variable] = value
    lab.plan(provider(f'assume_role_with_web_identity {{ role_arn = "{ROLE}" }}') + GATEWAY)
    (call,) = front.sent("AssumeRoleWithWebIdentity")
    assert (call["RoleArn"], call["WebIdentityToken"]) == (ROLE, "signed")


def test_blank_settings_count_as_unset(lab, front):
    front.on("CreateInternetGateway", refusal("RequestLimitExceeded", 503), times=2)
    lab.apply(provider("max_retries = 0\nassume_role_with_web_identity {}") + GATEWAY)
    assert keys(front) == {"testing"}


def test_aliases_have_their_own_regions_and_a_new_region_replaces(lab, moto):
    def gateways(region):
        return len(moto.client("ec2", region).describe_internet_gateways()["InternetGateways"])

    text = provider('alias = "far"\nregion = "%s"') + GATEWAY
    text += 'resource "aws_internet_gateway" "far" { provider = aws.far }'
    lab.apply(text % "eu-west-1")
    assert (gateways("us-east-1"), gateways("eu-west-1")) == (1, 1)
    assert actions(lab.plan(text % "eu-west-2")) == {
        "aws_internet_gateway.far": "delete-then-create"
    }
    lab.apply()
    assert (gateways("eu-west-1"), gateways("eu-west-2")) == (0, 1)


def test_endpoints_beat_the_environment(lab, front, moto):
    lab.apply(provider(f'endpoints {{\nec2 = "{moto.endpoint}"\ns3 = "unused"\n}}') + GATEWAY)
    assert front.take() == ["GetCallerIdentity"]


def test_default_tags_may_be_unknown_and_come_from_the_environment(lab):
    lab.site.environment["TF_AWS_DEFAULT_TAGS_site"] = "lab"
    text = provider("default_tags {\ntags = { run = terraform_data.it.id }\n}")
    lab.apply(text + GATEWAY + 'resource "terraform_data" "it" {}')
    expected = {"site": "lab", "run": lab.state["terraform_data.it"]["id"]}
    assert lab.state["aws_internet_gateway.it"]["tags_all"] == expected
    assert not actions(lab.plan())


def test_an_object_is_imported_by_its_identity(lab, ec2):
    made = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    lab.apply(
        GATEWAY + f'import {{\nto = aws_internet_gateway.it\nidentity = {{ id = "{made}" }}\n}}'
    )
    (stored,) = lab.engine.store().read().state.objects.values()
    assert stored.identity == {"account_id": "123456789012", "id": made, "region": "us-east-1"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('allowed_account_ids = ["111111111111"]', "allowed_account_ids rules out"),
        ('forbidden_account_ids = ["123456789012"]', "forbidden_account_ids rules out"),
        ('region = "moon"', "Invalid AWS region"),
        ('profile = "absent"', "(absent) could not be found"),
        ('access_key = "alone"', "both access_key and secret_key"),
        ('assume_role { duration = "1m" }', "from 15m to 12h"),
        (f'assume_role_with_web_identity {{ role_arn = "{ROLE}" }}', "which web identity token"),
        ("region = terraform_data.it.id", "not known yet"),
    ],
)
def test_a_wrong_setting_stops_the_plan_before_any_call_to_ec2(lab, front, settings, said):
    with pytest.raises(DiagnosticError, match=re.escape(said)):
        lab.plan(provider(settings) + GATEWAY + 'resource "terraform_data" "it" {}')
    assert set(front.take()) <= {"GetCallerIdentity"}


def test_a_null_tag_does_not_narrow_a_data_source(lab, ec2):
    made = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    ec2.create_tags(Resources=[made], Tags=[{"Key": "team", "Value": "web"}])
    lab.apply('data "aws_vpc" "it" { tags = { team = "web", stage = null } }')
    assert lab.state["data.aws_vpc.it"]["id"] == made
