"""Re-plans 20 AWS resources through the real provider on moto, beside OpenTofu.

Run `python -m benchmarks.plugins` in the checkout, with `tofu` on PATH and the AWS provider in the
filesystem mirror of TF_CLI_CONFIG_FILE. The contenders take turns, so that noise hits them alike.
"""

import argparse
import os
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from reconciler.engine.engine import Engine
from reconciler.engine.stack import Stack
from reconciler.providers.host import ProviderHost
from tests.rigs.moto import running_moto
from tests.rigs.plugins import Site, real_mirror

STACK = """
provider "aws" {}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
}

resource "aws_subnet" "zone" {
  count      = 6
  vpc_id     = aws_vpc.main.id
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, count.index)
}

resource "aws_security_group" "service" {
  count  = 6
  name   = "service-${count.index}"
  vpc_id = aws_vpc.main.id
  ingress {
    protocol    = "tcp"
    from_port   = 8000 + count.index
    to_port     = 8000 + count.index
    cidr_blocks = [aws_subnet.zone[count.index].cidr_block]
  }
}

resource "aws_iam_role" "service" {
  count = 6
  name  = "service-${count.index}"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}
"""


def measure(site, host, rounds):
    stack = Stack(
        directory=site.directory,
        private_directory=site.root / "private",
        cache_directory=site.root / "cache",
        environment=site.environment,
    )
    engine = Engine(stack, host, lambda: datetime.now(UTC))
    contenders = {
        "tofu plan": lambda: site.tofu("plan", "-detailed-exitcode"),
        "reconciler plan, schema cached": lambda: site.reconciler("plan", "-detailed-exitcode"),
        "re-plan in a warm engine, as the daemon's": engine.plan,
    }
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    engine.close()
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as root, running_moto() as aws:
        site = Site(Path(root), STACK)
        site.mirrors(real_mirror("aws"))
        site.environment |= aws.plugin_environment
        del site.environment["TF_DISABLE_PLUGIN_TLS"]
        # The lock file that this writes also keeps the built-in provider out of it.
        site.tofu("init")
        site.reconciler("apply", "-auto-approve")
        host = ProviderHost(site.root / "cache")
        try:
            medians = measure(site, host, rounds)
        finally:
            host.close()
    print(f"Median of {rounds}, on {os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}")
    for name, seconds in medians.items():
        print(f"{name:<44}{seconds:7.3f} s{medians['tofu plan'] / seconds:7.1f}x")


if __name__ == "__main__":
    main()
