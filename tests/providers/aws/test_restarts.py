"""An instance that was stopped for a change ends up running, whatever happens in between."""

import shutil

import pytest
from msgspec import structs

from reconciler.daemon.workers.leased.replicated_files import read_files, restore_files
from reconciler.state.overrides import StorageOverrides
from tests.rigs.aws_front import answer, refusal
from tests.rigs.engine import actions

SERVER = """
resource "aws_instance" "it" {
  ami           = "ami-12345678"
  instance_type = "%s"
  timeouts { update = "%s" }
}
"""
NO_CAPACITY = refusal("InsufficientInstanceCapacity", 500)


def power(ec2):
    return ec2.describe_instances()["Reservations"][0]["Instances"][0]["State"]["Name"]


@pytest.fixture
def ids(lab):
    lab.apply(SERVER % ("m5.large", "1m"))
    return [lab.state["aws_instance.it"]["id"]]


@pytest.mark.parametrize("reply", [NO_CAPACITY, answer()], ids=["refused", "accepted in vain"])
def test_a_start_that_fails_is_repeated(lab, front, ec2, ids, reply):
    front.on("StartInstances", reply, times=3)
    assert not lab.apply(SERVER % ("m5.xlarge", "1m")).diagnostics
    assert power(ec2) == "running"


def test_a_start_stays_owed_in_the_state_until_it_succeeds(lab, front, ec2, ids):
    front.on("StartInstances", NO_CAPACITY)
    result = lab.apply(SERVER % ("m5.xlarge", "50ms"), fails=True)
    assert "InsufficientInstanceCapacity" in str(result.diagnostics[0])
    lab.restart()
    for notes in lab.stack.private_directory.glob("**/aws-stops"):
        shutil.rmtree(notes)
    lab.apply(fails=True)
    front.behave()
    front.take()
    lab.apply()
    assert power(ec2) == "running" and not front.sent("StopInstances")
    ec2.stop_instances(InstanceIds=ids)
    assert not actions(lab.plan())


def test_a_start_is_owed_after_a_kill(lab, front, ec2, ids):
    lab.write(SERVER % ("m5.xlarge", "1m"))
    lab.run_until_killed(front, "ModifyInstanceAttribute", "apply", "-auto-approve")
    assert actions(lab.plan()) == {"aws_instance.it": "update"}
    lab.apply()
    assert power(ec2) == "running"
    ec2.stop_instances(InstanceIds=ids)
    assert not actions(lab.plan())


def test_a_start_is_owed_by_the_replica_that_takes_over(lab, front, ec2, ids):
    private, shared, at_the_stop = lab.stack.private_directory, [], {}
    overrides = StorageOverrides(replicate=lambda: shared.append(read_files(private)))
    lab.stack = structs.replace(lab.stack, overrides=overrides)
    lab.restart()
    front.on("StopInstances", lambda call: at_the_stop.update(shared[-1]))
    lab.apply(SERVER % ("m5.xlarge", "1m"))
    ec2.stop_instances(InstanceIds=ids)
    restore_files(private, shared[-1])
    assert not actions(lab.plan())
    # Had the owner died, its successor would have only what was shared before the stop.
    restore_files(private, at_the_stop)
    lab.restart()
    lab.apply()
    assert power(ec2) == "running"


def test_a_start_by_somebody_else_settles_it(lab, front, ec2, ids):
    front.on("StartInstances", refusal("UnauthorizedOperation", 403))
    lab.apply(SERVER % ("m5.xlarge", "1m"), fails=True)
    ec2.start_instances(InstanceIds=ids)
    lab.apply()
    ec2.stop_instances(InstanceIds=ids)
    assert not actions(lab.plan())
