"""The attributes of instances that are not simply copied from their description."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from reconciler.language.diagnostics import error
from reconciler.providers.aws.base import Observed
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError, if_available
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.resources import user_data, volumes
from reconciler.providers.aws.resources.vpc import Vpc

INSTANCES = Describe("describe_instances", "Reservations", "instance-id", "InstanceId")
SEPARATE = {
    "disable_api_stop": "DisableApiStop",
    "disable_api_termination": "DisableApiTermination",
    "instance_initiated_shutdown_behavior": "InstanceInitiatedShutdownBehavior",
}
"""These attributes take a call for each instance to read, and can change at any time."""
_UNSUPPORTED = ("InvalidAction", "InvalidParameterValue", "UnsupportedOperation")
_BURSTABLE = re.compile(r"t[2-9]")


def find(cloud: Cloud, ids: Collection[str]) -> dict[str, Plain]:
    return {each["InstanceId"]: each for each in instances_of(cloud.ec2.find(INSTANCES, ids))}


def instances_of(reservations: Iterable[Plain]) -> Iterator[Plain]:
    return (each for reservation in reservations for each in reservation["Instances"])


def complete(cloud: Cloud, batch: Sequence[Observed]) -> None:
    whole = []
    for each in batch:
        if each.values["instance_state"] == "shutting-down":
            # It has lost its network interfaces, which must not count as a change of arguments.
            each.values |= {name: value for name, value in each.prior.items() if value is not None}
            each.values["instance_state"] = "shutting-down"
        else:
            whole.append(each)
    defaults = _default_vpcs(cloud, {each.described.get("VpcId", "") for each in whole})
    for each in whole:
        if each.prior["ami"] is None:
            _check_importable(each.described)
        profile = each.described.get("IamInstanceProfile", {}).get("Arn", "")
        monitoring = each.described.get("Monitoring", {}).get("State")
        each.values |= {
            "iam_instance_profile": profile.rpartition("/")[2],
            "monitoring": monitoring in ("enabled", "pending"),
            "password_data": "",
            **_interface(each),
            **_groups(each, defaults.get(each.described.get("VpcId", ""))),
        }
    volumes.complete(cloud, whole)
    user_data.complete(cloud, whole)
    _separate(cloud, whole)
    _credits(cloud, [each.values for each in whole if "credit_specification" in each.wanted])


def _check_importable(instance: Plain) -> None:
    templated = any(tag["Key"] == "aws:ec2launchtemplate:id" for tag in instance.get("Tags", ()))
    if templated or instance.get("InstanceLifecycle") or instance.get("SecondaryInterfaces"):
        raise error(
            "The built-in provider cannot import this instance",
            f"{instance['InstanceId']} has a launch template, a market option such as spot, or a "
            'secondary interface. Add that block to its configuration, or choose "plugin".',
        )


def _default_vpcs(cloud: Cloud, vpc_ids: set[str]) -> Mapping[str, bool]:
    """Finds whether each VPC is a default one. That never changes, so each is looked up once."""
    known = cloud.cache.default_vpcs
    unknown = vpc_ids - {"", *known}
    with if_available():
        for vpc in cloud.ec2.find(Vpc.listing, unknown):
            known[vpc["VpcId"]] = bool(vpc.get("IsDefault"))
    return known


def _interface(observed: Observed) -> Plain:
    interfaces = observed.described.get("NetworkInterfaces", ())
    primaries = (each for each in interfaces if not each.get("Attachment", {}).get("DeviceIndex"))
    primary: Plain = next(primaries, {})
    interface_id, ipv6 = primary.get("NetworkInterfaceId", ""), primary.get("Ipv6Addresses", ())
    addresses = primary.get("PrivateIpAddresses", ())
    public = "Association" in primary or bool(observed.values["public_ip"])
    if observed.values["instance_state"] != "running":
        # A stopped instance has given its address back. That is no reason to replace it.
        public = public or bool(observed.prior["associate_public_ip_address"])
    attachment = {
        "network_interface_id": interface_id,
        "delete_on_termination": bool(primary.get("Attachment", {}).get("DeleteOnTermination")),
    }
    return {
        "associate_public_ip_address": public,
        "enable_primary_ipv6": bool(ipv6[0].get("IsPrimaryIpv6")) if ipv6 else None,
        "ipv6_address_count": len(ipv6),
        "ipv6_addresses": [each["Ipv6Address"] for each in ipv6],
        "primary_network_interface": [attachment] if primary else [],
        "primary_network_interface_id": interface_id,
        "secondary_private_ips": [a["PrivateIpAddress"] for a in addresses if not a.get("Primary")],
    }


def _groups(observed: Observed, in_default_vpc: bool | None) -> Plain:
    """Groups have names only in a default VPC. If that is not known, the prior value tells."""
    groups = observed.described.get("SecurityGroups", ())
    ids, prior = [group["GroupId"] for group in groups], observed.prior["security_groups"]
    has_names = bool(prior) if in_default_vpc is None else in_default_vpc
    names = [group["GroupName"] for group in groups] if has_names else []
    # Ids in `security_groups` work, though the real provider then replaces on every run.
    by_id = prior and all(name.startswith("sg-") for name in prior)
    return {"vpc_security_group_ids": ids, "security_groups": ids if by_id else names}


def _separate(cloud: Cloud, batch: Sequence[Observed]) -> None:
    def read(asked: tuple[Plain, str]) -> None:
        values, name = asked
        key = SEPARATE[name]
        try:
            answer = cloud.ec2.call(
                "describe_instance_attribute",
                InstanceId=values["id"],
                Attribute=key[0].lower() + key[1:],
            )
        except AwsError as failure:
            # Some partitions have no protection against stops.
            if (
                name != "disable_api_stop"
                or cloud.partition == "aws"
                or failure.code not in _UNSUPPORTED
            ):
                raise
        else:
            values[name] = answer[key]["Value"]

    asked = [(each.values, name) for each in batch for name in SEPARATE if name in each.wanted]
    cloud.ec2.each(read, asked)


def _credits(cloud: Cloud, instances: Sequence[Plain]) -> None:
    burstable = {each["id"]: each for each in instances if _BURSTABLE.match(each["instance_type"])}

    def read(ids: Sequence[str]) -> None:
        operation, key = "describe_instance_credit_specifications", "InstanceCreditSpecifications"
        for each in cloud.ec2.listing(operation, key, InstanceIds=ids):
            option = [{"cpu_credits": each["CpuCredits"]}]
            burstable[each["InstanceId"]]["credit_specification"] = option

    with if_available():
        cloud.ec2.in_parts(read, burstable)
