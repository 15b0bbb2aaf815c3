"""Passing over instances hides nothing, whatever else happens to a daemon's stack between plans."""

import random

import pytest
from msgspec.structs import replace

from reconciler.engine.plan import Action, RefreshScope
from tests.rigs.engine import Lab, outcome
from tests.rigs.shelf import Shelf, serve_shelves

VALUES = (
    *('"1"', "1", "(1)", '"2"', "true", '"true"', 'sensitive("1")', 'file("size.txt")'),
    *("<<E\n  1\n  E\n", "<<-E\n  1\n  E\n", "terraform_data.token.id", "var.size"),
)
EXTRAS = (
    *("", "", "depends_on = [terraform_data.token]"),
    "lifecycle { prevent_destroy = true }",
    "lifecycle { create_before_destroy = true }",
    "lifecycle { ignore_changes = all }",
    "lifecycle { replace_triggered_by = [terraform_data.token] }",
    'provisioner "local-exec" { command = "test ! -e broken" }',
    'provisioner "local-exec" {\nwhen = destroy\ncommand = "true"\n}',
)
CHOICES = {
    **{f"value_{key}": VALUES for key in "xy"},
    **{f"extra_{block}": EXTRAS for block in ("box", "note", "inner")},
    "repeat": ('for_each = toset(["x", "y"])', 'for_each = toset(["x"])', "count = 2", "count = 1"),
    "name": ("note", "renamed"),
    "old_name": ("moved", "moved", "removed", ""),
    "provider": ("shelf", "shelf.other"),
    "region": ("east", "west"),
    "source": ("./one", "./two"),
    "copies": ('["x", "y"]', '["y"]'),
    "token": (1, 2),
    "default": (1, 2),
    "sensitive": ("false", "true"),
    "file": ("1", "2"),
    "content": ("1", "2"),
    "is_imported": (False, True),
}


def write(lab, given):
    key = "each.key" if "for_each" in given["repeat"] else '["x", "y"][count.index]'
    own = "each.key" if "for_each" in given["repeat"] else "count.index"
    name, old = given["name"], "renamed" if given["name"] == "note" else "note"
    about_old = {
        "moved": f"moved {{\nfrom = terraform_data.{old}\nto = terraform_data.{name}\n}}",
        "removed": f"removed {{\nfrom = terraform_data.{old}\nlifecycle {{ destroy = false }}\n}}",
    }
    imported = 'import {\nto = terraform_data.kept\nid = "kept"\n}'
    lab.write(f"""
    provider "shelf" {{ region = "{given["region"]}" }}
    provider "shelf" {{ alias = "other" }}
    variable "size" {{
      default   = {given["default"]}
      sensitive = {given["sensitive"]}
    }}
    locals {{
      x     = {given["value_x"]}
      y     = {given["value_y"]}
      sizes = {{ x = local.x, y = local.y }}
    }}
    resource "terraform_data" "token" {{ triggers_replace = {given["token"]} }}
    resource "terraform_data" "kept" {{}}
    resource "shelf_box" "box" {{
      {given["repeat"]}
      provider = {given["provider"]}
      name     = "${{{own}}}"
      size     = local.sizes[{key}]
      source   = "content.txt"
      {given["extra_box"]}
    }}
    resource "terraform_data" "{name}" {{
      {given["repeat"]}
      input = [shelf_box.box[{own}].size, lookup(local.sizes, {key}, 0)]
      {given["extra_note"]}
    }}
    module "copy" {{
      source   = "{given["source"]}"
      for_each = toset({given["copies"]})
      sizes    = local.sizes
    }}
    {about_old.get(given["old_name"], "")}
    {imported if given["is_imported"] else ""}
    """)
    for folder in ("one", "two"):
        text = f"""
        variable "sizes" {{}}
        resource "terraform_data" "token" {{}}
        resource "terraform_data" "inner" {{
          for_each = toset(["x", "y"])
          input    = [var.sizes[each.key], path.module]
          {given["extra_inner"]}
        }}"""
        lab.write(text, f"{folder}/main.tf")
    lab.write(given["file"], "size.txt")
    lab.write(given["content"], "content.txt")


def edit_state(lab, chance):
    """As `taint` or `state rm` would, from another process."""
    with lab.cold_engine().store().begin("edit", None, 0) as transaction:
        objects, records = transaction.snapshot.state.objects, transaction.snapshot.records.objects
        key = chance.choice(sorted(objects, key=str))
        if chance.random() < 0.5:
            transaction.put(key, replace(objects[key], tainted=True), records.get(key))
        else:
            transaction.put(key, None, None)
        transaction.commit()


def details(plan):
    return (
        sorted((str(change.key), change.cause, change.record) for change in plan.changes),
        sorted(map(str, plan.warnings)),
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_plan_equals_a_cold_one(seed, tmp_path, monkeypatch):
    lab, chance = Lab(tmp_path, source_root=tmp_path), random.Random(seed)
    shelf = serve_shelves(monkeypatch)[tmp_path] = Shelf()
    given = {name: options[0] for name, options in CHOICES.items()}
    write(lab, given)
    lab.apply()
    for step in range(30):
        before, roll, scope = dict(given), chance.random(), RefreshScope.SINCE_LAST_PLAN
        if roll < 0.65:
            given[name] = chance.choice(CHOICES[name := chance.choice(list(CHOICES))])
        elif roll < 0.75 and shelf.boxes:
            name, scope = chance.choice(sorted(shelf.boxes)), RefreshScope.ALL
            shelf.change(name, size="9") if chance.random() < 0.7 else shelf.boxes.pop(name)
        elif roll < 0.85:
            edit_state(lab, chance)
        elif roll < 0.9:
            lab.write("", "broken")
        write(lab, given)
        options = {
            "revision": f"r{step}",
            "heal_drift": chance.random() < 0.8,
            "resume_provisioning": True,
        }
        cold_engine = lab.cold_engine()
        cold_plan, cold = outcome(cold_engine, **options)
        plan, warm = outcome(lab.engine, refresh_scope=scope, **options)
        if plan is None and cold_plan is None:
            assert sorted(warm.split("\n\n")) == sorted(cold.split("\n\n"))
            given = before
            continue
        assert warm == cold
        assert details(plan) == details(cold_plan)
        assert lab.engine.source_paths == cold_engine.source_paths
        if (roll := chance.random()) < 0.85:
            engine, plan = (lab.engine, plan) if roll < 0.75 else (cold_engine, cold_plan)
            if engine.apply(plan, lab.events.append).failed:
                (tmp_path / "broken").unlink(missing_ok=True)
            if any(change.action is Action.CREATE_THEN_DELETE for change in plan.pending):
                outcome(lab.engine, **options)  # Deleting an old box takes its namesake along.
            elif chance.random() < 0.7:
                outcome(lab.engine, refresh_scope=RefreshScope.SINCE_LAST_PLAN, **options)
    lab.close()
