"""The simulation changes the process that it runs in, so these tests start it as a program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.mutants import MUTANTS, mutated

ROOT = Path(__file__).parents[2]
HISTORIES = sorted(Path(__file__).with_name("histories").glob("*.txt"))


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulation", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def results():
    return simulate(*HISTORIES)


@pytest.mark.parametrize("name", [path.stem for path in HISTORIES])
def test_a_history_that_once_broke_a_rule(name, results):
    assert f"{name}: passed" in results.splitlines(), results


@pytest.mark.parametrize("first", [0, 300])
@pytest.mark.slow
def test_generated_histories_keep_the_rules(first):
    report = simulate("--first", first, "--count", 300)
    assert "300 passed, 0 failed" in report, report


@pytest.mark.slow
def test_a_seed_decides_the_whole_history():
    def events(*options):
        # The folder is named after the process, and commits and plans can contain its path.
        trace = re.sub(r"\b[0-9a-f]{7,}\b", "ID", simulate("--trace", *options))
        return [line for line in trace.splitlines() if line[:1] == " "]

    alone = events("--first", 19, "--count", 1)
    assert len(alone) > 20
    assert events("--count", 20)[-len(alone) :] == alone


@pytest.mark.parametrize("name", MUTANTS)
def test_a_known_fault_can_still_be_put_back(name):
    for path, text in mutated(MUTANTS[name]["edits"]).items():
        assert text != (ROOT / "reconciler" / path).read_text()
        compile(text, path, "exec")
