"""What the scenarios leave out: the files of a teardown, and the records behind it."""

import os

import pytest

from reconciler.engine.events import Outcome, ProvisionerFinished
from tests.rigs.engine import Lab

STAYS = 'resource "terraform_data" "stays" {}\n'


def block(command, name="job", extra=""):
    return f"""
    resource "terraform_data" "{name}" {{
      input = "payload"
      {extra}
      provisioner "local-exec" {{
        when    = destroy
        command = "{command}"
      }}
    }}
    """


def visible(lab):
    names = (str(path.relative_to(lab.path)) for path in lab.path.rglob("*"))
    return sorted(name for name in names if "terraform" not in name)


def test_a_deleted_script_finds_its_deleted_helper_and_key_and_all_go_again(lab):
    lab.write("#!/bin/sh\n. lib/helper\nsay $(cat keys/id) $1 > said\n", "bin/down.sh", 0o755)
    lab.write('say() { echo "$@"; }\n', "lib/helper")
    lab.write("-----BEGIN PRIVATE KEY-----", "keys/id")
    lab.apply(STAYS + block("bin/down.sh ${self.output} keys/id"))
    record = next(iter(lab.engine.store().read().records.objects.values()))
    assert [script.path for script in record.teardown.scripts] == ["bin/down.sh"]
    for name in ("bin/down.sh", "lib/helper", "keys/id"):
        (lab.path / name).unlink()
        (lab.path / name).parent.rmdir()
    lab.apply(STAYS)
    assert lab.read("said") == "-----BEGIN PRIVATE KEY----- payload\n"
    assert visible(lab) == ["main.tf", "said"]


def test_a_script_that_changed_with_the_removal_runs_as_last_applied_and_is_left_alone(lab):
    lab.write("echo old > said\n", "down.sh")
    lab.apply(STAYS + block("sh ./down.sh"))
    lab.write("echo new > said\n", "down.sh")
    lab.apply(STAYS)
    assert lab.read("said") == "old\n"
    assert lab.read("down.sh") == "echo new > said\n"
    assert visible(lab) == ["down.sh", "main.tf", "said"]


def test_a_script_deleted_before_its_block_still_runs(lab):
    lab.write("echo ran > said\n", "down.sh")
    lab.apply(STAYS + block("sh down.sh"))
    (lab.path / "down.sh").unlink()
    lab.apply()
    lab.apply(STAYS)
    assert lab.read("said") == "ran\n"


def test_deleted_files_outlast_a_failed_teardown_and_later_applies(lab):
    lab.write("token", "data.txt")
    other = block("true", "other")
    lab.apply(other + block("test -f allow && cp data.txt said"))
    (lab.path / "data.txt").unlink()
    for _ in range(3):
        lab.apply(other, fails=True)
    lab.write("", "allow")
    lab.apply()
    assert lab.read("said") == "token"
    assert lab.addresses == ["terraform_data.other"]


def test_the_record_follows_a_move(lab):
    lab.apply(STAYS + block("echo ${self.input} > said"))
    moved = "moved {\nfrom = terraform_data.job\nto = terraform_data.gone\n}\n"
    lab.apply(STAYS + moved)
    assert lab.read("said") == "payload\n"


def test_a_removed_block_overrides_the_record(lab):
    lab.apply(STAYS + block("false"))
    lab.apply(STAYS, fails=True)
    lab.apply(STAYS + "removed {\nfrom = terraform_data.job\nlifecycle {\ndestroy = true\n}\n}\n")
    assert lab.addresses == ["terraform_data.stays"]


def test_records_are_private_and_hold_expressions_not_values(lab):
    lab.apply(block("echo ${self.input}"))
    records = lab.path / "terraform.tfstate.records"
    assert os.stat(records).st_mode & 0o777 == 0o600
    assert "self.input" in records.read_text()
    assert "payload" not in records.read_text()


@pytest.mark.parametrize("always", [False, True])
def test_create_before_destroy_skips_the_teardown_unless_asked(tmp_path, always):
    lab = Lab(tmp_path, always_run_destroy_provisioners=always)
    lifecycle = "lifecycle { create_before_destroy = true }\ntriggers_replace = "
    lab.apply(block("echo ${self.triggers_replace} > said", extra=lifecycle + "1"))
    lab.write(block("echo ${self.triggers_replace} > said", extra=lifecycle + "2"))
    ((listed,),) = [change.provisioners for change in lab.plan().pending]
    assert bool(listed.skipped) is not always
    lab.apply()
    outcomes = [each.outcome for each in lab.events if isinstance(each, ProvisionerFinished)]
    assert outcomes == [Outcome.SUCCESS if always else Outcome.SKIPPED]
    assert lab.read("said") == "1\n" if always else not (lab.path / "said").exists()


def test_a_folder_that_is_gone_is_torn_down_only_when_that_is_allowed(lab):
    lab.write("echo ran > said\n", "down.sh")
    lab.apply('provider "null" {}\nresource "null_resource" "n" {}\n' + block("sh down.sh"))
    for name in ("main.tf", "down.sh"):
        (lab.path / name).unlink()
    with pytest.raises(Exception, match=r"(?i)no configuration"):
        lab.plan()
    engine = lab.cold_engine()
    assert not engine.apply(engine.plan(allow_empty=True), lab.events.append).failed
    assert lab.read("said") == "ran\n"
    assert lab.addresses == []
