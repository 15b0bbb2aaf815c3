"""Plans folders with both the engine and OpenTofu, and prints where the JSON plans differ.

    python -m benchmarks.compare_plans [--destroy | --refresh-only] FOLDER...

Nothing is applied. But planning reads data sources and runs providers with this process's
credentials, so read a configuration before naming it here. OpenTofu initialises each folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from reconciler.engine.engine import Engine
from reconciler.engine.plan import PlanMode, PlanOptions
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import dumps
from reconciler.providers.host import ProviderHost
from reconciler.reports.json_plan import plan_json
from tests.rigs.json_plans import compare_texts

WIDTH = 300


class RefusedError(Exception):
    """A program made no plan, and said this."""


def tofu(folder, *arguments):
    command = ["tofu", arguments[0], "-no-color", *arguments[1:]]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise RefusedError(done.stderr.strip())
    return done.stdout


def their_plan(folder, mode):
    flags = [] if mode is PlanMode.NORMAL else [f"-{mode}"]
    with tempfile.TemporaryDirectory() as scratch:
        tofu(folder, "init", "-input=false")
        tofu(folder, "plan", "-input=false", f"-out={scratch}/plan", *flags)
        return tofu(folder, "show", "-json", f"{scratch}/plan")


def our_plan(folder, mode, host, cache):
    stack = Stack(
        directory=folder,
        private_directory=folder / ".terraform/reconciler",
        cache_directory=cache,
        environment=dict(os.environ),
    )
    engine = Engine(stack, host, lambda: datetime.now(UTC))
    try:
        return dumps(plan_json(engine.plan(PlanOptions(mode=mode)))).decode()
    except DiagnosticError as failure:
        raise RefusedError("\n".join(map(str, failure.diagnostics))) from None
    finally:
        engine.close()


def describe(path, theirs, ours):
    return f"{' > '.join(path)}\n    tofu {theirs!s:.{WIDTH}}\n    ours {ours!s:.{WIDTH}}"


def compare(folder, mode, host, cache):
    """A verdict, and the lines that explain it."""
    refusals, plans = {}, []
    for name, make in (
        ("tofu", lambda: their_plan(folder, mode)),
        ("we", lambda: our_plan(folder, mode, host, cache)),
    ):
        try:
            plans.append(make())
        except RefusedError as refusal:
            refusals[name] = str(refusal)
    if not plans:
        return "both refuse", []
    if refusals:
        return "differ", [f"only {name} refused: {said}" for name, said in refusals.items()]
    lines = [describe(*each) for each in compare_texts(*plans)]
    return "differ" if lines else "agree", lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    modes = parser.add_mutually_exclusive_group()
    for mode in (PlanMode.DESTROY, PlanMode.REFRESH_ONLY):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode)
    options = parser.parse_args()
    verdicts = []
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name)
        host = ProviderHost(cache)
        try:
            for folder in options.folders:
                mode = options.mode or PlanMode.NORMAL
                verdict, lines = compare(folder.resolve(), mode, host, cache)
                verdicts.append(verdict)
                print(f"{folder}: {verdict}", *lines, sep="\n  ", flush=True)
        finally:
            host.close()
    print(", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts))))
    return "differ" in verdicts


if __name__ == "__main__":
    sys.exit(main())
