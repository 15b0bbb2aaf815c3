"""An image or a key that is named indirectly settles, and a new name still replaces."""

import re

import pytest

from tests.rigs.engine import actions

KEY_ID = "1234abcd-12ab-34cd-56ef-1234567890ab"
KEY = f"arn:aws:kms:us-east-1:123456789012:key/{KEY_ID}"
SERVER = """
resource "aws_instance" "it" {
  ami           = "%s"
  instance_type = "m5.large"
  root_block_device {
    encrypted  = true
    kms_key_id = "%s"
  }
}
"""
REPLACED = {"aws_instance.it": "delete-then-create"}


@pytest.fixture(autouse=True)
def resolving(front, ami):
    def with_key(call):
        status, body = call.forward()
        body = re.sub(rb"<kmsKeyId>.*?</kmsKeyId>", b"", body)
        return status, body.replace(b"<size>", f"<kmsKeyId>{KEY}</kmsKeyId><size>".encode())

    front.on("RunInstances", lambda call: call.forward(ImageId=ami))
    front.on("DescribeImages", lambda call: call.forward(**{"ImageId.1": ami}))
    front.on("DescribeVolumes", with_key)


def test_references_settle_until_they_are_changed(lab, ami):
    assert not lab.apply(SERVER % ("resolve:ssm:/images/web", "alias/disks")).diagnostics
    stored = lab.state["aws_instance.it"]
    assert (stored["ami"], stored["root_block_device"][0]["kms_key_id"]) == (ami, KEY)
    lab.restart()
    plan = lab.plan()
    assert not plan.needs_apply and not plan.warnings
    for key in (KEY, KEY_ID):
        assert not actions(lab.plan(SERVER % (ami, key)))
    assert actions(lab.plan(SERVER % ("resolve:ssm:/images/db", "alias/disks"))) == REPLACED
    assert actions(lab.plan(SERVER % ("resolve:ssm:/images/web", "alias/other"))) == REPLACED


def test_a_reference_in_place_of_an_id_or_of_nothing_replaces(lab, ami):
    lab.apply(SERVER % (ami, ""))
    assert actions(lab.plan(SERVER % ("resolve:ssm:/images/web", ""))) == REPLACED
    assert actions(lab.plan(SERVER % (ami, "alias/disks"))) == REPLACED


def test_an_imported_instance_is_kept_with_a_warning(lab, ec2, ami):
    (made,) = ec2.run_instances(ImageId=ami, InstanceType="m5.large", MinCount=1, MaxCount=1)[
        "Instances"
    ]
    block = f'import {{\nto = aws_instance.it\nid = "{made["InstanceId"]}"\n}}'
    lab.apply(SERVER.replace("true", "false") % ("resolve:ssm:/images/web", KEY) + block)
    plan = lab.plan()
    assert lab.state["aws_instance.it"]["id"] == made["InstanceId"] and not actions(plan)
    assert '"ami"' in plan.warnings[0].detail
