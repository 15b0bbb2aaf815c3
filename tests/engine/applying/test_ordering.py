"""Which operations of an apply wait for which, read from its graph of tasks."""

import pytest

from reconciler.engine.applying.ordering import Delete, Write, order
from reconciler.engine.plan import PlanMode


def block(name, trigger="1", lifecycle="", count=""):
    return f"""
resource "terraform_data" "{name}" {{
  {count}
  triggers_replace = {trigger}
  lifecycle {{ {lifecycle} }}
}}
"""


def pair(edition, **settings):
    return block("net", edition, **settings) + block("app", "terraform_data.net.id", **settings)


def tasks_of(lab, text=None, **options):
    plan = lab.plan(text, **options)
    return order(lab.engine._graph, plan)


def waits(tasks):
    """Maps each operation to all those that it waits for, however indirectly."""

    def name(task):
        return str(task).replace("terraform_data.", "")

    def before(task):
        return {found for need in tasks[task] for found in (need, *before(need))}

    operations = {task for task in tasks if isinstance(task, Write | Delete)}
    return {name(task): set(map(name, before(task) & operations)) for task in operations}


def in_sequence(*names):
    return {name: set(names[:position]) for position, name in enumerate(names)}


def test_creates_follow_references_and_unrelated_ones_do_not_wait(lab):
    found = waits(tasks_of(lab, pair(1) + block("other")))
    assert found == {**in_sequence("net", "app"), "other": set()}


@pytest.mark.parametrize("change", [{"text": ""}, {"mode": PlanMode.DESTROY}])
def test_deletes_go_the_other_way_round_even_without_their_blocks(lab, change):
    lab.apply(pair(1))
    assert waits(tasks_of(lab, **change)) == in_sequence("app (destroy)", "net (destroy)")


@pytest.mark.parametrize(
    ("lifecycle", "expected"),
    [
        ("", ["app (destroy)", "net (destroy)", "net", "app"]),
        ("create_before_destroy = true", ["net", "app", "app (destroy)", "net (destroy)"]),
    ],
)
def test_replacements(lab, lifecycle, expected):
    lab.apply(pair(1, lifecycle=lifecycle))
    assert waits(tasks_of(lab, pair(2, lifecycle=lifecycle))) == in_sequence(*expected)


def test_a_reversed_dependency_is_no_cycle(lab):
    lab.apply(pair(1))
    found = waits(tasks_of(lab, block("net", "terraform_data.app.id") + block("app")))
    assert found == in_sequence("net (destroy)", "app (destroy)", "app", "net")


def test_instances_of_a_module_do_not_wait_for_each_other(lab):
    lab.write(pair(1), "part/main.tf")
    lab.apply('module "m" {\n  source = "./part"\n  count = 2\n}')
    lab.write(pair(2), "part/main.tf")
    found = waits(tasks_of(lab))
    steps = ["app (destroy)", "net (destroy)", "net", "app"]
    first, second = (in_sequence(*[f"module.m[{n}].{step}" for step in steps]) for n in (0, 1))
    assert found == first | second


def test_edges_grow_linearly_with_the_instances(lab):
    def edges(size):
        def text(edition):
            count = f"count = {size}"
            app = block("app", "terraform_data.net[*].id", count=count)
            return block("net", edition, count=count) + app

        lab.apply(text(1))
        return sum(map(len, tasks_of(lab, text(2)).values()))

    assert edges(10) * 4 >= edges(40)
