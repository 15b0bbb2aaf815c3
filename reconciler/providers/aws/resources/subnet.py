"""`aws_subnet`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.types import BOOL, NUMBER, STRING
from reconciler.language.values import Object
from reconciler.providers.aws.base import MINUTE, Create, Observed, ResourceType, Update
from reconciler.providers.aws.checks import network, one_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.fields import Plain, chosen, computed, optional, required, uncovered
from reconciler.providers.aws.planning import is_blank
from reconciler.providers.aws.resources.vpc import ipv6_association

_NAMES = "PrivateDnsNameOptionsOnLaunch"
_SWITCHES = {
    "map_public_ip_on_launch": "MapPublicIpOnLaunch",
    "enable_resource_name_dns_a_record_on_launch": "EnableResourceNameDnsARecordOnLaunch",
}


class Subnet(ResourceType):
    version = 1
    aws_name = "subnet"
    listing = Describe("describe_subnets", "Subnets", "subnet-id", "SubnetId")
    timeouts: ClassVar = {"create": 10 * MINUTE, "delete": 20 * MINUTE}
    own_fields: ClassVar = {
        "vpc_id": required(STRING, "VpcId", replaces=True),
        "cidr_block": chosen(STRING, "CidrBlock", replaces=True, check=network(4)),
        "availability_zone": chosen(
            STRING, "AvailabilityZone", replaces=True, conflicts=("availability_zone_id",)
        ),
        "availability_zone_id": chosen(STRING, "AvailabilityZoneId", replaces=True),
        "map_public_ip_on_launch": optional(BOOL, "MapPublicIpOnLaunch", default=False),
        "enable_resource_name_dns_a_record_on_launch": optional(
            BOOL, f"{_NAMES}.EnableResourceNameDnsARecord", default=False
        ),
        "private_dns_hostname_type_on_launch": chosen(
            STRING, f"{_NAMES}.HostnameType", check=one_of("ip-name", "resource-name")
        ),
        "ipv6_cidr_block_association_id": computed(),
        "owner_id": computed(STRING, "OwnerId"),
        **uncovered(
            {
                "assign_ipv6_address_on_creation": optional(
                    BOOL, "AssignIpv6AddressOnCreation", default=False
                ),
                "customer_owned_ipv4_pool": optional(STRING, "CustomerOwnedIpv4Pool"),
                "enable_dns64": optional(BOOL, "EnableDns64", default=False),
                "enable_lni_at_device_index": optional(NUMBER, "EnableLniAtDeviceIndex"),
                "enable_resource_name_dns_aaaa_record_on_launch": optional(
                    BOOL, f"{_NAMES}.EnableResourceNameDnsAAAARecord", default=False
                ),
                "ipv4_ipam_pool_id": optional(),
                "ipv4_netmask_length": optional(NUMBER),
                "ipv6_cidr_block": chosen(),
                "ipv6_ipam_pool_id": optional(),
                "ipv6_native": optional(BOOL, "Ipv6Native", default=False),
                "ipv6_netmask_length": optional(NUMBER),
                "map_customer_owned_ip_on_launch": optional(BOOL, "MapCustomerOwnedIpOnLaunch"),
                "outpost_arn": optional(STRING, "OutpostArn"),
            }
        ),
    }

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        if is_blank(config["cidr_block"]):
            yield Diagnostic("Missing required argument", 'Set "cidr_block".')

    def is_ready(self, described: Plain) -> bool:
        state: str = described.get("State", "available")
        if state.startswith("failed"):
            raise error(f"AWS could not create {described['SubnetId']}", f'Its state is "{state}".')
        return state == "available"

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        for each in batch:
            association = ipv6_association(each.described)
            each.values["ipv6_cidr_block"] = association.get("Ipv6CidrBlock", "")
            each.values["ipv6_cidr_block_association_id"] = association.get("AssociationId", "")

    def create(self, cloud: Cloud, request: Create) -> str:
        answer = cloud.ec2.once(
            "create_subnet",
            VpcId=request.values["vpc_id"],
            CidrBlock=request.values["cidr_block"],
            AvailabilityZone=request.values["availability_zone"],
            AvailabilityZoneId=request.values["availability_zone_id"],
            TagSpecifications=request.tags,
        )
        return str(answer["Subnet"]["SubnetId"])

    def update(self, cloud: Cloud, change: Update) -> None:
        # AWS takes one attribute in a call.
        for name, key in _SWITCHES.items():
            if name in change.names:
                setting = {key: {"Value": change.after[name]}}
                cloud.ec2.call("modify_subnet_attribute", SubnetId=change.id, **setting)
        if "private_dns_hostname_type_on_launch" in change.names:
            cloud.ec2.call(
                "modify_subnet_attribute",
                SubnetId=change.id,
                PrivateDnsHostnameTypeOnLaunch=change.after["private_dns_hostname_type_on_launch"],
            )

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        cloud.ec2.remove("delete_subnet", SubnetId=prior["id"])
