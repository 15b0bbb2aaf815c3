"""An instance's volumes: `root_block_device`, `volume_tags`, and the others as they are found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.types import NUMBER, STRING
from reconciler.language.values import List, Map, Object, Unknown, has_unknown
from reconciler.providers.aws.base import Observed, Update
from reconciler.providers.aws.cache import APPEARANCE_SECONDS
from reconciler.providers.aws.checks import invalid, is_set, items_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import STRING_MAP, Plain, flatten
from reconciler.providers.aws.planning import ObjectPlan, is_blank, same
from reconciler.providers.aws.resources.instance_fields import VOLUME
from reconciler.providers.aws.tags import retag

ROOT = "root_block_device"
_VOLUMES = Describe("describe_volumes", "Volumes", "volume-id", "VolumeId")
_ONLY_FOR = {"iops": ("gp3", "io1", "io2"), "throughput": ("gp3",)}
_MODIFIABLE = ("volume_size", "volume_type", "iops", "throughput")


def validate(config: Object) -> Iterator[Diagnostic]:
    for root in items_of(config[ROOT]):
        kind = root["volume_type"]
        for name, kinds in _ONLY_FOR.items():
            if is_set(root[name]) and is_set(kind) and kind not in kinds:
                yield invalid((ROOT, 0, name), f"It applies only to {', '.join(kinds)} volumes.")
        if is_set(root["tags"]) and is_set(config["volume_tags"]):
            detail = 'Set "volume_tags" or the "tags" of root_block_device, and not both.'
            yield Diagnostic("Conflicting arguments", detail, path=("volume_tags",))


def plan(cloud: Cloud, draft: ObjectPlan) -> None:
    blocks, planned = items_of(draft.config[ROOT]), draft.planned[ROOT]
    if not blocks or not isinstance(planned, List):
        return
    (given,), root = blocks, dict(items_of(planned)[0])
    if is_blank(shared := draft.planned["volume_tags"]):
        root["tags_all"] = cloud.tagging.planned_all(root["tags"])
    else:
        # The volume's tags are then all accounted for in `volume_tags`.
        root["tags_all"] = Unknown(STRING_MAP) if has_unknown(shared) else Map(STRING)
    for old in items_of(draft.prior[ROOT]) if draft.prior else ():
        if not all(same(old[name], root[name]) for name in ("volume_size", "volume_type")):
            root |= {name: Unknown(NUMBER) for name in _ONLY_FOR if is_blank(given[name])}
    draft.put(ROOT, List(planned.element, [Object(root)]))


def complete(cloud: Cloud, batch: Sequence[Observed]) -> None:
    ids = [mapping["Ebs"]["VolumeId"] for each in batch for mapping in attached(each.described)]
    new = any(each.prior["arn"] is None for each in batch)
    for _ in cloud.attempts(APPEARANCE_SECONDS if new else 0):
        volumes = {volume["VolumeId"]: volume for volume in cloud.ec2.find(_VOLUMES, ids)}
        if volumes.keys() >= set(ids):
            break
    for each in batch:
        mappings = attached(each.described)
        # A volume that is attached and not listed is only late, so what was known of it holds.
        if all(mapping["Ebs"]["VolumeId"] in volumes for mapping in mappings):
            _fill(cloud, each, [(m, volumes[m["Ebs"]["VolumeId"]]) for m in mappings])


def attached(instance: Plain) -> list[Plain]:
    return [mapping for mapping in instance.get("BlockDeviceMappings", ()) if mapping.get("Ebs")]


def _fill(cloud: Cloud, observed: Observed, pairs: Sequence[tuple[Plain, Plain]]) -> None:
    values, prior = observed.values, observed.prior
    values[ROOT], values["ebs_block_device"] = [], []
    for mapping, volume in pairs:
        is_root = mapping["DeviceName"] == observed.described.get("RootDeviceName")
        device: Plain = flatten(VOLUME, volume) | {
            "device_name": mapping["DeviceName"],
            "delete_on_termination": bool(mapping["Ebs"].get("DeleteOnTermination")),
            "snapshot_id": volume.get("SnapshotId", ""),
            "tags_all": {},
        }
        if not prior["volume_tags"]:
            old = prior[ROOT][0] if is_root and prior[ROOT] else {}
            device |= cloud.tagging.observed(volume.get("Tags"), old)
        values[ROOT if is_root else "ebs_block_device"].append(device)
    if prior["volume_tags"]:
        tags = [tag for _, volume in pairs for tag in volume.get("Tags", ())]
        values["volume_tags"] = cloud.tagging.observed(tags, {"tags": prior["volume_tags"]})["tags"]


def mappings(cloud: Cloud, values: Plain) -> list[Plain] | None:
    """Makes a launch's block device mappings. The root device's name comes from the image."""
    if not values[ROOT]:
        return None
    root = values[ROOT][0]
    images = cloud.ec2.listing("describe_images", "Images", ImageIds=[values["ami"]])
    devices = {m["DeviceName"]: m for image in images for m in image.get("BlockDeviceMappings", ())}
    if not devices or images[0].get("RootDeviceType") == "instance-store":
        detail = "The image does not exist, or has no root volume for root_block_device to set."
        raise error("Invalid ami", detail, path=("ami",))
    # Some images name a root device, such as /dev/sda1, that they map under another name.
    device = devices.get(images[0].get("RootDeviceName"), next(iter(devices.values())))
    ebs = {
        "VolumeSize": root["volume_size"] or device.get("Ebs", {}).get("VolumeSize"),
        "VolumeType": root["volume_type"],
        "Iops": root["iops"],
        "Throughput": root["throughput"],
        "Encrypted": root["encrypted"],
        "KmsKeyId": root["kms_key_id"],
    }
    given = {key: value for key, value in ebs.items() if value}
    given["DeleteOnTermination"] = root["delete_on_termination"]
    return [{"DeviceName": device["DeviceName"], "Ebs": given}]


def update(cloud: Cloud, change: Update) -> None:
    before, after = change.before, change.after
    if "volume_tags" in change.names:
        ids = [device["volume_id"] for device in before[ROOT] + before["ebs_block_device"]]
        tags = {**cloud.tagging.defaults, **(after["volume_tags"] or {})}
        if before[ROOT] and after["volume_tags"]:
            own = before[ROOT][0]["tags"] or {}
            retag(cloud.ec2, ids[:1], own, {key: own[key] for key in own if key in tags})
        retag(cloud.ec2, ids, before["volume_tags"] or {}, tags)
    if ROOT not in change.names:
        return
    if not before[ROOT] or not before[ROOT][0]["volume_id"]:
        raise error("No root volume", f"AWS shows no root volume for {change.id}.", path=(ROOT,))
    old, new = before[ROOT][0], after[ROOT][0]
    if not after["volume_tags"] and new["tags_all"] is not None:
        retag(cloud.ec2, [old["volume_id"]], old["tags_all"] or {}, new["tags_all"])
    if new["delete_on_termination"] != old["delete_on_termination"]:
        ebs = {"DeleteOnTermination": new["delete_on_termination"]}
        mapping = {"DeviceName": old["device_name"], "Ebs": ebs}
        cloud.ec2.call(
            "modify_instance_attribute", InstanceId=change.id, BlockDeviceMappings=[mapping]
        )
    if any(new[name] not in (None, old[name]) for name in _MODIFIABLE):
        _modify(cloud, old, new, change.timeout)


def _modify(cloud: Cloud, old: Plain, new: Plain, timeout: float) -> None:
    volume_id, kind = old["volume_id"], new["volume_type"] or old["volume_type"]
    wanted = {name: new[name] for name in _MODIFIABLE if new[name] not in (None, old[name])}
    if "volume_type" in wanted:
        # A new type starts from its own defaults, and io1 and io2 have none.
        wanted |= {name: new[name] for name, kinds in _ONLY_FOR.items() if kind in kinds}
    arguments = {VOLUME[name].source: value or None for name, value in wanted.items()}
    cloud.ec2.once("modify_volume", VolumeId=volume_id, **arguments)

    def usable() -> bool:
        try:
            found = cloud.ec2.listing(
                "describe_volumes_modifications", "VolumesModifications", VolumeIds=[volume_id]
            )
        except AwsError as failure:
            if failure.code != "InvalidVolumeModification.NotFound":
                raise
            return False
        latest = max(found, key=lambda each: each.get("StartTime", ""), default={})
        if latest.get("ModificationState") == "failed":
            raise error(f"Changing {volume_id} failed", latest.get("StatusMessage", ""))
        return latest.get("ModificationState") in ("optimizing", "completed")

    cloud.wait(f"the change to {volume_id}", timeout, usable)
