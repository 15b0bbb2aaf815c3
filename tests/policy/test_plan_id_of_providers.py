"""A plan's id covers where the changes are made, but not the credentials that are used."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from reconciler.configuration.inputs import Assignment, VariableValue
from reconciler.engine.plan import PlanOptions
from reconciler.policy.model import PolicyContext
from reconciler.policy.plan_id import fingerprint, plan_id
from tests.rigs.engine import Lab

VPC = 'resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16" }\n'


@pytest.fixture
def names(tmp_path, aws):
    """Gives the id and the fingerprint of a plan, which a new engine has to agree with."""

    def of(arguments, rest="", files=None, inputs=(), env=None, workspace="default", **options):
        for name, text in (files or {}).items():
            lab.write(text, name)
        lab.write(f'{VPC}provider "aws" {{\n{arguments}\n}}\n{rest}')
        environment = aws.environment | (env or {})
        stack = replace(lab.stack, inputs=inputs, environment=environment, workspace=workspace)
        lab.stack = lab.engine.stack = stack
        with closing(lab.cold_engine()) as cold:
            plans = [engine.plan(PlanOptions(**options)) for engine in (lab.engine, cold)]
        context = PolicyContext(
            stack="app", key=b"d", stack_key=b"k", now=plans[0].time, directory=lab.path
        )
        (found,) = {(plan_id(plan, context), fingerprint(plan, context)) for plan in plans}
        return found

    source = tmp_path / "source"
    with closing(Lab(source / "app", source_root=source, digest_key=b"k")) as lab:
        yield of


VARIABLE = 'variable "v" { default = "first" }\n'
WAYS_TO_WRITE = {
    "argument": lambda text: {"arguments": f'token = "{text}"'},
    "local": lambda text: {"rest": f'locals {{ v = "{text}" }}', "arguments": "token = local.v"},
    "default": lambda text: {"rest": VARIABLE.replace("first", text)},
    "variable file": lambda text: {"files": {"a.auto.tfvars": f'v = "{text}"'}},
    "setting": lambda text: {"inputs": [VariableValue("v", text)]},
    "flag": lambda text: {"inputs": [Assignment("v", text)], "variables": ("v",)},
    "workspace": lambda text: {"arguments": "token = terraform.workspace", "workspace": text},
    "file": lambda text: {
        "arguments": 'token = yamldecode(file("../accounts.yaml")).app',
        "files": {"../accounts.yaml": f"app: {text}"},
    },
    "module": lambda text: {
        "arguments": "token = module.m.v",
        "rest": 'module "m" { source = "./m" }',
        "files": {"m/main.tf": f'output "v" {{ value = "{text}" }}'},
    },
    "data source": lambda text: {
        "arguments": "token = data.local_file.a.content",
        "rest": f'data "local_file" "a" {{ filename = "../../{text}" }}',
        "files": {f"../../{text}": "the same"},
    },
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE)
def test_what_is_written_counts_even_if_it_only_chooses_credentials(names, way):
    usual = {"arguments": "token = var.v", "rest": VARIABLE}
    first, second = (names(**usual | WAYS_TO_WRITE[way](text)) for text in ("first", "second"))
    assert first[0] != second[0] and first[1] != second[1]


def test_credentials_that_rotate_do_not_count(names):
    def rotated(token):
        arguments = "token = data.local_file.a.content\naccess_key = var.v\nsecret_key = var.w"
        rest = f'{VARIABLE}variable "w" {{}}\ndata "local_file" "a" {{ filename = "../../t" }}'
        env = {"TF_VAR_w": token, "AWS_SESSION_TOKEN": token}
        return names(arguments, rest, {"../../t": token}, [Assignment("v", token)], env)

    assert rotated("first-token") == rotated("second-token")


WAYS_TO_REDIRECT = {
    "environment": lambda url: {"arguments": "", "env": {"AWS_ENDPOINT_URL_EC2": url}},
    "variable": lambda url: {"rest": VARIABLE, "env": {"TF_VAR_v": url}},
    "data source": lambda url: {
        "arguments": "endpoints { ec2 = data.local_file.a.content }",
        "rest": 'data "local_file" "a" { filename = "../../url" }',
        "files": {"../../url": url},
    },
}


@pytest.mark.parametrize("way", WAYS_TO_REDIRECT)
def test_a_redirection_from_outside_the_source_counts_for_the_id_alone(names, aws, way):
    first, second = (
        names(**{"arguments": "endpoints { ec2 = var.v }"} | WAYS_TO_REDIRECT[way](url))
        for url in (aws.endpoint, aws.endpoint.replace("127.0.0.1", "localhost"))
    )
    assert first[0] != second[0] and first[1] == second[1]


def test_the_environment_of_a_preview_may_replace_a_default(names):
    block = "token = var.v", VARIABLE
    assert names(*block) == names(*block, env={"TF_VAR_v": "read-only"})


def test_leaving_a_variable_to_the_environment_counts(names):
    def with_file(text):
        return names("token = var.v", VARIABLE, {"a.auto.tfvars": text}, env={"TF_VAR_v": "other"})

    assert with_file('v = "first"') != with_file("")


def test_what_no_change_depends_on_does_not_count(names):
    def beside(region):
        other = f'provider "aws" {{\nalias = "other"\nregion = "{region}"\n}}\n'
        return names('region = "us-east-1"', f'{other}locals {{ region = "{region}" }}')

    assert beside("eu-west-1") == beside("eu-west-2")
