"""An instance's user data, which takes a call for each instance to read.

It can change only while the instance is stopped, and every start moves `LaunchTime`. So it is read
once in a process, and then only for an instance that is not running or has been started since.
"""

from __future__ import annotations

import base64
import binascii
import time
from collections.abc import Sequence

from reconciler.language.plain import to_plain
from reconciler.language.types import STRING
from reconciler.language.values import Null, Unknown, has_unknown
from reconciler.providers.aws.base import Observed
from reconciler.providers.aws.cache import UserData
from reconciler.providers.aws.checks import is_set
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.planning import ObjectPlan

TEXT, ENCODED = NAMES = ("user_data", "user_data_base64")
SPOT_CHECKS = 2
"""This many are always read in rotation, since not every EC2 emulator updates LaunchTime."""


def content_of(values: Plain) -> bytes:
    """As in the real provider, text that is valid base64 counts as already encoded."""
    text = values.get(ENCODED) or values.get(TEXT) or ""
    try:
        return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
    except (binascii.Error, ValueError):
        return str(text).encode()


def plan(draft: ObjectPlan) -> bool:
    """Whether the content changes, and not just its spelling."""
    assert draft.prior is not None
    if is_set(draft.config[TEXT]) or isinstance(draft.config[TEXT], Unknown):
        draft.put(ENCODED, Null(STRING))
    if any(has_unknown(draft.planned[name]) for name in NAMES):
        return True
    before = {name: to_plain(draft.prior[name]) for name in NAMES}
    after = {name: to_plain(draft.planned[name]) for name in NAMES}
    changes = content_of(before) != content_of(after)
    if not changes and before[TEXT] and after[TEXT]:
        draft.put(TEXT, draft.prior[TEXT])
    return changes


def complete(cloud: Cloud, batch: Sequence[Observed]) -> None:
    remembered = cloud.cache.user_data
    watched = [each for each in batch if TEXT in each.wanted or ENCODED in each.wanted]
    known = {each.values["id"]: remembered.get(each.values["id"]) for each in watched}
    sure = sorted(
        (data.read_at, each.values["id"])
        for each in watched
        if (data := known[each.values["id"]]) and data.boot and data.boot == _boot(each)
    )
    skipped = {instance_id for _, instance_id in sure[SPOT_CHECKS:]}

    def read(observed: Observed) -> None:
        instance_id = observed.values["id"]
        answer = cloud.ec2.call(
            "describe_instance_attribute", InstanceId=instance_id, Attribute="userData"
        )
        content = content_of({ENCODED: answer.get("UserData", {}).get("Value")})
        data = UserData(_boot(observed), content, time.monotonic())
        known[instance_id] = remembered[instance_id] = data

    cloud.ec2.each(read, [each for each in watched if each.values["id"] not in skipped])
    for each in watched:
        data = known[each.values["id"]]
        if data and data.content != content_of(each.prior):
            each.values |= _spelled(data.content, encoded=bool(each.prior[ENCODED]))


def _boot(observed: Observed) -> tuple[str, ...]:
    """Identifies the instance's current start. It is empty while the user data can change."""
    values = observed.values
    if values["instance_state"] != "running":
        return ()
    return observed.described.get("LaunchTime", ""), values["public_ip"]


def _spelled(content: bytes, encoded: bool) -> Plain:
    text = content.decode(errors="replace")
    # Text can hold neither arbitrary bytes nor what would be mistaken for base64.
    if encoded or content_of({TEXT: text}) != content:
        return {TEXT: None, ENCODED: base64.b64encode(content).decode()}
    return {TEXT: text}
