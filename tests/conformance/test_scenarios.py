"""Plays each scenario through the command line, in process, against what OpenTofu recorded.

A scenario is TOPIC/NAME.toml. Its steps share a folder; each edits files, then runs init, plan,
show, apply and output, and must match its entry in TOPIC/NAME.json. Those marked
`only = "reconciler"` describe teardown, which OpenTofu does not have.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from reconciler.cli.app import run_command_line
from tests.rigs.plugins import real_mirror

CASES = Path(__file__).with_name("scenarios")
PLAN, STATE, TRACE = "step.tfplan", "terraform.tfstate", "trace.log"
NAMES = sorted(str(path.relative_to(CASES).with_suffix("")) for path in CASES.rglob("*.toml"))


@pytest.mark.parametrize("name", NAMES)
def test_scenario(name, tmp_path, capfd, monkeypatch):
    text = (CASES / f"{name}.toml").read_text("utf-8")
    if name.startswith("plugins/") or '"random_' in text:
        real_mirror("random")
    answers = json.loads((CASES / f"{name}.json").read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACE", str(tmp_path / TRACE))
    for number, (step, expected) in enumerate(
        zip(tomllib.loads(text)["step"], answers, strict=True)
    ):
        with monkeypatch.context() as patch:
            for variable, value in step.get("env", {}).items():
                patch.setenv(variable, value)
            command = Command(patch, capfd)
            prepare(step)
            assert observe(step, command) == expected, f"step {number + 1}\n{command.said}"
        said = " ".join(command.said.replace("│", " ").split())
        assert [words for words in step.get("says", ()) if words not in said] == [], said
        assert [words for words in step.get("never_says", ()) if words in said] == [], said


class Command:
    def __init__(self, patch, capfd):
        self.patch, self.capfd, self.said = patch, capfd, ""

    def run(self, *arguments):
        self.patch.setattr(sys, "argv", ["reconciler", *arguments])
        return run_command_line(), self.capfd.readouterr()

    def succeeds(self, *arguments):
        code, output = self.run(*arguments)
        self.said += re.sub(r"\x1b\[[0-9;]*m", "", output.out + output.err)
        return code == 0

    def json(self, *arguments):
        code, output = self.run(*arguments)
        assert code == 0, output
        return json.loads(output.out)


def prepare(step):
    for name in (PLAN, TRACE, *step.get("delete", ())):
        if os.path.isdir(name):
            shutil.rmtree(name)
        Path(name).unlink(missing_ok=True)
    for name, text in step.get("write", {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
        Path(name).chmod(0o755 if text.startswith("#!") else 0o644)
    if "before" in step:
        subprocess.run(["sh", "-ec", step["before"]], check=True)


def observe(step, command):
    seen = {"failed": "plan"}
    untouched = read(STATE), read(TRACE)
    flags = step.get("flags", ())
    planned = command.succeeds("init") and command.succeeds("plan", "--out", PLAN, *flags)
    assert (read(STATE), read(TRACE)) == untouched
    if planned:
        plan = command.json("show", "--json", PLAN)
        seen["failed"] = None if command.succeeds("apply", PLAN) else "apply"
        seen["changes"] = sorted(filter(None, map(describe, plan.get("resource_changes", ()))))
        seen["drift"] = sorted(item["address"] for item in plan.get("resource_drift", ()))
        seen["outputs"] = {
            name: {"value": output["value"], "sensitive": output["sensitive"]}
            for name, output in command.json("output", "--json").items()
        }
    trace = (read(TRACE) or "").splitlines()
    seen["trace"] = sorted(trace) if step.get("unordered") else trace
    seen["state"] = sorted(instances(json.loads(read(STATE) or "{}")))
    seen["files"] = {name: read(name) for name in step.get("read", ())}
    return {key: value for key, value in seen.items() if value}


def describe(item):
    facts = [
        "+".join(item["change"]["actions"]),
        item.get("action_reason"),
        item.get("previous_address") and f"from {item['previous_address']}",
        item["change"].get("importing") and "importing",
    ]
    summary = ", ".join(filter(None, facts))
    deposed = " (deposed)" if item.get("deposed") else ""
    return None if summary == "no-op" else f"{item['address']}{deposed}: {summary}"


def instances(state):
    for resource in state.get("resources", ()):
        mode = "data" if resource["mode"] == "data" else None
        parts = resource.get("module"), mode, resource["type"], resource["name"]
        for instance in resource["instances"]:
            key = instance.get("index_key")
            yield (
                ".".join(filter(None, parts))
                + ("" if key is None else json.dumps([key], ensure_ascii=False))
                + (" (tainted)" if instance.get("status") == "tainted" else "")
                + (" (deposed)" if instance.get("deposed") else "")
            )


def read(name):
    return Path(name).read_bytes().decode(errors="replace") if os.path.isfile(name) else None
