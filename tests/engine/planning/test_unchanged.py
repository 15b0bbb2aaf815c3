"""A plan passes over the instances that nothing has touched, and still equals a cold one."""

import json
import random

import pytest

from reconciler.configuration.decoding import Decoder
from reconciler.engine.planning import planner
from reconciler.engine.walk.argument_inputs import ArgumentInputs
from reconciler.language.diagnostics import SourceFile
from reconciler.language.parsing import parse_file
from reconciler.language.schema import AttributeSchema, BlockSchema, NestedSchema, Nesting
from reconciler.language.types import STRING
from tests.rigs.engine import Lab, actions, outcome

KEYS = "abc"
BY_KEY = (
    "local.object[each.key]",
    "local.object[each.value]",
    'try(local.object[each.key].inner, "none")',
    'try(local.map["${each.key}"], "none")',
    "lookup(local.object, each.key, 0)",
    'lookup(local.map, each.key, "7")',
    'lookup(local.nested.map, each.key, "7")',
    'lookup([local.map, each.key, "7"]...)',
    'lookup(local.map, each.key == "a" ? "b" : "a", "7")',
    'try(local.nested.object[each.key], "none")',
    'try(local.secret[each.key], "none")',
    'try(local.secret.inner[each.key], "none")',
    'try(local.object[local.chosen], "none")',
    '[length(local.object), try(local.object[each.key], "none")]',
    '[for each in [{ key = "b" }] : try(local.object[each.key], "none")]',
    'try(module.child.given[each.key], "none")',
    'try(module.copies[each.key].given, "none")',
    'try(terraform_data.first[each.key].output, "none")',
    'lookup(terraform_data.first, each.key, { id = "none" }).id',
)
BY_INDEX = (
    'try(local.list[count.index], "none")',
    'try(local.list[count.index + 1], "none")',
    'try(local.list[tostring(count.index)], "none")',
    'try(local.object[count.index], "none")',
    'try(local.map[["a", "b", "c"][count.index]], "none")',
    "element(local.list, count.index)",
)
ELEMENTS = ("1", "2", '"1"', "true", "null", "{ inner = 1 }", "{ inner = 2 }", "sensitive(1)")
EXTRAS = (
    "",
    "",
    "lifecycle { prevent_destroy = true }",
    "lifecycle { create_before_destroy = true }",
    "lifecycle { ignore_changes = [input] }",
    "depends_on = [terraform_data.first]",
    'provisioner "local-exec" { command = "true ./${local.chosen}.sh" }',
    'provisioner "local-exec" { command = "true ./other.sh" }',
)
CHILD = 'variable "given" {}\noutput "given" {\nvalue = var.given\nsensitive = false\n}\n'


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, source_root=tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def planned(monkeypatch):
    """The instances that were not passed over."""
    found, plan_instance = [], planner.plan_instance

    def noting(draft, instance):
        found.append(str(instance.key))
        return plan_instance(draft, instance)

    monkeypatch.setattr(planner, "plan_instance", noting)
    return found


class Stack:
    """Blocks that read elements of collections, and edits that mostly change one element."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.object = dict.fromkeys([*KEYS, "0"], "1")
        self.map = dict.fromkeys(KEYS, 1)
        self.list = [1, 2, 3]
        self.choices = {"chosen": "a", "keys": "abc", "count": 3, "type": "number", "marks": ""}
        self.values = [
            *chance.sample(BY_KEY[2:], 5),
            chance.choice(BY_KEY),
            *chance.sample(BY_INDEX, 2),
        ]
        self.extras = [chance.choice(EXTRAS) for _ in self.values]

    def edit(self):
        chance, roll = self.chance, self.chance.random()
        if roll < 0.3:
            self.object[chance.choice([*KEYS, "0"])] = chance.choice(ELEMENTS)
        elif roll < 0.45:
            self.map[chance.choice(KEYS)] = chance.randrange(3)
        elif roll < 0.55:
            chance.choice([self.object, self.map]).pop(chance.choice(KEYS), None)
        elif roll < 0.65:
            self.list = [
                *self.list[: chance.randint(1, 2)],
                *[chance.randrange(3)] * chance.randrange(3),
            ]
        elif roll < 0.8:
            self.extras[chance.randrange(len(self.extras))] = chance.choice(EXTRAS)
        else:
            name, options = chance.choice(
                [
                    ("chosen", KEYS),
                    ("keys", ["abc", "ab", "bc"]),
                    ("count", [2, 3]),
                    ("type", ["number", "string"]),
                    ("marks", ["", "sensitive"]),
                ]
            )
            self.choices[name] = chance.choice(options)

    def text(self):
        given = self.choices
        pairs = ", ".join(f'"{key}" = {value}' for key, value in self.object.items())
        numbers = ", ".join(f"{key} = to{given['type']}({n})" for key, n in self.map.items())
        text = f"""
        locals {{
          keys   = toset({json.dumps(list(given["keys"]))})
          chosen = "{given["chosen"]}"
          object = {{ {pairs} }}
          map    = tomap({{ {numbers} }})
          list   = {self.list}
          nested = {{ object = local.object, map = local.map }}
          secret = {given["marks"]}(merge(local.object, {{ inner = local.map }}))
        }}
        module "child" {{
          source = "./child"
          given  = local.map
        }}
        module "copies" {{
          source   = "./child"
          for_each = local.map
          given    = each.value
        }}
        resource "terraform_data" "first" {{
          for_each         = local.map
          input            = each.value
          triggers_replace = each.value == 0
        }}"""
        for number, (value, extra) in enumerate(zip(self.values, self.extras, strict=True)):
            repeat = f"count = {given['count']}" if value in BY_INDEX else "for_each = local.keys"
            body = f"{repeat}\ninput = {value}\n{extra}"
            text += f'\nresource "terraform_data" "r{number}" {{\n{body}\n}}'
        return text


@pytest.mark.parametrize("seed", range(16))
def test_edits_to_single_elements_give_the_plan_of_a_cold_engine(lab, seed):
    stack = Stack(seed)
    lab.write(CHILD, "child/main.tf")
    for _ in range(12):
        lab.write(stack.text())
        cold_engine = lab.cold_engine()
        plan, warm = outcome(lab.engine)
        assert warm == outcome(cold_engine)[1]
        if plan:
            assert lab.engine.source_paths == cold_engine.source_paths
        if plan and stack.chance.random() < 0.85:
            lab.engine.apply(plan, lab.events.append)
            lab.plan()
        stack.edit()


def sized(value, sizes, keys='["x", "y", "z"]'):
    return f"""
    locals {{ sizes = {{ {sizes} }} }}
    resource "terraform_data" "box" {{
      for_each = toset({keys})
      input    = {value}
    }}
    resource "terraform_data" "label" {{
      for_each = toset({keys})
      input    = terraform_data.box[each.key].output
    }}"""


@pytest.mark.parametrize("value", ["local.sizes[each.key]", "lookup(local.sizes, each.key, 0)"])
def test_an_edit_to_one_element_plans_only_the_instances_that_read_it(lab, planned, value):
    lab.apply(sized(value, "x = [1], y = [1], z = [1]"))
    lab.plan()
    planned.clear()
    plan = lab.plan(sized(value, "x = [1], y = [2], z = [1]"))
    assert (
        planned == list(actions(plan)) == ['terraform_data.box["y"]', 'terraform_data.label["y"]']
    )
    assert len(plan.changes) == 6


def test_a_new_key_plans_only_its_own_instances(lab, planned):
    lab.apply(sized("each.key", ""))
    lab.plan()
    planned.clear()
    plan = lab.plan(sized("each.key", "", keys='["w", "x", "y"]'))
    assert planned == ['terraform_data.box["w"]', 'terraform_data.label["w"]']
    assert actions(plan)['terraform_data.box["z"]'] == "delete"


def test_a_value_that_is_read_whole_plans_every_instance(lab):
    lab.apply(sized("[local.sizes[each.key], length(local.sizes)]", "x = 1, y = 1, z = 1"))
    lab.plan()
    plan = lab.plan(
        sized("[local.sizes[each.key], length(local.sizes)]", "w = 1, x = 1, y = 1, z = 1")
    )
    assert len(actions(plan)) == 6


def test_drift_in_an_instance_that_was_passed_over_is_found(lab, planned):
    files = 'resource "local_file" "f" {\ncount = 3\nfilename = "f${count.index}"\ncontent = "x"\n}'
    lab.apply(files)
    lab.plan()
    planned.clear()
    lab.write("tampered", "f1")
    assert actions(lab.plan()) == {"local_file.f[1]": "create"} and planned == ["local_file.f[1]"]


@pytest.mark.parametrize("extra", EXTRAS[2:])
def test_an_edit_beside_the_arguments_is_seen(lab, extra):
    def text(extra):
        return f"""
        locals {{ chosen = "a" }}
        resource "terraform_data" "first" {{}}
        resource "terraform_data" "second" {{
          {extra}
        }}"""

    lab.apply(text(""))
    for each in (extra, ""):
        lab.plan()
        lab.write(text(each))
        cold_engine = lab.cold_engine()
        assert outcome(lab.engine)[1] == outcome(cold_engine)[1]
        assert lab.engine.source_paths == cold_engine.source_paths
        lab.apply()


def test_a_default_follows_the_type_of_the_map_that_lacks_the_key(lab):
    value = 'lookup(local.sizes.map, each.key, "7")'
    lab.apply(sized(value, "map = tomap({ other = 1 })"))
    lab.plan()
    assert len(actions(lab.plan(sized(value, 'map = tomap({ other = "1" })')))) == 6


def test_a_dynamic_block_may_call_its_iterator_each():
    text = """
    dynamic "part" {
      for_each = var.parts
      iterator = each
      content { a = var.x[each.key] }
    }"""
    part = NestedSchema(Nesting.LIST, BlockSchema({"a": AttributeSchema(STRING, optional=True)}))
    decoder = Decoder(parse_file(SourceFile("main.tf", text)), BlockSchema({}, {"part": part}))
    assert ArgumentInputs.of(decoder).whole == ["var.parts", "var.x"]
