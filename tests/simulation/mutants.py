"""Puts known faults back, one at a time, and counts the histories that it takes to find each.

    python -m tests.simulation.mutants [NAME ...]

Each fault is made in a copy of the source. A line of output is a row of the table in the docs.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
MUTANTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def mutated(edits):
    """Gives the new text of each file that the edits change."""
    texts = {name: (ROOT / "reconciler" / name).read_text() for name, _, _ in edits}
    for name, old, new in edits:
        if old not in texts[name]:
            sys.exit(f"{name} no longer has {old!r}. Bring mutants.toml up to date.")
        texts[name] = texts[name].replace(old, new, 1)
    return texts


def search(edits, limit):
    """Gives the number of histories and the check that failed."""
    with tempfile.TemporaryDirectory(prefix="mutant-") as folder:
        for part in ("reconciler", "tests/simulation"):
            shutil.copytree(ROOT / part, Path(folder, part))
        for name, text in mutated(edits).items():
            Path(folder, "reconciler", name).write_text(text)
        found = simulate(folder, "--count", limit)
    if not found:
        return f"not in {limit}", ""
    if simulate(ROOT, "--first", found["seed"], "--count", 1):
        sys.exit(f"The seed {found['seed']} fails without the fault too.")
    return int(found["seed"]) + 1, found["check"]


def simulate(folder, *options):
    command = [sys.executable, "-m", "tests.simulation", "--no-shrink", *map(str, options)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.stderr:
        sys.exit(done.stderr)
    return re.search(r"(?ms)^# (?P<check>[^:]+):.*^seed (?P<seed>\d+)$", done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="of the faults in mutants.toml; by default all")
    parser.add_argument("--limit", type=int, default=3000, help="give up after so many histories")
    options = parser.parse_args()
    for name in options.names or MUTANTS:
        histories, check = search(MUTANTS[name]["edits"], options.limit)
        print(f"| {MUTANTS[name]['fault']} | {histories} | {check} |", flush=True)


if __name__ == "__main__":
    main()
