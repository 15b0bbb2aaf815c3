"""Refuses a data directory that would end with its container.

The next container would find no state, and create everything a second time. Only the image asks
for this check, since on a host the root filesystem is a fine place for state. The kernel's mount
table is read because device numbers do not tell a bind mount from the filesystem around it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from reconciler.language.diagnostics import error

REQUIRE_MOUNT_VARIABLE = "RECONCILER_REQUIRE_MOUNT"
_IN_MEMORY = ("tmpfs", "ramfs")
_ESCAPE = re.compile(rb"\\([0-7]{3})")


class Mount(Struct, frozen=True):
    point: Path
    kind: str
    is_whole: bool
    """False for a folder of a filesystem that is mounted elsewhere too, as on the host."""


def require_mounted(directory: Path, environment: Mapping[str, str]) -> None:
    if environment.get(REQUIRE_MOUNT_VARIABLE, "") in ("", "0"):
        return
    mount = mount_of(directory.resolve(), Path("/proc/self/mountinfo").read_bytes())
    if mount is None:
        problem = "is not on a mounted volume"
    elif mount.kind in _IN_MEMORY and mount.is_whole:
        problem = f"is in memory, on a {mount.kind}"
    else:
        return
    raise error(
        f"The data directory {directory} {problem}",
        "The state would be lost with this container, and the next one would create everything "
        f"again. Mount a volume there, as with --volume reconciler:{directory}. For a trial whose "
        f"state may be lost, set {REQUIRE_MOUNT_VARIABLE}=0.",
    )


def mount_of(path: Path, table: bytes) -> Mount | None:
    """None for the root filesystem. Of two mounts at one place, the later hides the earlier."""
    mounts = {mount.point: mount for mount in map(_parse, table.splitlines())}
    return next((mounts[place] for place in (path, *path.parents)[:-1] if place in mounts), None)


def _parse(line: bytes) -> Mount:
    fields = line.split(b" ")
    point = _ESCAPE.sub(lambda octal: bytes([int(octal[1], 8)]), fields[4])
    kind = fields[fields.index(b"-", 6) + 1]
    return Mount(Path(os.fsdecode(point)), os.fsdecode(kind), is_whole=fields[3] == b"/")
