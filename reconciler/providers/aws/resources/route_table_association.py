"""`aws_route_table_association`. AWS describes one only as a part of its table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.types import STRING
from reconciler.language.values import Null, Object, Unknown
from reconciler.providers.aws.base import MINUTE, Create, ResourceType, Update
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import Plain, expand, optional, required
from reconciler.providers.aws.planning import ObjectPlan

_ID = "RouteTableAssociationId"


class RouteTableAssociation(ResourceType):
    needs_marker = False
    listing = Describe(
        "describe_route_tables", "RouteTables", "association.route-table-association-id", _ID
    )
    timeouts: ClassVar = {"create": 5 * MINUTE, "update": 2 * MINUTE, "delete": 5 * MINUTE}
    own_fields: ClassVar = {
        "route_table_id": required(STRING, "RouteTableId"),
        "subnet_id": optional(STRING, "SubnetId", replaces=True, conflicts=("gateway_id",)),
        "gateway_id": optional(STRING, "GatewayId", replaces=True),
    }

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        if isinstance(config["subnet_id"], Null) and isinstance(config["gateway_id"], Null):
            yield Diagnostic("Missing required argument", 'Set "subnet_id" or "gateway_id".')

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:
        if draft.changes("route_table_id"):
            draft.put("id", Unknown(STRING))

    def find(self, cloud: Cloud, ids: Collection[str]) -> dict[str, Plain]:
        how = self.listing
        tables = cloud.ec2.list_matching(how.operation, how.key, how.id_filter, ids)
        return {each[_ID]: each for each in _associations(tables)}

    def resolve(self, cloud: Cloud, import_id: str) -> str:
        target, _, table_id = import_id.partition("/")
        if not target or not table_id:
            detail = "Give SUBNET_ID/ROUTE_TABLE_ID or GATEWAY_ID/ROUTE_TABLE_ID."
            raise error("Invalid import id", detail)
        if found := self._existing(cloud, table_id, target):
            return found
        raise error("Nothing to import", f"{target} is not associated with {table_id}.")

    def is_gone(self, described: Plain) -> bool:
        return _state(described) == "disassociated"

    def is_ready(self, described: Plain) -> bool:
        if _state(described) == "failed":
            detail = described["AssociationState"].get("StatusMessage", "")
            raise error("The association failed", detail)
        return _state(described) == "associated"

    def create(self, cloud: Cloud, request: Create) -> str:
        return self._associate(cloud, request.values)

    def update(self, cloud: Cloud, change: Update) -> str | None:
        if "route_table_id" not in change.names:
            return None
        request = {"AssociationId": change.id, "RouteTableId": change.after["route_table_id"]}
        try:
            answer = cloud.retry(
                change.timeout,
                lambda: cloud.ec2.remove("replace_route_table_association", **request),
                lambda failure: failure.code == "InvalidRouteTableID.NotFound",
            )
        except AwsError as failure:
            if failure.code != "InvalidAssociationID.NotFound":
                raise
            # It went with its old table, or a request whose answer was lost has replaced it.
            return self._associate(cloud, change.after)
        return str(answer["NewAssociationId"])

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        cloud.ec2.remove("disassociate_route_table", AssociationId=prior["id"])

    def _associate(self, cloud: Cloud, values: Plain) -> str:
        """Takes the same association if it is there, so that asking again is safe."""
        target = values["subnet_id"] or values["gateway_id"]
        if existing := self._existing(cloud, values["route_table_id"], target):
            return existing
        answer = cloud.ec2.once("associate_route_table", **expand(self.own_fields, values))
        return str(answer["AssociationId"])

    def _existing(self, cloud: Cloud, table_id: str, target: str) -> str | None:
        how = self.listing
        tables = cloud.ec2.list_matching(how.operation, how.key, "route-table-id", [table_id])
        for each in _associations(tables):
            if target in (each.get("SubnetId"), each.get("GatewayId")) and not self.is_gone(each):
                return str(each[_ID])
        return None


def _associations(tables: Iterable[Plain]) -> Iterator[Plain]:
    return (each for table in tables for each in table.get("Associations", ()))


def _state(association: Plain) -> str:
    return str(association.get("AssociationState", {}).get("State", "associated"))
