"""Kills `reconciler apply` at random moments, and checks what each kill leaves.

    python -m benchmarks.kills --kills 1000

One stack lives through all of them, so kills also hit runs that are recovering from an earlier one,
and the configuration sometimes moves on in between. Exits with 1 if any check fails. Linux only.
"""

import argparse
import ctypes
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from reconciler.state.store import open_store
from tests.rigs.command import PROGRAM
from tests.rigs.crashes import Evidence, Story, faults_at_rest, faults_of_run

BLOCKS = 10
PR_SET_CHILD_SUBREAPER = 36
CREATED = re.compile(r"^null_resource\S*: Creation complete .*\[id=(\d+)\]", re.MULTILINE)


def evidence(directory):
    claims = list(directory.glob(".terraform/**/*.claim"))
    private = claims[0].parents[1] if claims else directory
    store = open_store(None, {}, directory=directory, private_directory=private, environment={})
    with closing(store):
        return Evidence(directory, store.read())


def apply(directory, chance, kill):
    """Aims by the lines of output: by the clock alone, most kills would hit Python's start."""
    command = [PROGRAM, "apply", "-auto-approve", "-no-color"]
    environment = {**os.environ, "RECONCILER_CACHE_DIR": str(directory.parent / "cache")}
    with subprocess.Popen(
        command,
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = ""
        if kill:
            for line in process.stdout:
                output += line
                if line.startswith("Plan:"):
                    operations = sum(map(int, re.findall(r"\d+", line)))
                    for _ in range(chance.randrange(6 * operations + 1)):
                        output += process.stdout.readline()
                    break
            time.sleep(chance.uniform(0, 0.005))
            process.kill()
        output += process.stdout.read()
    # Commands outlive the kill. Their lines in the log must not be counted as the next run's.
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return process.returncode, output


def run(directory, kills, seed):
    chance, story = random.Random(seed), Story(seed, BLOCKS)
    tally, faults = Counter(), []
    before, rested = evidence(directory), False
    while not (rested and tally["kills"] >= kills) and not faults:
        story.write(directory)
        code, output = apply(directory, chance, kill=tally["kills"] < kills)
        after, rested = evidence(directory), code == 0
        faults += faults_of_run(story, before, after)
        for identifier in CREATED.findall(output):
            tally["objects reported created"] += 1
            if identifier not in after.objects or after.objects[identifier][1].tainted:
                faults.append(f"lost: {identifier} was reported as created")
        if rested:
            tally["runs that ended before the kill"] += 1
            faults += faults_at_rest(story, after)
        elif code == -signal.SIGKILL:
            tally["kills"] += 1
            tally["  with results only in the journal"] += after.snapshot.recovered
            tally["  with a create under way"] += bool(after.snapshot.unsettled)
            tally["  with a tainted object"] += any(s.tainted for _, s in after.objects.values())
            tally["  with a deposed object"] += any(k.deposed for k, _ in after.objects.values())
        else:
            faults.append(f"the apply failed:\n{output}")
        if rested or chance.random() < 0.3:
            story.advance()
        before = after
    runs = [count for (step, _), count in before.counts.items() if step == "down-start"]
    tally["teardowns"], tally["  started more than once"] = len(runs), sum(n > 1 for n in runs)
    return tally, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory(prefix="kills-") as folder:
        directory = Path(folder, "stack")
        directory.mkdir()
        tally, faults = run(directory, options.kills, options.seed)
    for name, count in [*tally.items(), ("faults", len(faults))]:
        print(f"{name:40}{count:6}")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
