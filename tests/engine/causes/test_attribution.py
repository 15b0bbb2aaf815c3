"""Each change gets its cause, also when a commit and something else arrive together."""

import json
import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from reconciler.configuration.inputs import Assignment, VariableValue
from reconciler.language.address_parsing import parse_instance
from tests.rigs.engine import Lab

SERVER = """
resource "terraform_data" "server" {
  lifecycle { replace_triggered_by = [%s] }
}
"""


class Site(Lab):
    """A stack with a source, and with files outside it that stand for other systems."""

    def __init__(self, folder):
        super().__init__(folder / "source/stack", source_root=folder / "source", digest_key=b"k")
        self.outside = folder / "outside"
        self.outside.mkdir()

    def service(self, name, answer):
        (self.outside / name).write_text(answer if isinstance(answer, str) else json.dumps(answer))
        return f'data "local_file" "{name}" {{ filename = "{self.outside / name}" }}\n'

    def given(self, *inputs):
        self.stack = self.engine.stack = replace(self.stack, inputs=inputs)

    def causes(self, text=None, **options):
        """A new engine knows only what the records keep, and has to agree."""
        warm = self.plan(text, **options)
        cold = self.cold_engine()
        plans = [warm, cold.plan(warm.options)]
        cold.close()
        found = [
            {str(c.key).removeprefix("terraform_data."): str(c.cause) for c in plan.pending}
            for plan in plans
        ]
        assert found[0] == found[1]
        return found[0]


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.close()


def value(name, expression, argument="input"):
    return f'resource "terraform_data" "{name}" {{ {argument} = {expression} }}\n'


def test_a_first_apply_and_an_edit_are_the_commit_s(site):
    text = (
        'locals { size = "%s" }\n'
        + value("size", "local.size")
        + SERVER.replace("%s", "terraform_data.size")
    )
    assert set(site.causes(text % "small").values()) == {"commit"}
    site.apply()
    assert not site.plan().needs_apply
    assert site.causes(text % "large") == {"size": "commit", "server": "commit"}


@pytest.mark.parametrize("edit", ["# A comment\n", value("unrelated", "1")])
def test_a_commit_that_merely_arrives_is_not_the_cause(site, edit):
    text = site.service("image", "v1") + value("image", "data.local_file.image.content")
    site.apply(text := text + SERVER % "terraform_data.image")
    site.service("image", "v2")
    assert site.causes(text + edit).items() >= {"image": "data", "server": "data"}.items()


def test_instances_of_one_block_can_have_different_causes(site):
    def text(*extra):
        hosts = f"concat(jsondecode(data.local_file.hosts.content), {json.dumps(extra)})"
        return data + value("host", f"toset({hosts})", "for_each")

    data = site.service("hosts", ["a", "b"])
    site.apply(text("x", "y"))
    site.service("hosts", ["a", "c"])
    assert site.causes(text("x", "z")) == {
        'host["b"]': "data",
        'host["c"]': "data",
        'host["y"]': "commit",
        'host["z"]': "commit",
    }


def test_a_change_that_data_would_make_too_is_not_the_commit_s(site):
    text = site.service("image", "v1") + value(
        "a", '[data.local_file.image.content, "%s"]', "triggers_replace"
    )
    site.apply(text % "one")
    site.service("image", "v2")
    assert site.causes(text % "two") == {"a": "data"}


def test_an_attribute_that_nothing_reads_is_no_cause(site):
    file = f'resource "local_file" "f" {{\n filename = "{site.outside}/f"\n content = "x"\n}}\n'
    reads = "[data.local_file.clock.filename, local_file.f.id]"
    site.apply(site.service("clock", "1") + file + value("a", reads, "triggers_replace"))
    site.service("clock", "2")
    (site.outside / "f").unlink()
    assert site.causes() == {"local_file.f": "drift", "a": "drift"}


@pytest.mark.parametrize(
    "read",
    [
        'locals { it = file("PATH") }',
        'data "local_file" "it" { filename = "PATH" }\nlocals { it = data.local_file.it.content }',
    ],
)
@pytest.mark.parametrize(
    ("path", "cause"),
    [("version", "commit"), ("../version", "commit"), ("../../outside/version", "data")],
)
def test_a_file_of_the_source_is_the_commit_s_whoever_reads_it(site, read, path, cause):
    site.write("1", path)
    site.apply(read.replace("PATH", path) + "\n" + value("a", "local.it"))
    site.write("2", path)
    assert site.causes() == {"a": cause}


def test_variables_by_where_they_come_from(site):
    names = ("file", "plain", "secret")
    site.write("".join(f'variable "{n}" {{}}\n' + value(n, f"var.{n}") for n in names))
    for version in ("first-value", "second-value"):
        site.write(f'file = "{version}"', "terraform.tfvars")
        site.given(VariableValue("plain", version), Assignment("secret", version))
        causes = site.causes()
        site.apply()
    assert causes == {"file": "commit", "plain": "commit", "secret": "data"}
    assert "-value" not in site.read("terraform.tfstate.records")


def test_causes_pass_through_modules_and_follow_moves(site):
    module = 'variable "v" {}\n' + value("a", "var.v", "triggers_replace")
    site.write(module, "m/main.tf")
    call = 'module "%s" {\n source = "./m"\n v = data.local_file.image.content\n}\n'
    data = site.service("image", "v1")
    site.apply(data + call % "old")
    site.service("image", "v2")
    moved = "moved {\n from = module.old\n to = module.new\n}"
    assert site.causes(data + call % "new" + moved) == {"module.new.terraform_data.a": "data"}


def test_a_deleted_block_is_the_commit_s_unless_no_revision_had_it(site, tmp_path):
    site.apply(value("kept", "1") + value("old", "1"))
    laptop = Lab(site.path)
    laptop.apply(value("kept", "2") + value("old", "1") + value("stray", "1"))
    laptop.close()
    assert site.causes(value("kept", "1")) == {"kept": "data", "old": "commit", "stray": "drift"}


def test_without_a_baseline_only_a_deleted_block_is_the_commit_s(site):
    earlier = Lab(site.path)
    earlier.apply(value("a", "1", "triggers_replace") + value("old", "1"))
    earlier.close()
    assert site.causes(value("a", "2", "triggers_replace")) == {"a": "data", "old": "commit"}


def test_repairs_and_commands(site):
    site.apply(value("a", "1") + SERVER % "terraform_data.a")
    asked = site.causes(replace=(parse_instance("terraform_data.a"),))
    assert asked == {"a": "operator", "server": "operator"}
    state = json.loads(site.read("terraform.tfstate"))
    state["resources"][0]["instances"][0]["status"] = "tainted"
    site.write(json.dumps(state), "terraform.tfstate")
    assert site.causes() == {"a": "repair", "server": "repair"}


def test_causes_outlast_a_failed_apply_and_a_revert(site):
    def text(trigger, more=""):
        teardown = 'provisioner "local-exec" {\n when = destroy\n command = "test -e may-go"\n}'
        reads = {"by_commit": trigger, "by_data": "data.local_file.image.content"}
        blocks = [value(n, f"{e}\n{teardown}\n", "\ntriggers_replace") for n, e in reads.items()]
        return data + "".join(blocks) + more

    data = site.service("image", "v1")
    site.apply(text("1"))
    site.service("image", "v2")
    site.apply(text("2", value("added", "1")), fails=True)
    assert site.causes() == {"by_commit": "commit", "by_data": "data"}
    assert site.causes(text("1")) == {"added": "commit", "by_data": "data"}


def test_the_clock_belongs_to_the_revision_and_the_plan_s_time_does_not(site):
    site.apply(value("each_time", "timestamp()", "triggers_replace"))
    assert site.causes() == {"each_time": "commit"}
    site.write("${uuid()}", "id.tftpl")
    text = value("deadline", 'timecmp(plantimestamp(), "2090-01-01T00:00:00Z")')
    text += value("stamp", "plantimestamp()") + value("id", 'templatefile("id.tftpl", {})')
    site.apply(text, revision="one")
    site.ahead = timedelta(days=100 * 365)
    assert site.causes(revision="one", settled_at=site.plan().time) == {"deadline": "data"}
    found = site.causes(f"{text}# Edited.", revision="two")
    assert found == {"deadline": "data", "stamp": "commit", "id": "commit"}


@pytest.mark.parametrize("seed", range(40))
def test_a_change_is_the_commit_s_only_if_the_last_revision_would_not_make_it(site, seed):
    """The oracle plans the last revision itself, against the same objects and data."""
    chance = random.Random(seed)
    data = site.service("d0", "0") + site.service("d1", "0")
    reads = []
    for number in range(8):
        choices = [f"data.local_file.d{n}.content" for n in range(2)]
        choices += [f"terraform_data.r{n}.output" for n in range(number)]
        reads.append(chance.sample(choices, chance.randint(0, 2)))
    arguments = [chance.choice(["input", "triggers_replace"]) for _ in reads]

    def text(edited):
        return data + "".join(
            value(
                f"r{n}",
                f'join("-", {json.dumps([str(n in edited)])}, compact([{", ".join(read)}]))',
                arguments[n],
            )
            for n, read in enumerate(reads)
        )

    site.apply(old := text(()))
    new = text(chance.sample(range(8), 2))
    by_commit_alone = site.causes(new)
    assert set(by_commit_alone.values()) == {"commit"}
    site.service("d0", "1")
    downstream = {"d0"}
    for number, read in enumerate(reads):
        if any(each.split(".")[-2] in downstream for each in read):
            downstream.add(f"r{number}")
    by_data_alone, together = site.causes(old), site.causes(new)
    assert "commit" not in by_data_alone.values()
    assert {together[name] for name in by_data_alone} <= {"data"}
    assert {together[name] for name in by_commit_alone.keys() - downstream} <= {"commit"}
