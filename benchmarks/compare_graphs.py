"""Compares plans and applies with OpenTofu's, on generated resource graphs and edits to them.

    python -m benchmarks.compare_graphs FIRST_SEED COUNT

OpenTofu carries each graph through its edits. At every step the engine starts from a copy of the
same folder and state, and must give the same JSON plan and leave a state of the same shape.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import dumps
from reconciler.reports.json_plan import plan_json
from tests.rigs.engine import Lab
from tests.rigs.graphs import FLAGS, KINDS, Graph

STEPS = 4
FIELDS = ("actions", "before", "after", "after_unknown", "replace_paths")
MARKS = ("before_sensitive", "after_sensitive")


def tofu(folder, *arguments):
    command = ["tofu", *arguments[:1], "-no-color", *arguments[1:]]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode == 0, done.stdout if done.returncode == 0 else done.stderr


def planned(plan):
    found = {
        f"output.{name}": [change.get(field) for field in FIELDS]
        for name, change in plan.get("output_changes", {}).items()
        if change["actions"] != ["no-op"]
    }
    for item in plan.get("resource_changes", ()):
        facts = {field: item["change"].get(field) for field in (*FIELDS, *MARKS)}
        facts |= {field: item.get(field) for field in ("action_reason", "previous_address")}
        found[f"{item['address']} {item.get('deposed', '')}"] = facts
    return found


def stored(folder):
    path = folder / "terraform.tfstate"
    state = json.loads((path.exists() and path.read_text()) or "{}")
    found, blocks = {}, set()
    for resource in state.get("resources", ()):
        module = "module.child." if "module" in resource else ""
        if resource["instances"]:
            blocks.add(f"{module}{resource['type']}.{resource['name']}")
    for resource in state.get("resources", ()):
        for each in resource["instances"]:
            name = [
                resource.get("module"),
                resource["type"],
                resource["name"],
                each.get("index_key"),
            ]
            # OpenTofu also lists what it has just deleted from a module, until its next plan.
            needs = [block for block in each.get("dependencies", ()) if block in blocks]
            facts = json.dumps([bool(each.get("deposed")), each.get("status"), needs])
            found.setdefault(str(name), []).append(facts)
    trace = folder / "trace.log"
    found["trace"] = trace.read_text().splitlines() if trace.exists() else []
    found["outputs"] = list(state.get("outputs", ()))
    return {name: sorted(facts) for name, facts in found.items()}


def differences(theirs, ours):
    for key in sorted({*theirs, *ours}):
        a, b = theirs.get(key), ours.get(key)
        if isinstance(a, dict) and isinstance(b, dict):
            yield from (f"{key} {line}" for line in differences(a, b))
        elif a != b:
            yield f"{key}\n      tofu {a}\n      ours {b}"


def step(theirs, copy):
    shutil.copytree(theirs, copy, ignore=shutil.ignore_patterns(".terraform*"))
    lab = Lab(copy)
    succeeded, said = tofu(theirs, "plan", "-out=plan")
    try:
        plan = lab.plan()
    except DiagnosticError as failure:
        return [f"only we refuse: {failure}"] if succeeded else []
    if not succeeded:
        # OpenTofu gives up on some orders of destruction for which there is a safe one.
        return [] if "Error: Cycle" in said else [f"only tofu refuses: {said}"]
    their_plan = json.loads(tofu(theirs, "show", "-json", "plan")[1])
    found = list(differences(planned(their_plan), planned(json.loads(dumps(plan_json(plan))))))
    applied, said = tofu(theirs, "apply", "plan")
    result = lab.engine.apply(plan, lab.events.append)
    lab.close()
    if applied == result.failed:
        found.append(f"tofu's apply: {applied or said}; ours: {[*map(str, result.diagnostics)]}")
    if not applied and any(change.key.deposed for change in plan.changes):
        # We keep what a deposed object depends on until it is gone. OpenTofu does not.
        return found
    return found or list(differences(stored(theirs), stored(copy)))


def compare(seed, scratch):
    # Plugins cost OpenTofu most of its time, so only one graph in four has any.
    with_plugins = seed % 4 == 0
    graph, theirs = Graph(seed, KINDS if with_plugins else KINDS[:1]), scratch / "tofu"
    theirs.mkdir()
    if with_plugins:
        sources = " ".join(f"{name} = {{}}\n" for name in ("local", "null"))
        (theirs / "providers.tf").write_text(
            f"terraform {{\nrequired_providers {{\n{sources}}}\n}}\n"
        )
    for number in range(STEPS):
        for blocks in graph.modules.values() if not with_plugins else ():
            for block in blocks:
                block.flags &= FLAGS.keys() - {"read_back"}
        graph.write(theirs)
        (theirs / "trace.log").unlink(missing_ok=True)
        if not number:
            tofu(theirs, "init")
        if found := step(theirs, scratch / str(number)):
            return f"seed {seed}, step {number}, kept in {scratch}:\n  " + "\n  ".join(found)
        graph.edit()
    shutil.rmtree(scratch)
    return None


def main():
    first, count = map(int, sys.argv[1:])
    failed = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RECONCILER_CACHE_DIR"] = cache
        for seed in range(first, first + count):
            if problem := compare(seed, Path(tempfile.mkdtemp(prefix="graphs-"))):
                failed += 1
                print(problem, flush=True)
    print(f"{count - failed} graphs of {STEPS} steps agree, {failed} differ")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
