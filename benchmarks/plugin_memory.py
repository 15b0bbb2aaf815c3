"""Takes many AWS stacks, each with its own `default_tags`, through a round of drift checks.

    python -m benchmarks.plugin_memory STACKS

The daemon has its default settings, and moto stands in for AWS. Memory is the PSS of the daemon,
its workers and their plugins together, sampled twice a second. Needs git, and the AWS provider in
the filesystem mirror of TF_CLI_CONFIG_FILE.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

from benchmarks.watching import commit, daemon
from reconciler.system.memory import proportional_bytes
from tests.rigs.moto import running_moto

SECONDS_FOR_EACH_STACK = 60
STACK = """
provider "aws" {
  default_tags {
    tags = { stack = "%(name)s" }
  }
}

resource "aws_ssm_parameter" "setting" {
  count = 3
  name  = "/%(name)s/${count.index}"
  type  = "String"
  value = "on"
}
"""


def per_stack(running, metric, label):
    lines = re.findall(
        rf"^reconciler_{metric}{{(.*)}} (\S+)$", running.request("GET", "/metrics"), re.M
    )
    totals = {}
    for labels, value in lines:
        if label in labels:
            stack = re.search(r'stack="(.*?)"', labels)[1]
            totals[stack] = totals.get(stack, 0) + float(value)
    return totals


def peak_until_all(running, names, is_done):
    """Returns the most bytes, and the seconds, until `is_done` gives every stack."""
    started, peak = time.monotonic(), 0
    while missing := set(names).difference(is_done()):
        if failed := per_stack(running, "stack_status", 'status="failed"'):
            raise SystemExit(f"These stacks failed: {sorted(failed)}")
        if time.monotonic() - started > SECONDS_FOR_EACH_STACK * (len(names) + 1):
            raise SystemExit(f"These stacks never got their turn: {sorted(missing)}")
        for _ in range(2):
            peak = max(peak, proportional_bytes(running.process.pid))
            time.sleep(0.5)
    return peak, time.monotonic() - started


def measure(running, names):
    def checks():
        return per_stack(running, "runs_total", 'trigger="timer"')

    yield (
        "First apply",
        peak_until_all(
            running, names, lambda: per_stack(running, "stack_status", 'status="synced"')
        ),
    )
    before = checks()
    yield (
        "A round of checks",
        peak_until_all(
            running,
            names,
            lambda: [name for name, n in checks().items() if n > before.get(name, 0)],
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("stacks", type=int)
    names = [f"team-{number}" for number in range(parser.parse_args().stacks)]
    print(f"{len(names)} stacks, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| work | peak memory, MB | seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as root, running_moto() as moto:
        os.environ.update(moto.plugin_environment, AWS_ENDPOINT_URL=f"http://127.0.0.1:{moto.port}")
        repository = Path(root, "repository")
        commit(repository, {f"{name}/main.tf": STACK % {"name": name} for name in names})
        with daemon(Path(root), repository, name="{dir}", discover="*") as running:
            for work, (peak, seconds) in measure(running, names):
                print(f"| {work} | {peak / 10**6:,.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
