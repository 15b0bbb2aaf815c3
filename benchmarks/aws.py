"""Re-plans 50 instances and 50 security groups on moto: the built-in provider beside OpenTofu.

Run `python -m benchmarks.aws` in the checkout, with `tofu` on PATH and the AWS provider in the
filesystem mirror of TF_CLI_CONFIG_FILE. Both plan the same state, in turns, so that noise hits them
alike. Times include moto's, and memory is that of the largest process.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from reconciler.engine.engine import Engine
from reconciler.engine.stack import Stack
from reconciler.providers.host import ProviderHost
from tests.rigs.aws_front import fronting
from tests.rigs.command import PROGRAM
from tests.rigs.moto import running_moto
from tests.rigs.plugins import Site, real_mirror
from tests.rigs.programs import require

STACK = """
provider "aws" {}

resource "aws_security_group" "app" {
  count = 50
  name  = "app-${count.index}"
  ingress {
    protocol    = "tcp"
    from_port   = 8000 + count.index
    to_port     = 8000 + count.index
    cidr_blocks = ["10.0.0.0/8"]
  }
}

resource "aws_instance" "app" {
  count                  = 50
  ami                    = "ami-12345678"
  instance_type          = "t3.micro"
  vpc_security_group_ids = [aws_security_group.app[count.index].id]
  tags                   = { Name = "app-${count.index}" }
  %s
}
"""
USER_DATA = 'user_data = "#!/bin/sh\\necho ${count.index}"'
# A child starts with its parent's peak memory, so a small process has to stand in between.
MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def cold(site, program):
    """Seconds, seconds of CPU, and megabytes."""
    command = [sys.executable, "-S", "-c", MEASURED, program, "plan", "-detailed-exitcode"]
    said = subprocess.check_output(command, cwd=site.directory, env=site.environment)
    return tuple(map(float, said.split()))


def warm(engine):
    started, used = time.perf_counter(), time.process_time()
    assert not engine.plan().pending
    return time.perf_counter() - started, time.process_time() - used, float("nan")


def measure(root, front, text, rounds):
    ours, theirs = Site(root / "ours", text), Site(root / "theirs", text)
    for site in (ours, theirs):
        site.environment |= front.environment
        del site.environment["TF_DISABLE_PLUGIN_TLS"]
    ours.reconciler("apply", "-auto-approve")
    shutil.copy(ours.directory / "terraform.tfstate", theirs.directory)
    theirs.mirrors(real_mirror("aws"))
    theirs.tofu("init")
    stack = Stack(
        directory=ours.directory,
        private_directory=ours.root / "private",
        cache_directory=ours.root / "cache",
        environment=ours.environment,
    )
    engine = Engine(stack, ProviderHost(stack.cache_directory), lambda: datetime.now(UTC))
    contenders = {
        "tofu plan": lambda: cold(theirs, require("tofu")),
        "reconciler plan": lambda: cold(ours, PROGRAM),
        "drift check in a warm engine": lambda: warm(engine),
    }
    samples = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            front.take()
            samples[name].append((*run(), len(front.take())))
    engine.close()
    return {
        name: [statistics.median(column) for column in zip(*taken[1:], strict=True)]
        for name, taken in samples.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
    for title, extra in {"without user_data": "", "with user_data": USER_DATA}.items():
        with tempfile.TemporaryDirectory() as root, running_moto() as aws, fronting(aws) as front:
            medians = measure(Path(root), front, STACK % extra, rounds)
        print(
            f"\n{title}: median of {rounds}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
        )
        print(f"{'':<30}{'s':>7}{'faster':>8}{'CPU s':>8}{'MB':>6}{'calls':>7}")
        for name, (seconds, cpu, megabytes, calls) in medians.items():
            ratio = medians["tofu plan"][0] / seconds
            print(f"{name:<30}{seconds:7.2f}{ratio:7.1f}x{cpu:8.2f}{megabytes:6.0f}{calls:7.0f}")


if __name__ == "__main__":
    main()
