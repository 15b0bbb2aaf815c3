"""`data "aws_availability_zones"`."""

from __future__ import annotations

from reconciler.language.types import BOOL
from reconciler.providers.aws.base import FILTERED, DataSource, filters_of
from reconciler.providers.aws.checks import one_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import (
    STRING_LIST,
    STRING_SET,
    Fields,
    Plain,
    computed,
    optional,
)

_STATES = ("available", "information", "impaired", "unavailable", "constrained")
_FIELDS: Fields = {
    **FILTERED,
    "all_availability_zones": optional(BOOL),
    "exclude_names": optional(STRING_SET),
    "exclude_zone_ids": optional(STRING_SET),
    "state": optional(check=one_of(*_STATES)),
    "group_names": computed(STRING_SET),
    "names": computed(STRING_LIST),
    "zone_ids": computed(STRING_LIST),
}


def _read(cloud: Cloud, config: Plain) -> Plain:
    found = cloud.ec2.listing(
        "describe_availability_zones",
        "AvailabilityZones",
        filters_of(config) + ([("state", [config["state"]])] if config["state"] else []),
        AllAvailabilityZones=config["all_availability_zones"] or None,
    )
    zones = [
        zone
        for zone in sorted(found, key=lambda zone: zone["ZoneName"])
        if zone["ZoneName"] not in (config["exclude_names"] or ())
        and zone["ZoneId"] not in (config["exclude_zone_ids"] or ())
    ]
    return {
        "id": cloud.region,
        "names": [zone["ZoneName"] for zone in zones],
        "zone_ids": [zone["ZoneId"] for zone in zones],
        "group_names": [zone.get("GroupName", "") for zone in zones],
    }


SOURCE = DataSource(_FIELDS, _read)
