"""`aws_vpc`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic
from reconciler.language.types import BOOL, NUMBER, STRING
from reconciler.language.values import Object
from reconciler.providers.aws.base import Create, Observed, ResourceType, Update
from reconciler.providers.aws.cache import APPEARANCE_SECONDS
from reconciler.providers.aws.checks import network, one_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import if_available
from reconciler.providers.aws.fields import Plain, chosen, computed, optional, uncovered
from reconciler.providers.aws.planning import ObjectPlan, is_blank

SWITCHES = {
    # Host names need DNS support, so this is the order in which to turn them on.
    "enable_dns_support": "EnableDnsSupport",
    "enable_dns_hostnames": "EnableDnsHostnames",
    "enable_network_address_usage_metrics": "EnableNetworkAddressUsageMetrics",
}
_COMPANIONS = {
    "main_route_table_id": (
        Describe("describe_route_tables", "RouteTables", "vpc-id", "RouteTableId"),
        {"association.main": ["true"]},
    ),
    "default_network_acl_id": (
        Describe("describe_network_acls", "NetworkAcls", "vpc-id", "NetworkAclId"),
        {"default": ["true"]},
    ),
    "default_security_group_id": (
        Describe("describe_security_groups", "SecurityGroups", "vpc-id", "GroupId"),
        {"group-name": ["default"]},
    ),
}


def switch(cloud: Cloud, vpc_id: str, name: str) -> bool:
    key = SWITCHES[name]
    answer = cloud.ec2.call("describe_vpc_attribute", VpcId=vpc_id, Attribute=f"e{key[1:]}")
    return bool(answer[key]["Value"])


def default_ids(
    cloud: Cloud, name: str, vpc_ids: Collection[str], new: Collection[str] = ()
) -> dict[str, str]:
    """Finds the id of a default object, such as the main route table, in each VPC.

    It waits for those of the `new` VPCs to appear, and finds none if it may not look.
    """
    how, filters = _COMPANIONS[name]
    ids: dict[str, str] = {}
    with if_available():
        for _ in cloud.attempts(APPEARANCE_SECONDS):
            found = cloud.ec2.list_matching(how.operation, how.key, how.id_filter, vpc_ids, filters)
            ids = {each["VpcId"]: each[how.id_key] for each in found}
            if ids.keys() >= set(new):
                break
    return ids


def ipv6_association(described: Plain) -> Plain:
    """Returns the IPv6 association of a VPC or a subnet, or an empty one if it has none."""
    associations = described.get("Ipv6CidrBlockAssociationSet", ())
    live = (a for a in associations if a["Ipv6CidrBlockState"]["State"] == "associated")
    return next(live, {})


class Vpc(ResourceType):
    version = 1
    aws_name = "vpc"
    listing = Describe("describe_vpcs", "Vpcs", "vpc-id", "VpcId")
    own_fields: ClassVar = {
        "cidr_block": chosen(STRING, "CidrBlock", replaces=True, check=network(4, 16, 28)),
        "instance_tenancy": optional(
            STRING, "InstanceTenancy", default="default", check=one_of("default", "dedicated")
        ),
        "enable_dns_support": optional(BOOL, default=True),
        "enable_dns_hostnames": chosen(BOOL),
        "enable_network_address_usage_metrics": chosen(BOOL),
        "default_network_acl_id": computed(),
        "default_route_table_id": computed(),
        "default_security_group_id": computed(),
        "dhcp_options_id": computed(STRING, "DhcpOptionsId"),
        "ipv6_association_id": computed(),
        "main_route_table_id": computed(),
        "owner_id": computed(STRING, "OwnerId"),
        **uncovered(
            {
                "assign_generated_ipv6_cidr_block": optional(BOOL),
                "ipv4_ipam_pool_id": optional(),
                "ipv4_netmask_length": optional(NUMBER),
                "ipv6_cidr_block": chosen(),
                "ipv6_cidr_block_network_border_group": chosen(),
                "ipv6_ipam_pool_id": optional(),
                "ipv6_netmask_length": optional(NUMBER),
            }
        ),
    }

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        if is_blank(config["cidr_block"]):
            yield Diagnostic("Missing required argument", 'Set "cidr_block".')

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:
        if draft.changes("instance_tenancy") and draft.planned["instance_tenancy"] != "default":
            draft.replace.append(("instance_tenancy",))

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        def read(asked: tuple[Plain, str]) -> None:
            values, name = asked
            values[name] = switch(cloud, values["id"], name)

        # With its default, enable_dns_support is something that every block sets.
        asked = [
            (each.values, name)
            for each in batch
            for name in SWITCHES
            if name in each.wanted or name == "enable_dns_support"
        ]
        cloud.ec2.each(read, asked)
        for name in _COMPANIONS:
            lacking = [each.values for each in batch if self._needs(each, name)]
            new = {values["id"] for values in lacking if values[name] is None}
            found = default_ids(cloud, name, [values["id"] for values in lacking], new)
            for values in lacking:
                values[name] = found.get(values["id"], values[name] or "")
        for each in batch:
            each.values |= _ipv6(each)
            each.values["default_route_table_id"] = each.values["main_route_table_id"]

    def _needs(self, observed: Observed, name: str) -> bool:
        """Whether a default object's id must be read. Only the main route table can change."""
        watched = any(f"{kind}_route_table_id" in observed.wanted for kind in ("main", "default"))
        return not observed.prior[name] or (name == "main_route_table_id" and watched)

    def create(self, cloud: Cloud, request: Create) -> str:
        answer = cloud.ec2.once(
            "create_vpc",
            CidrBlock=request.values["cidr_block"],
            InstanceTenancy=request.values["instance_tenancy"],
            TagSpecifications=request.tags,
        )
        return str(answer["Vpc"]["VpcId"])

    def update(self, cloud: Cloud, change: Update) -> None:
        request = SWITCHES if change.after["enable_dns_support"] else reversed(SWITCHES)
        for name in request:
            if name in change.names:
                setting = {SWITCHES[name]: {"Value": change.after[name]}}
                cloud.ec2.call("modify_vpc_attribute", VpcId=change.id, **setting)
        if "instance_tenancy" in change.names:
            tenancy = change.after["instance_tenancy"]
            cloud.ec2.call("modify_vpc_tenancy", VpcId=change.id, InstanceTenancy=tenancy)

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        cloud.ec2.remove("delete_vpc", VpcId=prior["id"])


def _ipv6(observed: Observed) -> Plain:
    association = ipv6_association(observed.described)
    block, pool = association.get("Ipv6CidrBlock", ""), association.get("Ipv6Pool", "")
    own_pool = pool not in ("", "Amazon")
    return {
        "assign_generated_ipv6_cidr_block": pool == "Amazon",
        "ipv6_association_id": association.get("AssociationId", ""),
        "ipv6_cidr_block": block,
        "ipv6_cidr_block_network_border_group": association.get("NetworkBorderGroup", ""),
        "ipv6_ipam_pool_id": pool if own_pool and pool != "IPAM Managed" else "",
        "ipv6_netmask_length": int(block.partition("/")[2]) if own_pool else 0,
    }
