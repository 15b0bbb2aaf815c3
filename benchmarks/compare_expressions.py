"""Compares generated expressions with OpenTofu: errors, values, types, unknowns and marks.

    python benchmarks/compare_expressions.py --seed 1 --count 5000
    python benchmarks/compare_expressions.py --record 'length(timestamp())' >> FILE.jsonl

Each expression is the input of one `terraform_data`, a thousand to a plan. Types and what is known
of unknowns are read from the saved plan itself, because its JSON form has neither.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from msgspec import msgpack

sys.path.insert(0, str(Path(__file__).parents[1]))

from reconciler.language.numbers import normal, parse_number
from reconciler.language.plain import dumps
from reconciler.language.types import DYNAMIC, NUMBER, Kind, type_from_json
from reconciler.language.values import (
    List,
    Map,
    Null,
    Object,
    Set,
    Tuple,
    Unknown,
    mark_paths,
)
from tests.rigs.expression_generator import Generator
from tests.rigs.language import outcome, picture

BATCH = 1000
# Field numbers in the plan file, and keys in the refinements of an unknown.
RESOURCE_CHANGES, ADDRESS, CHANGE, VALUES, MSGPACK = 3, 13, 9, 2, 1
NULLNESS, PREFIX, LOWEST, HIGHEST, SHORTEST, LONGEST = range(1, 7)


def tofu(directory, *arguments):
    command = ["tofu", f"-chdir={directory}", *arguments]
    return subprocess.run(command, capture_output=True, timeout=600, check=False)


def ask_tofu(expressions):
    """The outcome of each. One that crashes OpenTofu has None."""
    answers = dict.fromkeys(expressions)
    with tempfile.TemporaryDirectory() as directory:
        while waiting := [text for text, answer in answers.items() if answer is None]:
            blocks = [
                f'resource "terraform_data" "c{number}" {{ input = [{text}] }}\n'
                for number, text in enumerate(waiting)
            ]
            Path(directory, "main.tf").write_text("".join(blocks), "utf-8")
            done = tofu(directory, "plan", "-json", "-out=plan")
            if done.returncode == 0:
                answers.update(zip(waiting, planned(directory, len(waiting)), strict=True))
            elif lines := failing_lines(done.stdout):
                answers.update({waiting[line - 1]: "error" for line in lines})
            elif len(waiting) == 1:
                break
            else:
                middle = len(waiting) // 2
                return answers | ask_tofu(waiting[:middle]) | ask_tofu(waiting[middle:])
    return answers


def failing_lines(output):
    found = [json.loads(line).get("diagnostic", {}) for line in output.splitlines()]
    errors = [d for d in found if d.get("severity") == "error" and "range" in d]
    return {d["range"]["start"]["line"] for d in errors if d["range"]["filename"] == "main.tf"}


def fields(message, number):
    return [f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number]


def planned(directory, count):
    with zipfile.ZipFile(Path(directory, "plan")) as archive:
        plan = archive.read("tfplan")
    shown = tofu(directory, "show", "-json", "plan")
    changes = json.loads(shown.stdout)["resource_changes"] if shown.returncode == 0 else []
    marks = {change["address"]: change["change"]["after_sensitive"] for change in changes}
    if not marks and count > 1:
        lines = Path(directory, "main.tf").read_text("utf-8").splitlines()
        texts = [line.partition("[")[2].rpartition("]")[0] for line in lines]
        return [*ask_tofu(texts[: count // 2]).values(), *ask_tofu(texts[count // 2 :]).values()]
    answers = {}
    for change in fields(plan, RESOURCE_CHANGES):
        address = fields(change, ADDRESS)[0].decode()
        packed = fields(fields(fields(change, CHANGE)[0], VALUES)[0], MSGPACK)[0]
        value = unpacked(msgpack.decode(packed)["input"], DYNAMIC)
        marked = mark_paths(value, true_paths(marks.get(address, {}).get("input")))
        answers[address] = picture(marked[0]) if marks else "unprintable"
    return [answers[f"terraform_data.c{number}"] for number in range(count)]


def true_paths(tree, path=()):
    if tree is True:
        yield path
    elif isinstance(tree, dict | list):
        for step, inner in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from true_paths(inner, (*path, step))


def number(data):
    if isinstance(data, float):
        return normal(Decimal(data))
    return parse_number(data) if isinstance(data, str) else data


def unpacked(data, type_):
    if data is None:
        return Null(type_)
    if isinstance(data, msgpack.Ext):
        facts = msgpack.decode(data.data) if data.code else {}
        low, high = (number(facts[k][0]) if k in facts else None for k in (LOWEST, HIGHEST))
        low, high = facts.get(SHORTEST, low), facts.get(LONGEST, high)
        return Unknown(type_, facts.get(NULLNESS) is False, facts.get(PREFIX, ""), low, high)
    if type_ is DYNAMIC:
        return unpacked(data[1], type_from_json(json.loads(data[0])))
    if type_.kind is Kind.OBJECT:
        return Object({name: unpacked(data[name], t) for name, t in type_.attributes.items()})
    if type_.kind is Kind.MAP:
        return Map(type_.element, {key: unpacked(v, type_.element) for key, v in data.items()})
    if type_.kind is Kind.TUPLE:
        return Tuple(map(unpacked, data, type_.elements))
    if type_.kind in (Kind.LIST, Kind.SET):
        container = List if type_.kind is Kind.LIST else Set
        return container(type_.element, [unpacked(item, type_.element) for item in data])
    return number(data) if type_ is NUMBER else data


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--record", nargs="+", metavar="EXPRESSION", help="print these as cases")
    options = parser.parse_args()
    if options.record:
        for text, answer in ask_tofu(options.record).items():
            print(dumps({"expr": text, "planned": answer}).decode())
        return 0
    generator = Generator(options.seed)
    texts = list(dict.fromkeys(generator.any(options.depth) for _ in range(options.count)))
    tally = Counter()
    for start in range(0, len(texts), BATCH):
        for text, theirs in ask_tofu(texts[start : start + BATCH]).items():
            ours = outcome(text)
            if theirs in (None, "unprintable"):
                tally["not answered by OpenTofu"] += 1
            elif ours != theirs:
                tally["different"] += 1
                print(f"{text}\n    tofu: {theirs}\n    ours: {ours}")
            else:
                tally["same error" if ours == "error" else "same value"] += 1
                tally["of them with an unknown"] += "unknown" in ours
                tally["of them with a mark"] += "sensitive" in ours
    print(dict(tally))
    return 1 if tally["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
