"""`data "aws_subnets"`."""

from __future__ import annotations

from reconciler.providers.aws.base import FILTERED, DataSource, filters_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import STRING_LIST, STRING_MAP, Plain, chosen, computed


def _read(cloud: Cloud, config: Plain) -> Plain:
    """In AWS's order, as the real provider has them: `ids[0]` must mean the same under both."""
    found = cloud.ec2.listing("describe_subnets", "Subnets", filters_of(config))
    return {"id": cloud.region, "ids": [subnet["SubnetId"] for subnet in found]}


SOURCE = DataSource({**FILTERED, "tags": chosen(STRING_MAP), "ids": computed(STRING_LIST)}, _read)
