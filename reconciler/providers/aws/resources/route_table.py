"""`aws_route_table`, with its routes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.plain import to_plain
from reconciler.language.types import STRING
from reconciler.language.values import Object, has_unknown
from reconciler.providers.aws.base import MINUTE, Create, Observed, ResourceType, Update
from reconciler.providers.aws.checks import canonical, invalid, is_set, items_of, network
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import (
    STRING_SET,
    Fields,
    Plain,
    chosen,
    computed,
    expand,
    flatten,
    objects,
    optional,
    required,
)
from reconciler.providers.aws.planning import is_blank

_DESTINATIONS: Fields = {
    "cidr_block": optional(STRING, "DestinationCidrBlock", check=network(4)),
    "ipv6_cidr_block": optional(
        STRING, "DestinationIpv6CidrBlock", check=network(6), normalize=canonical
    ),
    "destination_prefix_list_id": optional(STRING, "DestinationPrefixListId"),
}
_TARGETS: Fields = {
    "carrier_gateway_id": optional(STRING, "CarrierGatewayId"),
    "core_network_arn": optional(STRING, "CoreNetworkArn"),
    "egress_only_gateway_id": optional(STRING, "EgressOnlyInternetGatewayId"),
    "gateway_id": optional(STRING, "GatewayId"),
    "local_gateway_id": optional(STRING, "LocalGatewayId"),
    "nat_gateway_id": optional(STRING, "NatGatewayId"),
    "network_interface_id": optional(STRING, "NetworkInterfaceId"),
    "transit_gateway_id": optional(STRING, "TransitGatewayId"),
    "vpc_endpoint_id": optional(STRING, "VpcEndpointId"),
    "vpc_peering_connection_id": optional(STRING, "VpcPeeringConnectionId"),
}
_ROUTE: Fields = {**_DESTINATIONS, **_TARGETS}
_LOCAL = "local"
_PROPAGATED = ("Advertisement", "EnableVgwRoutePropagation")
"""The origins of routes that come from a Route Server or a virtual private gateway."""
_TARGET_NOT_READY = ("InvalidParameterException", "InvalidTransitGatewayID.NotFound")
"""A transit gateway, for one, is not found until its attachment to the VPC is available."""


class RouteTable(ResourceType):
    aws_name = "route-table"
    foreign_tags = ("AmazonFSx",)
    listing = Describe("describe_route_tables", "RouteTables", "route-table-id", "RouteTableId")
    timeouts: ClassVar = {"create": 5 * MINUTE, "update": 2 * MINUTE, "delete": 5 * MINUTE}
    own_fields: ClassVar = {
        "vpc_id": required(STRING, "VpcId", replaces=True),
        "route": objects(_ROUTE, optional=True),
        "owner_id": computed(STRING, "OwnerId"),
        "propagating_vgws": chosen(STRING_SET, covered=False),
    }

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        routes = items_of(config["route"])
        known = [route for route in routes if not has_unknown(route)]
        if len({canonical(_destination(to_plain(route))) for route in known}) < len(known):
            yield invalid(("route",), "Two routes have the same destination. Remove one.")
        for route in routes:
            for names in (_DESTINATIONS, _TARGETS):
                given = [route[name] for name in names]
                if all(map(is_blank, given)) or sum(map(is_set, given)) > 1:
                    yield invalid(("route",), f"Set exactly one of {', '.join(names)}.")

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        for each in batch:
            gateways = each.described.get("PropagatingVgws", ())
            each.values["propagating_vgws"] = [gateway["GatewayId"] for gateway in gateways]
            named = _by_destination(each.prior["route"] or ())
            each.values["route"] = [
                route
                for route in _routes(each.described)
                if route["gateway_id"] != _LOCAL or _destination(route) in named
            ]

    def create(self, cloud: Cloud, request: Create) -> str:
        answer = cloud.ec2.once(
            "create_route_table", VpcId=request.values["vpc_id"], TagSpecifications=request.tags
        )
        return str(answer["RouteTable"]["RouteTableId"])

    def update(self, cloud: Cloud, change: Update) -> None:
        if "route" not in change.names:
            return
        table = self.wait_for(cloud, change.id, change.timeout)
        actual, wanted = _by_destination(_routes(table)), _by_destination(change.after["route"])
        for destination, route in wanted.items():
            if destination not in actual:
                _add(cloud, change, route)
            elif route != actual[destination]:
                _redirect(cloud, change.id, route)
        # The routes that come with a table can be redirected, but not deleted.
        innate = _by_destination(
            flatten(_ROUTE, route)
            for route in table.get("Routes", ())
            if route.get("Origin") == "CreateRouteTable"
        )
        for destination, route in _by_destination(change.before["route"] or ()).items():
            if destination in wanted or actual.get(destination, {}).get("gateway_id") == _LOCAL:
                continue
            if destination in innate:
                _redirect(cloud, change.id, {**route, "gateway_id": _LOCAL})
            elif destination in actual:
                _remove(cloud, change.id, route)

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        table = self.find(cloud, [prior["id"]]).get(prior["id"], {})
        associations = table.get("Associations", ())
        if any(association.get("Main") for association in associations):
            raise error(
                "Cannot delete a main route table", "Give its VPC another main route table first."
            )
        for association in associations:
            association_id = association["RouteTableAssociationId"]
            cloud.ec2.remove("disassociate_route_table", AssociationId=association_id)
        cloud.ec2.remove("delete_route_table", RouteTableId=prior["id"])


def _routes(table: Plain) -> Iterator[Plain]:
    """Yields the routes, except those that gateways, endpoints and AWS's services maintain."""
    for described in table.get("Routes", ()):
        route = flatten(_ROUTE, described)
        if route["gateway_id"].startswith("vpce-"):
            route |= {"gateway_id": "", "vpc_endpoint_id": route["gateway_id"]}
        foreign = described.get("InstanceOwnerId") not in (None, "", table.get("OwnerId"))
        if not (
            described.get("Origin") in _PROPAGATED
            or route["gateway_id"] == "VpcLattice"
            or (route["vpc_endpoint_id"] and route["destination_prefix_list_id"])
            or (route["network_interface_id"] and foreign)
        ):
            yield route


def _destination(route: Plain) -> str:
    return "".join(route[name] or "" for name in _DESTINATIONS)


def _by_destination(routes: Iterable[Plain]) -> dict[str, Plain]:
    return {_destination(route): route for route in routes}


def _add(cloud: Cloud, change: Update, route: Plain) -> None:
    cloud.retry(
        change.timeout,
        lambda: cloud.ec2.call("create_route", RouteTableId=change.id, **expand(_ROUTE, route)),
        lambda failure: failure.code in _TARGET_NOT_READY,
    )


def _remove(cloud: Cloud, table_id: str, route: Plain) -> None:
    try:
        cloud.ec2.remove("delete_route", RouteTableId=table_id, **expand(_DESTINATIONS, route))
    except AwsError as failure:
        if failure.code != "InvalidRoute.NotFound":
            raise


def _redirect(cloud: Cloud, table_id: str, route: Plain) -> None:
    target = {"LocalTarget": True} if route["gateway_id"] == _LOCAL else expand(_TARGETS, route)
    cloud.ec2.call("replace_route", RouteTableId=table_id, **expand(_DESTINATIONS, route), **target)
