"""Whenever the daemon says `synced`, a fresh plan of that revision is empty.

Each seed builds a repository whose stacks reach shared files in random ways, and commits at random.
Drift checks are off, so only a commit that the daemon takes for an input can start a run.
"""

import os
import random
import shutil

import pytest

from reconciler.reports.summary import has_changes
from tests.rigs.engine import Lab
from tests.rigs.git import Link

SEEDS = range(int(os.environ.get("SYNCED_SEEDS", "3")))
STACKS = ("a", "b", "c")
COMMITS = 14
TEXTS = ["shared/one.txt", "shared/two words.txt", "v1/data.txt", "v2/data.txt", "envs/a/own.txt"]
LINKS = {
    "links/near": [f"../{name}" for name in TEXTS],
    "links/far": ["near", "../current/data.txt", "../shared/one.txt"],
    "current": ["v1", "v2"],
    "shared/common.tf": ["../v1/common.tf", "../current/common.tf"],
    "vars/live.tfvars": ["blue.tfvars", "green.tfvars"],
}
READABLE = [*TEXTS, "links/near", "links/far", "current/data.txt"]


class Monorepo:
    def __init__(self, seed, states):
        self._random, self._states = random.Random(seed), states

    def first_files(self):
        files = {name: self._link(name) for name in LINKS}
        files |= {name: self._content(name) for name in self._editable()}
        for stack in STACKS:
            files |= self._stack(stack)
        return files

    def change(self):
        choose = self._random.choice
        match choose(["edit"] * 4 + ["link"] * 3 + ["optional"] * 2 + ["stack"]):
            case "edit":
                return {(name := choose(self._editable())): self._content(name)}
            case "link":
                return {(name := choose(list(LINKS))): self._link(name)}
            case "optional":
                name = choose(["shared/flag", "v1/extra.txt", "v2/extra.txt"])
                return {name: choose([None, self._content(name)])}
        return self._stack(choose(STACKS))

    def _editable(self):
        versioned = [f"v{n}/{name}" for n in (1, 2) for name in ("common.tf", "module/main.tf")]
        return [*TEXTS, *versioned, "vars/blue.tfvars", "vars/green.tfvars"]

    def _link(self, name):
        return Link(self._random.choice(LINKS[name]))

    def _content(self, name):
        text = f'"{self._random.random()}"'
        if name.endswith("module/main.tf"):
            return f'output "value" {{ value = {text} }}\n'
        if name.endswith(".tf"):
            return f"locals {{ common = {text} }}\n"
        return f"size = {text}\n" if name.endswith(".tfvars") else text

    def _stack(self, name):
        def path():
            return f'"${{path.module}}/../../{self._random.choice(READABLE)}"'

        readers = {
            "function": (f"file({path()})", ""),
            "template": (f"templatefile({path()}, {{}})", ""),
            "listing": ('fileset("../../current", "*.txt")', ""),
            "flag": ('fileexists("../../shared/flag")', ""),
            "data": (
                "data.local_file.a.content",
                f'data "local_file" "a" {{ filename = {path()} }}',
            ),
            "late": (
                "data.local_file.b.content",
                f'resource "terraform_data" "name" {{ input = {path()} }}\n'
                'data "local_file" "b" { filename = terraform_data.name.output }',
            ),
            "inside": ("data.local_file.c.content", 'data "local_file" "c" { filename = "x/far" }'),
            "module": ("module.m.value", 'module "m" { source = "../../current/module" }'),
            "common": ("local.common", ""),
            "variable": ("var.size", 'variable "size" {}'),
        }
        chosen = self._random.sample(sorted(readers), 3)
        text = f'terraform {{\n backend "local" {{ path = "{self._states}/{name}" }}\n}}\n'
        for reader in chosen:
            value, blocks = readers[reader]
            # The name keeps a new block from looking like a renamed one, which would be held.
            text += f'resource "terraform_data" "{reader}" {{ input = ["{reader}", {value}] }}\n'
            text += f"{blocks}\n"
        links = {
            "common": ("common.tf", "../../shared/common.tf"),
            "variable": ("terraform.tfvars", "../../vars/live.tfvars"),
            "inside": ("x", "../../links"),
        }
        files = {file: Link(to) if r in chosen else None for r, (file, to) in links.items()}
        return {f"envs/{name}/{file}": each for file, each in {**files, "main.tf": text}.items()}


def out_of_sync(repository, copy):
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(repository.path, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    found = []
    for stack in STACKS:
        lab = Lab(copy / "envs" / stack)
        found += [stack] if has_changes(lab.plan()) else []
        lab.close()
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fresh_plan_of_a_synced_revision_is_empty(daemon, repository, tmp_path, seed):
    monorepo, copy = Monorepo(seed, daemon.out), tmp_path / "copy"
    entry = {"name": "{dir}", "source": "infra", "discover": "envs/*"}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[entry])

    def commit(files):
        revision = repository.commit(files)
        wanted = [("synced", revision)] * len(STACKS)
        daemon.wait(
            lambda: [(s["status"], s["synced_revision"]) for s in daemon.api("stacks")] == wanted
        )
        assert not out_of_sync(repository, copy), files

    repository.commit(monorepo.first_files())
    daemon.start(drift="0")
    commit({})
    for _ in range(COMMITS):
        commit(monorepo.change())

    runs = [daemon.metric("runs_total", stack=stack) for stack in STACKS[:2]]
    commit({"envs/c/notes.txt": "", "README.md": ""})
    assert [daemon.metric("runs_total", stack=stack) for stack in STACKS[:2]] == runs
    daemon.command("plan", "-detailed-exitcode", cwd=copy / "envs/a")
