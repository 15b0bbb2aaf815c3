"""The check that the image makes of its data directory. test_image.py tries it on real mounts."""

from pathlib import Path

import pytest

from reconciler.daemon.mounts import Mount, mount_of, require_mounted

TABLE = b"""\
20 1 0:30 / / rw,relatime master:1 - overlay overlay rw,lowerdir=/a:/b
21 20 8:1 /volumes/v/_data /data rw shared:2 master:1 - ext4 /dev/sda1 rw
22 21 0:31 / /data/scratch rw - tmpfs tmpfs rw
23 20 8:1 /a /my\\040st\xc3\xa4te rw - xfs /dev/sda1 rw
24 20 8:1 /b /twice rw - ext4 /dev/sda1 rw
25 24 0:32 / /twice rw - tmpfs  rw
"""


@pytest.mark.parametrize(
    ("path", "mount"),
    [
        ("/", None),
        ("/var/lib/reconciler", None),
        ("/database", None),
        ("/data", Mount(Path("/data"), "ext4", False)),
        ("/data/not/yet/made", Mount(Path("/data"), "ext4", False)),
        ("/data/scratch/x", Mount(Path("/data/scratch"), "tmpfs", True)),
        ("/my stäte/x", Mount(Path("/my stäte"), "xfs", False)),
        ("/twice", Mount(Path("/twice"), "tmpfs", True)),
    ],
)
def test_the_nearest_and_latest_mount_holds_a_path(path, mount):
    assert mount_of(Path(path), TABLE) == mount


@pytest.mark.parametrize("environment", [{}, {"RECONCILER_REQUIRE_MOUNT": "0"}])
def test_outside_the_image_any_directory_will_do(environment):
    assert require_mounted(Path("/"), environment) is None
