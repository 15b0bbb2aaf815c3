"""Provisions over SSH against OpenSSH on loopback, beside OpenTofu.

Run `python -m benchmarks.remote` in the checkout, with `tofu` and `sshd` installed. Each figure is
a whole `apply` from an empty state, and what arrived is checked. The contenders take turns, so
that noise hits them alike. CPU time and memory are the client's alone.
"""

import argparse
import filecmp
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.rigs.command import PROGRAM
from tests.rigs.ssh import Sshd
from tests.rigs.ssh_trees import contents, plant

RESOURCE = """
resource "terraform_data" "machine" {{
  count = {count}

  connection {{
    host        = "127.0.0.1"
    port        = {server.port}
    user        = "{server.user}"
    private_key = file("{server.key}")
    script_path = "{scripts}/%RAND%.sh"
  }}
{provisioners}
}}
"""


def upload(argument, value, destination):
    return f"""
  provisioner "file" {{
    {argument} = "{value}"
    destination = "{destination}"
  }}
"""


def command(line):
    return f"""
  provisioner "remote-exec" {{
    inline = ["{line}"]
  }}
"""


def resources(source, far):
    """50 resources, each an upload and two commands"""
    name = f"{far}/${{count.index}}"
    provisioners = (
        upload("content", "${count.index}", name)
        + command(f"echo one >> {name}")
        + command(f"echo two >> {name}")
    )
    expected = {str(index): b"%done\ntwo\n" % index for index in range(50)}
    return 50, provisioners, lambda: contents(far) == expected


def tree(source, far):
    """A tree of 1,000 small files"""
    chance = random.Random(1)
    files = {f"{n % 5}/{n % 20}/{n}": chance.randbytes(chance.randrange(4096)) for n in range(1000)}
    plant(source, files)
    return 1, upload("source", f"{source}/", far), lambda: contents(far) == files


def large(source, far):
    """One file of 200 MB"""
    with (source / "large").open("wb") as file:
        for _ in range(200):
            file.write(os.urandom(1_000_000))
    provisioners = upload("source", source / "large", far / "large")
    return 1, provisioners, lambda: filecmp.cmp(source / "large", far / "large", shallow=False)


WORKLOADS = {workload.__name__: workload for workload in (resources, tree, large)}


def apply(program, directory, environment):
    """Seconds on the clock, seconds of CPU, and megabytes at the peak."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        arguments = [program, "apply", "-auto-approve"]
        process = subprocess.Popen(
            arguments, cwd=directory, env=environment, stdout=log, stderr=log
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{program} failed:\n{log.read()}")
    return elapsed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(workload, server, root, rounds):
    source, far, stack = root / "source", root / "far", root / "stack"
    source.mkdir()
    count, provisioners, arrived = workload(source, far)
    text = RESOURCE.format(count=count, server=server, scripts=root, provisioners=provisioners)
    environment = {**os.environ, "RECONCILER_CACHE_DIR": str(root / "cache"), "SSH_AUTH_SOCK": ""}
    samples = {PROGRAM: [], "tofu": []}
    for _ in range(rounds + 1):
        for program, found in samples.items():
            for directory in (far, stack):
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
            (stack / "main.tf").write_text(text)
            found.append(apply(program, stack, environment))
            if not arrived():
                raise SystemExit(f"{program} left the wrong files")
    # The first round only warms the caches.
    return [[statistics.median(x) for x in zip(*s[1:], strict=True)] for s in samples.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=WORKLOADS)
    options = parser.parse_args()
    print("| workload | seconds | OpenTofu | faster by | CPU s | OpenTofu | MB | OpenTofu |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as directory, Sshd(Path(directory)) as server:
        for name in [options.only] if options.only else WORKLOADS:
            with tempfile.TemporaryDirectory() as root:
                ours, theirs = measure(WORKLOADS[name], server, Path(root), options.rounds)
            print(
                f"| {WORKLOADS[name].__doc__} | {ours[0]:.2f} | {theirs[0]:.2f} "
                f"| {theirs[0] / ours[0]:.1f}x | {ours[1]:.2f} | {theirs[1]:.2f} "
                f"| {ours[2]:.0f} | {theirs[2]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
