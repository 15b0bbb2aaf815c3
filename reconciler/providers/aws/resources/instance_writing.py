"""Launches an instance, and changes one in place."""

from __future__ import annotations

from reconciler.providers.aws.base import Create, Update
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import Plain, expand
from reconciler.providers.aws.resources import instance_power, instance_reading, user_data, volumes
from reconciler.providers.aws.resources.instance_fields import METADATA
from reconciler.providers.aws.resources.instance_reading import SEPARATE
from reconciler.providers.aws.tags import specified


def launch(cloud: Cloud, request: Create) -> str:
    values = request.values
    volume_tags = {**cloud.tagging.defaults, **(values["volume_tags"] or {})}
    zone, profile = values["availability_zone"], values["iam_instance_profile"]
    wanted = {
        "KeyName": values["key_name"],
        "UserData": user_data.content_of(values),
        "Placement": zone and {"AvailabilityZone": zone},
        "IamInstanceProfile": profile and {"Name": profile},
        "Monitoring": values["monitoring"] and {"Enabled": True},
        "MetadataOptions": values["metadata_options"] and _metadata(values),
        "BlockDeviceMappings": volumes.mappings(cloud, values),
        "TagSpecifications": [*(request.tags or ()), *specified("volume", volume_tags)],
        # The real provider asks for this whatever the account's default is.
        "CreditSpecification": values["instance_type"][:2] == "t3" and {"CpuCredits": "unlimited"},
        **{key: values[name] for name, key in SEPARATE.items()},
        **_network(cloud, values),
    }
    answer = cloud.ec2.once(
        "run_instances",
        ClientToken=request.token,
        ImageId=values["ami"],
        InstanceType=values["instance_type"],
        EbsOptimized=bool(values["ebs_optimized"]),
        MinCount=1,
        MaxCount=1,
        **{key: value for key, value in wanted.items() if value},
    )
    return str(answer["Instances"][0]["InstanceId"])


def _network(cloud: Cloud, values: Plain) -> Plain:
    given = [*(values["security_groups"] or ()), *(values["vpc_security_group_ids"] or ())]
    ids = [group for group in given if group.startswith("sg-")]
    names = [group for group in given if group not in ids]
    subnet, public = values["subnet_id"], values["associate_public_ip_address"]
    place = {"SubnetId": subnet, "PrivateIpAddress": values["private_ip"]}
    plain = {**place, "SecurityGroupIds": ids, "SecurityGroups": names}
    if public is None and not subnet:
        return plain
    try:
        # With a subnet or an interface, AWS takes groups by id alone.
        ids = [*ids, *_group_ids(cloud, names)] if names else ids
    except AwsError as failure:
        # A default subnet gives a public address unasked, which is all that the plugin relies on.
        if failure.unavailable and public and not subnet:
            return plain
        raise
    if public is None:
        return {**place, "SecurityGroupIds": ids}
    interface = {key: value for key, value in {**place, "Groups": ids}.items() if value}
    interface |= {"DeviceIndex": 0, "AssociatePublicIpAddress": public}
    return {"NetworkInterfaces": [{**interface, "DeleteOnTermination": True}]}


def _group_ids(cloud: Cloud, names: list[str]) -> list[str]:
    """Looks up security groups by name in the default VPC."""
    groups = cloud.ec2.listing("describe_security_groups", "SecurityGroups", GroupNames=names)
    return [group["GroupId"] for group in groups]


def _metadata(values: Plain) -> Plain:
    options = expand(METADATA, values["metadata_options"][0])
    # AWS refuses most options of an endpoint that is off.
    off = options["HttpEndpoint"] == "disabled"
    return {k: v for k, v in options.items() if not off or k in ("HttpEndpoint", "HttpTokens")}


def update(cloud: Cloud, change: Update) -> None:
    ec2, after, names = cloud.ec2, change.after, change.names
    for name, key in {**SEPARATE, "source_dest_check": "SourceDestCheck"}.items():
        if name in names and name != "disable_api_stop":
            set_attribute(cloud, change.id, key, after[name])
    if "vpc_security_group_ids" in names:
        _set_groups(cloud, change)
    if "iam_instance_profile" in names:
        _set_profile(cloud, change)
    if "monitoring" in names:
        operation = "monitor_instances" if after["monitoring"] else "unmonitor_instances"
        ec2.call(operation, InstanceIds=[change.id])
    if "metadata_options" in names:
        ec2.call("modify_instance_metadata_options", InstanceId=change.id, **_metadata(after))
    if "metadata_options" in names or "iam_instance_profile" in names:
        cloud.wait(
            f"the change to {change.id}", change.timeout, lambda: _has_applied(cloud, change)
        )
    volumes.update(cloud, change)
    # The protection against stops is lifted before the restart, and put on after it.
    protect = after["disable_api_stop"] if "disable_api_stop" in names else None
    if protect is False:
        set_attribute(cloud, change.id, "DisableApiStop", False)
    _update_stopped(cloud, change)
    if protect:
        set_attribute(cloud, change.id, "DisableApiStop", True)


def _has_applied(cloud: Cloud, change: Update) -> bool:
    """AWS accepts a profile and metadata options at once, and applies them in its own time."""
    described = instance_reading.find(cloud, [change.id]).get(change.id, {})
    profile = described.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2]
    if "iam_instance_profile" in change.names and profile != change.after["iam_instance_profile"]:
        return False
    return bool(described.get("MetadataOptions", {}).get("State") != "pending")


def set_attribute(cloud: Cloud, instance_id: str, key: str, value: object) -> None:
    cloud.ec2.call("modify_instance_attribute", InstanceId=instance_id, **{key: {"Value": value}})


def _set_groups(cloud: Cloud, change: Update) -> None:
    ec2, groups = cloud.ec2, change.after["vpc_security_group_ids"]
    try:
        ec2.call("modify_instance_attribute", InstanceId=change.id, Groups=groups)
    except AwsError as failure:
        if not (failure.unavailable or "multiple interfaces" in failure.message):
            raise
        primary = change.before["primary_network_interface_id"]
        ec2.call("modify_network_interface_attribute", NetworkInterfaceId=primary, Groups=groups)


def _set_profile(cloud: Cloud, change: Update) -> None:
    ec2, profile = cloud.ec2, {"Name": change.after["iam_instance_profile"]}
    found = ec2.listing(
        "describe_iam_instance_profile_associations",
        "IamInstanceProfileAssociations",
        [("instance-id", [change.id])],
    )
    for association in found:
        if association["State"] in ("associating", "associated"):
            old = {"AssociationId": association["AssociationId"]}
            if change.before["instance_state"] == "running":
                operation = "replace_iam_instance_profile_association"
                ec2.call(operation, IamInstanceProfile=profile, **old)
                return
            ec2.call("disassociate_iam_instance_profile", **old)
    ec2.call("associate_iam_instance_profile", InstanceId=change.id, IamInstanceProfile=profile)


def _update_stopped(cloud: Cloud, change: Update) -> None:
    """Makes the changes that need a stopped instance, and stops it only once."""
    settings: Plain = {}
    if "instance_type" in change.names:
        settings["InstanceType"] = change.after["instance_type"]
    if any(name in change.names for name in user_data.NAMES):
        content = user_data.content_of(change.after)
        if content != user_data.content_of(change.before):
            settings["UserData"] = content
    if settings:
        with instance_power.stopped(cloud, change):
            cloud.cache.user_data.pop(change.id, None)
            for key, value in settings.items():
                set_attribute(cloud, change.id, key, value)
    elif "instance_state" in change.names:
        instance_power.start(cloud, change)
