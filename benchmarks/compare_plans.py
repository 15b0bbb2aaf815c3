"""Plans folders with both the engine and OpenTofu, and prints where the JSON plans differ.

    python -m benchmarks.compare_plans [--destroy | --refresh-only] FOLDER...

Nothing is applied. But planning reads data sources and runs providers with this process's
credentials, so read a configuration before naming it here. OpenTofu initialises each folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from reconciler.engine.engine import Engine
from reconciler.engine.plan import PlanMode, PlanOptions
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import dumps
from reconciler.providers.host import ProviderHost
from reconciler.reports.json_plan import plan_json

# These say when and by what a plan was made, or only one of the two programs writes them.
IGNORED = {
    *[(name,) for name in ("timestamp", "applyable", "complete", "relevant_attributes")],
    ("terraform_version",),
    ("prior_state", "terraform_version"),
    # OpenTofu puts outputs that it has only planned among those of the prior state.
    ("prior_state", "values", "outputs"),
}
# OpenTofu writes these lists in no particular order.
UNORDERED = {"replace_paths", "references", "problems", "depends_on"}
ABSENT = "(absent)"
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


def comparable(data, name=""):
    """Lists of things with addresses become maps, so that one missing item is one difference."""
    if isinstance(data, dict):
        return {key: comparable(item, key) for key, item in data.items()}
    if not isinstance(data, list):
        return data
    if data and all(isinstance(item, dict) and "address" in item for item in data):
        keyed = {_address(item): comparable(item) for item in data}
        if len(keyed) == len(data):
            return keyed
    if name in UNORDERED:
        return dict.fromkeys((json.dumps(item, sort_keys=True, default=str) for item in data), True)
    return [comparable(item) for item in data]


def _address(item):
    address = item["address"]
    text = address.get("to_display") if isinstance(address, dict) else address
    return f"{text} {item.get('deposed', item.get('deposed_key', ''))}".strip()


def differences(theirs, ours, path=()):
    # OpenTofu leaves some marks out of `planned_values`. `resource_changes` has them all.
    if path in IGNORED or (path[:1] == ("planned_values",) and "sensitive_values" in path):
        return
    if path == ("prior_state",) and ours == ABSENT and not theirs["values"]["root_module"]:
        return
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted({*theirs, *ours}):
            yield from differences(theirs.get(key, ABSENT), ours.get(key, ABSENT), (*path, key))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, (*path, str(index)))
    elif theirs != ours or isinstance(theirs, bool) != isinstance(ours, bool):
        yield path, theirs, ours


def compare_texts(theirs, ours):
    plans = [comparable(json.loads(text, parse_float=Decimal)) for text in (theirs, ours)]
    return list(differences(*plans))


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
