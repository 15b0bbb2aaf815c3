"""`aws_internet_gateway`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from reconciler.language.types import STRING
from reconciler.providers.aws.base import MINUTE, Create, Observed, ResourceType, Update
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import Plain, chosen, computed


class InternetGateway(ResourceType):
    aws_name = "internet-gateway"
    listing = Describe(
        "describe_internet_gateways", "InternetGateways", "internet-gateway-id", "InternetGatewayId"
    )
    timeouts: ClassVar = dict.fromkeys(("create", "update", "delete"), 20 * MINUTE)
    own_fields: ClassVar = {"vpc_id": chosen(), "owner_id": computed(STRING, "OwnerId")}

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        for each in batch:
            attachments = each.described.get("Attachments", ())
            live = (a["VpcId"] for a in attachments if not a.get("State", "").startswith("detach"))
            each.values["vpc_id"] = next(live, "")

    def create(self, cloud: Cloud, request: Create) -> str:
        answer = cloud.ec2.once("create_internet_gateway", TagSpecifications=request.tags)
        return str(answer["InternetGateway"]["InternetGatewayId"])

    def update(self, cloud: Cloud, change: Update) -> None:
        if "vpc_id" in change.names:
            cloud.retry(
                change.timeout,
                lambda: _detach(cloud, change.before),
                lambda failure: failure.in_use,
            )
            vpc_id = change.after["vpc_id"]
            cloud.ec2.call("attach_internet_gateway", InternetGatewayId=change.id, VpcId=vpc_id)

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        _detach(cloud, prior)
        cloud.ec2.remove("delete_internet_gateway", InternetGatewayId=prior["id"])


def _detach(cloud: Cloud, gateway: Plain) -> None:
    """Detaches the gateway, which AWS refuses while the VPC still has public addresses."""
    try:
        if vpc := gateway["vpc_id"]:
            cloud.ec2.remove("detach_internet_gateway", InternetGatewayId=gateway["id"], VpcId=vpc)
    except AwsError as failure:
        if failure.code != "Gateway.NotAttached" and not failure.not_found:
            raise
