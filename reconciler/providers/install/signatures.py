"""OpenPGP signatures on a release's checksums, checked by GnuPG's `gpgv`.

Authors extend their keys and registries keep the old copy, so OpenTofu accepts a key that has
expired. So does `gpgv`. Sequoia, the library that would spare us a program, refuses such releases.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.language.diagnostics import error
from reconciler.system import processes

_SECONDS = 60
_ARMORED_LINE = re.compile(r"^[ \t]*([A-Za-z0-9+/]+=*)\s*$", re.MULTILINE)


def is_signed(
    document: bytes, signature: bytes, armored_keys: Sequence[str], environment: Mapping[str, str]
) -> bool:
    program = shutil.which("gpgv", path=environment.get("PATH", "/usr/local/bin:/usr/bin:/bin"))
    if program is None:
        detail = "It checks providers' signatures. Install GnuPG (on Debian, the package gpgv)."
        raise error("The program gpgv is missing", detail)
    with tempfile.TemporaryDirectory() as home:
        Path(home, "signature").write_bytes(signature)
        command = [program, "--homedir", home, "--keyring", "keys", "--status-fd", "1"]
        for key in armored_keys:
            with suppress(ValueError, subprocess.TimeoutExpired):
                Path(home, "keys").write_bytes(b64decode("".join(_ARMORED_LINE.findall(key))))
                said = processes.run(
                    [*command, f"{home}/signature", "-"], {}, _SECONDS, document
                ).stdout
                verdicts = set(re.findall(rb"^\[GNUPG:\] (\w+)", said, re.MULTILINE))
                if b"VALIDSIG" in verdicts and verdicts.isdisjoint({b"BADSIG", b"REVKEYSIG"}):
                    return True
    return False
