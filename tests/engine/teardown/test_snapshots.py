"""The files that are kept for a teardown of a stack that has no source."""

from reconciler.engine.teardown.snapshots import Snapshots


def test_a_snapshot_has_scripts_but_no_logs_states_or_variables(tmp_path):
    stack = tmp_path / "stack"
    stack.mkdir()
    names = ["down.sh", "run.log", "run.log.1", "nohup.out", "a.tfvars", "terraform.tfstate"]
    for name in names:
        (stack / name).write_text(name)
    snapshots = Snapshots(stack, tmp_path / "private", ())
    revision = snapshots.remember([stack])
    for name in names:
        (stack / name).unlink()
    assert [script.path for script in snapshots.deleted_since(revision)] == ["down.sh"]
