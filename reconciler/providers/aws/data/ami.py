"""`data "aws_ami"`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from reconciler.language.diagnostics import Diagnostic, Severity, error
from reconciler.language.types import BOOL, STRING
from reconciler.language.values import Object, Unknown
from reconciler.providers.aws.base import FILTERED, DataSource, filters_of
from reconciler.providers.aws.checks import invalid, items_of, matching
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import (
    STRING_LIST,
    STRING_MAP,
    Fields,
    Plain,
    chosen,
    computed,
    flatten,
    objects,
    optional,
)
from reconciler.providers.aws.planning import is_blank

_TEXTS = """
    architecture boot_mode creation_date deprecation_time description hypervisor image_id
    image_location image_owner_alias image_type imds_support kernel_id last_launched_time name
    owner_id platform platform_details ramdisk_id root_device_name root_device_type
    sriov_net_support state tpm_support usage_operation virtualization_type
"""
_EBS = {
    "delete_on_termination": False,
    "encrypted": False,
    "iops": 0,
    "snapshot_id": "",
    "throughput": 0,
    "volume_initialization_rate": 0,
    "volume_size": 0,
    "volume_type": "",
}


def _key(name: str) -> str:
    return name.title().replace("_", "")


def _pattern(text: str) -> Any:
    """Compiles a pattern in Go's syntax, as the real provider does, or returns None if invalid."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(text, options)
    except re2.error:
        return None


_FIELDS: Fields = {
    **FILTERED,
    "owners": optional(STRING_LIST, check=matching(".+", "an account id or alias")),
    "executable_users": optional(STRING_LIST),
    "name_regex": optional(check=lambda text: "" if _pattern(text) else "a regular expression"),
    "most_recent": optional(BOOL, default=False),
    "include_deprecated": optional(BOOL, default=False),
    "allow_unsafe_filter": optional(BOOL),
    "tags": chosen(STRING_MAP, covered=False),
    "uefi_data": optional(covered=False),
    **{name: computed(STRING, _key(name)) for name in _TEXTS.split()},
    "arn": computed(),
    "ena_support": computed(BOOL, "EnaSupport"),
    "public": computed(BOOL, "Public"),
    "root_snapshot_id": computed(),
    "state_reason": computed(STRING_MAP),
    "block_device_mappings": objects(
        {
            "device_name": computed(),
            "ebs": computed(STRING_MAP),
            "no_device": computed(),
            "virtual_name": computed(),
        }
    ),
    "product_codes": objects(
        {name: computed(STRING, _key(name)) for name in ("product_code_id", "product_code_type")},
        source="ProductCodes",
    ),
}


def _validate(config: Object) -> Iterator[Diagnostic]:
    if config["owners"] == []:
        yield invalid(("owners",), "List at least one, or leave the argument out.")
    named = [each["name"] for each in items_of(config["filter"])]
    undecided = any(isinstance(each, Unknown) for each in (config["filter"], *named))
    pinned = undecided or "owner-id" in named or "image-id" in named
    if config["most_recent"] is True and is_blank(config["owners"]) and not pinned:
        yield Diagnostic(
            "The most recent image could come from any publisher",
            "Anyone could publish an image with a matching name, and it would be chosen. Name the "
            'owner, as in owners = ["amazon"], or filter by "owner-id" or "image-id".',
            severity=Severity.ERROR
            if is_blank(config["allow_unsafe_filter"])
            else Severity.WARNING,
            path=("most_recent",),
        )


def _read(cloud: Cloud, config: Plain) -> Plain:
    images = cloud.ec2.listing(
        "describe_images",
        "Images",
        filters_of(config),
        Owners=config["owners"],
        ExecutableUsers=config["executable_users"] or None,
        IncludeDeprecated=config["include_deprecated"],
    )
    if config["name_regex"]:
        pattern = _pattern(config["name_regex"])
        images = [image for image in images if image.get("Name") and pattern.search(image["Name"])]
    if not images:
        raise error("No image matches", f"Check the owners and filters, for {cloud.region}.")
    if len(images) > 1 and not config["most_recent"]:
        raise error(f"{len(images)} images match", "Narrow the search, or set most_recent = true.")
    image = max(images, key=lambda each: each.get("CreationDate", ""))
    devices = list(map(_device, image.get("BlockDeviceMappings", ())))
    roots = [each["ebs"] for each in devices if each["device_name"] == image.get("RootDeviceName")]
    reason = image.get("StateReason", {"Code": "UNSET", "Message": "UNSET"})
    return flatten(_FIELDS, image) | {
        "id": image["ImageId"],
        "arn": cloud.arn("image", image["ImageId"], owner=""),
        "block_device_mappings": devices,
        "root_snapshot_id": roots[0].get("snapshot_id", "") if roots else "",
        "state_reason": {"code": reason.get("Code", ""), "message": reason.get("Message", "")},
        "tags": cloud.tagging.visible(image.get("Tags")),
    }


def _device(mapping: Plain) -> Plain:
    ebs = mapping.get("Ebs")
    return {
        "device_name": mapping.get("DeviceName", ""),
        "ebs": {name: ebs.get(_key(name), zero) for name, zero in _EBS.items()} if ebs else {},
        "no_device": "",
        "virtual_name": mapping.get("VirtualName", ""),
    }


SOURCE = DataSource(_FIELDS, _read, _validate)
