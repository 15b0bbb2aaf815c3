"""What the built-in serves, what it leaves to the plugin, and what it rejects by itself."""

import subprocess
import sys

import pytest
from msgspec import structs

from reconciler.configuration.loader import Loader
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.providers.aws.builtin import Aws
from reconciler.providers.aws.catalog import SCHEMA
from reconciler.providers.usage import usages
from tests.rigs.plugins import real_mirror, requiring

AWS = ProviderAddress.implied("aws")
SERVER = 'resource "aws_instance" "it" {\nami = "ami-1"\ninstance_type = "t3.micro"\n%s\n}'
GROUP = 'resource "aws_security_group" "it" {\n%s\n}'
RULE = GROUP % "ingress {\nfrom_port = 1\nto_port = 1\n%s\n}"
DESCRIBED = (
    'egress {\nprotocol = "tcp"\nfrom_port = 1\nto_port = 1\nself = true\ndescription = "%s"\n}\n'
)
TABLE = 'resource "aws_route_table" "it" {\nvpc_id = "v"\n%s\n}'
ROUTE = 'route {\ncidr_block = "0.0.0.0/0"\ngateway_id = "%s"\n}\n'


def unsupported_reason(site, text, stored=()):
    site.write(text)
    configuration = Loader(site.directory, site.root / "private", site.root / "cache", {}).load()
    (usage,) = usages(configuration, {AWS: frozenset(stored)})
    return Aws.unsupported_reason(usage)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('resource "aws_s3_bucket" "it" {}', "aws_s3_bucket"),
        ('data "aws_instance" "it" {}', "data source aws_instance"),
        (SERVER % "hibernation = true", "hibernation of aws_instance"),
        (SERVER % 'region = "eu-west-1"', "region of aws_instance"),
        (SERVER % "cpu_options {}", "cpu_options"),
        (SERVER % 'dynamic "ebs_block_device" {\nfor_each = []\ncontent {}\n}', "ebs_block_device"),
        (SERVER % "root_block_device {\ntags_all = {}\n}", "root_block_device.tags_all"),
        (
            SERVER % 'dynamic "root_block_device" {\nfor_each = []\ncontent { tags_all = {} }\n}',
            "root_block_device.tags_all",
        ),
        ('provider "aws" { use_fips_endpoint = true }', "setting use_fips_endpoint"),
        ('provider "aws" {\nendpoints { ec3 = "x" }\n}', "setting endpoints.ec3"),
        (requiring("hashicorp/aws", "~> 5.0"), 'requires "~> 5.0"'),
        (requiring("hashicorp/aws", ">= 6.47"), "6.0.0 to 6.46.0"),
    ],
)
def test_what_is_not_built_in_goes_to_the_plugin(site, text, cause):
    assert cause in unsupported_reason(site, text)


def test_so_does_a_tag_policy_that_the_environment_turns_on(lab):
    lab.stack = structs.replace(lab.stack, provider_choices={"aws": "builtin"})
    lab.restart()
    lab.site.environment["TF_AWS_TAG_POLICY_COMPLIANCE"] = "disabled"
    lab.plan(GROUP % "")
    lab.site.environment["TF_AWS_TAG_POLICY_COMPLIANCE"] = "error"
    with pytest.raises(DiagnosticError, match="TF_AWS_TAG_POLICY_COMPLIANCE is not built in"):
        lab.plan()


def test_so_does_a_stack_whose_state_holds_another_type(site):
    assert "aws_eip" in unsupported_reason(site, SERVER % "", stored=["aws_eip", "aws_instance"])
    assert not unsupported_reason(site, SERVER % "", stored=["aws_ami", "aws_instance"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('data "aws_subnet_ids" "it" { vpc_id = "vpc-1" }', 'Use data "aws_subnets"'),
        (GROUP % "ingress = { from_port = 22 }", 'without the "=": ingress { ... }'),
        ('data "aws_ami" "it" { most_recent = true }', 'owners = ["amazon"]'),
        ('data "aws_ami" "it" { name_regex = "(" }', "regular expression"),
        (SERVER % "user_dat = 1", 'Did you mean "user_data"'),
        (SERVER % 'user_data = "#"\nuser_data_base64 = "AAAA"', "not both"),
        (SERVER % 'user_data_base64 = "#!/bin/sh"', "base64encode"),
        (SERVER % f'user_data = "{"é" * 8193}"', "16,384 bytes"),
        (SERVER % 'metadata_options { http_tokens = "yes" }', '"optional", "required"'),
        (SERVER % "root_block_device { volume_size = 8.5 }", "whole number"),
        (SERVER % 'root_block_device {\nvolume_type = "gp2"\niops = 1\n}', "only to gp3"),
        (SERVER % 'timeouts { create = "soon" }', "duration"),
        ('resource "aws_instance" "it" { ami = "ami-1" }', 'Set "instance_type"'),
        (RULE % "", 'Set "protocol"'),
        (RULE % 'protocol = "-1"', "to_port to 0"),
        (RULE % 'protocol = "tcp"\ncidr_blocks = ["10.0.0.1/8"]', "host bits"),
        (RULE % 'protocol = "tcp"\ncidr_blocks = [null]', "free of nulls"),
        (GROUP % (DESCRIBED % "a" + DESCRIBED % "b"), "different descriptions"),
        (TABLE % (ROUTE % "a" + ROUTE % "b"), "same destination"),
        (GROUP % 'name = "sg-1"', 'not begin with "sg-"'),
        ('resource "aws_vpc" "it" { cidr_block = "10.0.0.0/8" }', "from /16 to /28"),
        (TABLE % "route {}", "one of cidr_block"),
        ('resource "aws_route_table_association" "it" { route_table_id = "r" }', '"gateway_id"'),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_is_rejected_with_its_fix_and_its_place(lab, text, said):
    with pytest.raises(DiagnosticError) as caught:
        lab.plan(text)
    matching = [each for each in caught.value.diagnostics if said in str(each)]
    assert len(matching) == 1, caught.value
    assert matching[0].range.file.name == "main.tf"


def test_functions_need_no_plugin(lab):
    lab.apply(
        requiring("hashicorp/aws")
        + """
        output "it" {
          value = [
            provider::aws::arn_parse("arn:aws:s3:::a:b").resource,
            provider::aws::arn_build("aws", "iam", "", "1", "role/r"),
            provider::aws::trim_iam_role_path("arn:aws:iam::1:role/a/b/r"),
            provider::aws::user_agent("tool", "1.0", "note"),
          ]
        }
        """
    )
    role = "arn:aws:iam::1:role/r"
    assert lab.plan().outputs[0].after == ["a:b", role, role, "tool/1.0 (note)"]


def test_validation_does_not_import_botocore(site):
    site.write(SERVER % "")
    code = (
        "import atexit, sys; from reconciler.cli import main; "
        "atexit.register(lambda: print('botocore' in sys.modules)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "validate"],
        cwd=site.directory,
        env=site.environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False"), done.stderr


def test_the_schemas_are_the_real_providers(site, host):
    def shape(block):
        # The older SDK lists `id` as optional everywhere, and then refuses it.
        flags = {
            name: (each.type, each.required, each.optional or name == "id", each.computed)
            for name, each in block.attributes.items()
        }
        return flags, {n: (b.nesting, b.max_items, shape(b.block)) for n, b in block.blocks.items()}

    site.mirrors(real_mirror("aws"))
    site.write(SERVER % "")
    real = site.open(host, choices={"aws": "plugin"}).schema(AWS)
    for ours, theirs in (
        (SCHEMA.resources, real.resources),
        (SCHEMA.data_sources, real.data_sources),
    ):
        for name, schema in ours.items():
            assert schema.version == theirs[name].version
            assert shape(schema.block) == shape(theirs[name].block), name
    assert shape(SCHEMA.config)[0] == shape(real.config)[0]
    assert shape(SCHEMA.meta) == shape(real.meta)
    for name, nested in real.config.blocks.items():
        ours, theirs = shape(SCHEMA.config.blocks[name].block)[0], shape(nested.block)[0]
        assert ours.items() <= theirs.items() if name == "endpoints" else ours == theirs
