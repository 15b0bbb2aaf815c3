"""Runs a command and measures it as a whole process."""

import os
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

RECONCILER = str(Path(sysconfig.get_path("scripts")) / "reconciler")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Of the largest single process, which leaves OpenTofu's plugins out."""


def run(*command, cwd, env=None):
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-3000:].decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs):
    return sorted(costs)[len(costs) // 2]
