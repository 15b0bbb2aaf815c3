"""A warm engine gives the plan that a cold one gives, whatever happened in between."""

import random

import pytest

from reconciler.providers.builtin.terraform import Terraform
from tests.rigs.engine import Lab, actions, outcome
from tests.rigs.graphs import Graph


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_outside_changes_and_applies(seed, tmp_path):
    # The stack of a source also passes over unchanged instances.
    lab = Lab(tmp_path, source_root=tmp_path if seed % 4 else None)
    graph, chance = Graph(seed), random.Random(seed)
    for _ in range(8):
        graph.write(tmp_path)
        for file in sorted(tmp_path.glob("out/*")):
            if chance.random() < 0.1:
                file.write_text("tampered") if chance.random() < 0.5 else file.unlink()
        plan, warm = outcome(lab.engine)
        cold_engine = lab.cold_engine()
        cold_plan, cold = outcome(cold_engine)
        assert warm == cold
        if plan and (roll := chance.random()) < 0.8:
            # Now and then someone else applies, behind the warm engine's back.
            engine, plan = (lab.engine, plan) if roll < 0.65 else (cold_engine, cold_plan)
            engine.apply(plan, lab.events.append)
        if chance.random() < 0.8:
            graph.edit()


def test_an_edit_plans_again_only_the_blocks_of_its_file_that_differ(tmp_path, monkeypatch):
    def text(ignored, value):
        return f"""
        resource "terraform_data" "same" {{ input = "same" }}
        resource "terraform_data" "ignoring" {{
          input = {value}
          lifecycle {{ ignore_changes = [{ignored}] }}
        }}"""

    lab, asked, plan = Lab(tmp_path), [], Terraform.plan
    lab.apply(text("input", 1))
    assert not lab.plan(text("input", 2)).pending
    monkeypatch.setattr(Terraform, "plan", lambda *given: asked.append(given) or plan(*given))
    assert actions(lab.plan(text("", 2))) == {"terraform_data.ignoring": "update"}
    assert len(asked) == 1
