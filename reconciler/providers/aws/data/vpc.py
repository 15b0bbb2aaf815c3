"""`data "aws_vpc"`."""

from __future__ import annotations

from reconciler.language.diagnostics import error
from reconciler.language.types import BOOL, STRING, list_of
from reconciler.providers.aws.base import FILTERED, DataSource, filters_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import (
    STRING_MAP,
    Fields,
    Plain,
    chosen,
    computed,
    flatten,
    objects,
)
from reconciler.providers.aws.resources.vpc import SWITCHES, default_ids, ipv6_association, switch

_FILTERS = {
    "id": "vpc-id",
    "cidr_block": "cidr",
    "dhcp_options_id": "dhcp-options-id",
    "state": "state",
}
_FIELDS: Fields = {
    **FILTERED,
    "id": chosen(STRING, "VpcId"),
    "cidr_block": chosen(STRING, "CidrBlock"),
    "default": chosen(BOOL, "IsDefault"),
    "dhcp_options_id": chosen(STRING, "DhcpOptionsId"),
    "state": chosen(STRING, "State"),
    "tags": chosen(STRING_MAP),
    "arn": computed(),
    "cidr_block_associations": objects(
        {
            "association_id": computed(STRING, "AssociationId"),
            "cidr_block": computed(STRING, "CidrBlock"),
            "state": computed(STRING, "CidrBlockState.State"),
        },
        list_of,
        source="CidrBlockAssociationSet",
    ),
    **dict.fromkeys(SWITCHES, computed(BOOL)),
    "instance_tenancy": computed(STRING, "InstanceTenancy"),
    "ipv6_association_id": computed(),
    "ipv6_cidr_block": computed(),
    "main_route_table_id": computed(),
    "owner_id": computed(STRING, "OwnerId"),
}


def _read(cloud: Cloud, config: Plain) -> Plain:
    filters = filters_of(config)
    filters += [(key, [config[name]]) for name, key in _FILTERS.items() if config[name]]
    # As in the real provider, `default = false` rules nothing out.
    filters += [("is-default", ["true"])] if config["default"] else []
    found = cloud.ec2.listing("describe_vpcs", "Vpcs", filters)
    if len(found) != 1:
        summary = f"{len(found)} VPCs match" if found else "No VPC matches"
        raise error(summary, f"The arguments must match exactly one VPC in {cloud.region}.")
    vpc, vpc_id = found[0], found[0]["VpcId"]
    ipv6 = ipv6_association(vpc)
    return flatten(_FIELDS, vpc) | {
        **{name: switch(cloud, vpc_id, name) for name in SWITCHES},
        "arn": cloud.arn("vpc", vpc_id, vpc.get("OwnerId")),
        "ipv6_association_id": ipv6.get("AssociationId", ""),
        "ipv6_cidr_block": ipv6.get("Ipv6CidrBlock", ""),
        "main_route_table_id": default_ids(cloud, "main_route_table_id", [vpc_id]).get(vpc_id, ""),
        "tags": cloud.tagging.visible(vpc.get("Tags")),
    }


SOURCE = DataSource(_FIELDS, _read)
