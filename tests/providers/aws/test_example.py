"""The nginx example in config/aws."""

import re
from pathlib import Path

import pytest

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.engine import actions

EXAMPLE = Path(__file__).parents[3] / "config/aws"


def built_for(architecture):
    """moto keeps no architecture for an image that is registered with it."""

    def react(call):
        status, body = call.forward()
        return status, body.replace(
            b"<imageId>", b"<architecture>%s</architecture><imageId>" % architecture
        )

    return react


@pytest.fixture
def example(lab, ami, new_key):
    for path in EXAMPLE.glob("*.tf"):
        lab.write(path.read_text(), path.name)
    lab.write(new_key(), "key.pub")
    lab.write("never used", "key")
    lab.site.environment |= {
        "TF_VAR_key_file": "key",
        "TF_VAR_ssh_from": "192.0.2.1/32",
        "TF_VAR_image": '{ owner = "self", name = "base-*" }',
    }
    return lab


def test_it_builds_both_servers_and_ignores_their_tags(example, front, ec2):
    front.on("DescribeImages", built_for(b"x86_64"))
    planned = {str(change.key): change for change in example.plan().pending}
    steps = planned["aws_instance.with_remote_exec"].provisioners
    assert [step.type for step in steps] == ["remote-exec"]

    # moto's public addresses are invented, and belong to strangers. So a local command takes the
    # place of the SSH session, and writes down where that would have gone.
    recorder = 'provisioner "local-exec" {\n command = "echo ${self.public_ip} > host"\n  }'
    text, count = re.subn(
        r'provisioner "remote-exec" {.*?\n  }', recorder, example.read("main.tf"), flags=re.DOTALL
    )
    assert count == 1 and '"remote-exec"' not in text
    example.apply(text)
    server = example.state["aws_instance.with_remote_exec"]
    assert example.read("host").strip() == server["public_ip"] != ""
    assert "nginx" in example.state["aws_instance.with_user_data"]["user_data"]

    ec2.create_tags(Resources=[server["id"]], Tags=[{"Key": "Owner", "Value": "somebody"}])
    assert not actions(example.plan()) and not example.drift()


def test_it_refuses_an_image_of_another_architecture(example, front):
    front.on("DescribeImages", built_for(b"arm64"))
    with pytest.raises(DiagnosticError, match="needs an x86_64 image"):
        example.plan()
