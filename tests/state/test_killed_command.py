"""The real command, killed while it holds each backend's lock."""

import signal

from reconciler.language.plain import dumps
from tests.rigs.command import reconciler

CONFIGURATION = """
resource "terraform_data" "done" {
  provisioner "local-exec" { command = "echo done >> log" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo down >> log"
  }
}
resource "terraform_data" "half" {
  depends_on = [terraform_data.done]
  provisioner "local-exec" { command = "echo half >> log; mkdir killed && kill -9 $PPID; true" }
}
"""


def test_the_next_run_recovers_by_itself_and_teardowns_need_only_the_backend(place):
    def run(*arguments, code=0, **environment):
        environment |= place.environment
        return reconciler(*arguments, cwd=place.directory, env=environment, code=code)

    block = {"terraform": {"backend": {place.kind or "local": place.settings}}}
    (place.directory / "backend.tf.json").write_bytes(dumps(block))
    (place.directory / "main.tf").write_text(CONFIGURATION)
    run("apply", "-auto-approve", code=-signal.SIGKILL)
    assert "1 added, 0 changed, 1 destroyed" in run("apply", "-auto-approve").stdout
    (place.directory / "main.tf").write_text('output "o" { value = 1 }')
    # `http` has no place for records, so there the teardown needs the private directory too.
    run("apply", "-auto-approve", TF_DATA_DIR=".terraform" if place.kind == "http" else "another")
    assert (place.directory / "log").read_text().split() == ["done", "half", "half", "down"]
