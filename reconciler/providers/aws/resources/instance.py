"""`aws_instance`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic, Severity, error
from reconciler.language.types import STRING
from reconciler.language.values import Object, Unknown
from reconciler.providers.aws.base import MINUTE, Create, Observed, ResourceType, Update
from reconciler.providers.aws.checks import is_set
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.errors import AwsError, if_available
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.planning import ObjectPlan, is_blank
from reconciler.providers.aws.resources import (
    instance_reading,
    instance_writing,
    user_data,
    volumes,
)
from reconciler.providers.aws.resources.instance_fields import FIELDS


class Ec2Instance(ResourceType):
    version = 2
    aws_name = "instance"
    needs_marker = False
    settles = ("instance_state",)
    listing = instance_reading.INSTANCES
    timeouts: ClassVar = {
        "create": 10 * MINUTE,
        "read": 15 * MINUTE,
        "update": 10 * MINUTE,
        "delete": 20 * MINUTE,
    }
    own_fields = FIELDS

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        for name in ("ami", "instance_type"):
            if is_blank(config[name]):
                yield Diagnostic("Missing required argument", f'Set "{name}".')
        if is_set(config["security_groups"]) and not is_blank(config["subnet_id"]):
            yield Diagnostic(
                "Use vpc_security_group_ids",
                '"security_groups" is for names in the default VPC. Elsewhere the AWS plugin '
                "would replace this instance on every run.",
                severity=Severity.WARNING,
                path=("security_groups",),
            )
        yield from volumes.validate(config)

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:
        volumes.plan(cloud, draft)
        if draft.prior is None:
            return
        rewritten, resized = user_data.plan(draft), draft.changes("instance_type")
        if rewritten and not is_blank(draft.planned["user_data_replace_on_change"]):
            draft.replace += [(name,) for name in user_data.NAMES]
        if resized and not _fits(
            cloud, draft.prior["instance_type"], draft.planned["instance_type"]
        ):
            draft.replace.append(("instance_type",))
        if rewritten or resized or draft.private.owes_start:
            # It is stopped for the change, and comes back with another address.
            running = draft.prior["instance_state"] == "running"
            if not running:
                draft.put("instance_state", "running")
            if not running or is_set(draft.prior["public_ip"]):
                draft.put("public_ip", Unknown(STRING))
                draft.put("public_dns", Unknown(STRING))

    def find(self, cloud: Cloud, ids: Collection[str]) -> dict[str, Plain]:
        return instance_reading.find(cloud, ids)

    def find_created(self, cloud: Cloud, token: str) -> str | None:
        how = self.listing
        try:
            found = cloud.ec2.listing(how.operation, how.key, [("client-token", [token])])
        except AwsError:
            # Not all that speaks EC2's API has this filter. Any other failure will recur.
            found = cloud.ec2.listing(how.operation, how.key)
        ours = (
            each
            for each in instance_reading.instances_of(found)
            if each.get("ClientToken") == token
        )
        return next((each[how.id_key] for each in ours), None)

    def is_gone(self, described: Plain) -> bool:
        return bool(described["State"]["Name"] == "terminated")

    def is_stopped(self, value: Object) -> bool:
        return value["instance_state"] in ("stopping", "stopped", "pending")

    def is_ready(self, described: Plain) -> bool:
        state = described["State"]["Name"]
        if state in ("shutting-down", "terminated"):
            reason = described.get("StateReason", {}).get("Message", "AWS gives no reason.")
            raise error(
                f"{described['InstanceId']} was terminated while it was being launched", reason
            )
        # The root volume shows up a moment after the instance does.
        has_root = described.get("RootDeviceType") != "ebs" or volumes.attached(described)
        return state != "pending" and bool(has_root)

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        instance_reading.complete(cloud, batch)

    def create(self, cloud: Cloud, request: Create) -> str:
        return instance_writing.launch(cloud, request)

    def update(self, cloud: Cloud, change: Update) -> None:
        instance_writing.update(cloud, change)

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        for key in ("DisableApiTermination", "DisableApiStop") if prior["force_destroy"] else ():
            setting = {key: {"Value": False}}
            with if_available():
                cloud.ec2.remove("modify_instance_attribute", InstanceId=prior["id"], **setting)
        cloud.ec2.remove("terminate_instances", InstanceIds=[prior["id"]])
        cloud.cache.user_data.pop(prior["id"], None)


def _fits(cloud: Cloud, old: object, new: object) -> bool:
    """The two types share an architecture, so the same disk boots on both."""
    if not isinstance(new, str):
        return True
    types: list[Plain] = []
    with if_available():
        types = cloud.ec2.listing(
            "describe_instance_types", "InstanceTypes", InstanceTypes=[old, new]
        )
    runs = [set(each["ProcessorInfo"]["SupportedArchitectures"]) for each in types]
    return len(runs) < 2 or bool(runs[0] & runs[1])
