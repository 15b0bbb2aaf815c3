import subprocess
from datetime import UTC, datetime

import pytest

from tests.rigs.encryption import FIRST, MARKER, SECOND
from tests.rigs.engine import Lab
from tests.rigs.programs import require

THINGS = """
variable "first" { default = "" }
variable "second" { default = "" }
variable "value" { sensitive = true }
provider "null" {}
resource "terraform_data" "thing" {
  input = var.value
  provisioner "local-exec" {
    when    = destroy
    command = "echo down >> $OUT"
  }
}
"""


class EncryptedLab(Lab):
    def __init__(self, folder):
        super().__init__(folder / "stack")
        self.state, self.out = self.path / "terraform.tfstate", folder / "out"
        self.things = THINGS
        self.stack.environment.update(
            TF_VAR_value=MARKER, TF_VAR_first=FIRST, TF_VAR_second=SECOND, OUT=str(self.out)
        )

    def restart(self, **variables):
        """Goes on with a cold engine. A variable that is None is unset."""
        self.engine.close()
        self.stack.environment.update(variables)
        for name in [name for name, value in variables.items() if value is None]:
            del self.stack.environment[name]
        self.engine = self.cold_engine()

    def is_quiet(self):
        """Whether a drift check would find nothing to write."""
        return not self.plan(settled_at=datetime.now(UTC)).needs_apply

    def tofu(self, *arguments):
        done = subprocess.run(
            [require("tofu"), *arguments, "-no-color"],
            cwd=self.path,
            env=self.stack.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def takes_turns_with_opentofu(self):
        """Each reads what the other wrote, and adds an object."""
        for count, turn in enumerate(["ours", "theirs", "ours"], 1):
            self.write(
                'variable "value" {}\n'
                f'resource "terraform_data" "x" {{\n count = {count}\n input = var.value\n}}'
            )
            if turn == "ours":
                self.restart()
                plan = self.plan()
                assert len(plan.pending) == 1 and not plan.snapshot.outdated
                assert not self.engine.apply(plan, self.events.append).failed
            else:
                assert "1 added, 0 changed" in self.tofu("apply", "-auto-approve")
            assert '"encrypted_data"' in self.state.read_text()


@pytest.fixture
def lab(tmp_path):
    made = EncryptedLab(tmp_path)
    yield made
    made.close()
