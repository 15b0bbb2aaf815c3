"""Stops an instance for a change, and starts it again.

Nothing in the configuration says that an instance should run, so a start that is still owed has to
be remembered. A note is written before the stop, in case the process dies, and replicas share it.
The provider moves it into the object's private data, and plans the start until the instance runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.language.diagnostics import error
from reconciler.providers.aws.base import Update
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.errors import AwsError, UnansweredError
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.resources import instance_reading


@contextmanager
def stopped(cloud: Cloud, change: Update) -> Iterator[None]:
    """Starts the instance again whether or not the change worked."""
    change.stops.write(change.id)
    cloud.ec2.call("stop_instances", InstanceIds=[change.id])
    cloud.wait(
        f"{change.id} to stop",
        change.timeout,
        lambda: _state(_describe(cloud, change.id)) == "stopped",
    )
    try:
        yield
    finally:
        start(cloud, change)


def start(cloud: Cloud, change: Update) -> None:
    """Asks again whenever the instance is stopped, since AWS may accept a start and then fail."""
    state, reason = "stopped", ""
    for _ in cloud.attempts(change.timeout):
        try:
            if state == "stopped":
                cloud.ec2.call("start_instances", InstanceIds=[change.id])
        except AwsError as failure:
            if not _may_pass(failure):
                raise
            reason = f"{failure.code}: {failure.message}"
        described = _describe(cloud, change.id)
        if (state := _state(described)) == "running":
            return
        reason = reason or described.get("StateReason", {}).get("Message", "")
    detail = f"Waited {change.timeout:.0f} s for {change.id} to start. The next run tries again."
    raise error("The instance is not running", f"{detail}\n{reason}".rstrip())


def _may_pass(failure: AwsError) -> bool:
    return (
        isinstance(failure, UnansweredError)
        or failure.code.startswith("Insufficient")
        or failure.code == "IncorrectInstanceState"
        # The new type has not reached all of EC2 yet.
        or "LaunchPlan instance type does not match" in failure.message
    )


def _describe(cloud: Cloud, instance_id: str) -> Plain:
    described = instance_reading.find(cloud, [instance_id]).get(instance_id, {})
    if _state(described) in ("shutting-down", "terminated"):
        raise error("The instance is gone", f"{instance_id} was terminated during the change.")
    return described


def _state(described: Plain) -> str:
    return str(described.get("State", {}).get("Name", ""))
