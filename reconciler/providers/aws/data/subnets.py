"""`data "aws_subnets"`."""

from __future__ import annotations

from reconciler.providers.aws.base import FILTERED, DataSource, filters_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import STRING_LIST, STRING_MAP, Plain, chosen, computed


def _read(cloud: Cloud, config: Plain) -> Plain:
    """Lists subnets in AWS's order, so that `ids[0]` is the same as with the real provider."""
    found = cloud.ec2.listing("describe_subnets", "Subnets", filters_of(config))
    return {"id": cloud.region, "ids": [subnet["SubnetId"] for subnet in found]}


SOURCE = DataSource({**FILTERED, "tags": chosen(STRING_MAP), "ids": computed(STRING_LIST)}, _read)
