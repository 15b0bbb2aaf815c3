"""Commands with `--stack`. Nobody is at a prompt, so they release nothing."""

from tests.simulation.kernel import kernel
from tests.simulation.shell import Shell
from tests.simulation.steps.commands import stack_of
from tests.simulation.steps.table import ENVIRONMENT, THEMES, Theme, step

THEMES.append(
    Theme(
        "by-hand block remove-block drift vanish lookup pause reject settings pin fail kill stop",
        {"replicas": 0, "trailer": 0.3, "heal=off": 0.3, "data": 0.8},
    )
)
_PATIENCE_SECONDS = 60


@step("command", 1.5, ENVIRONMENT, ("apply", "apply", "apply", "destroy"))
def by_hand(world, environment, command):
    """Someone kills a command that hangs. Among replicas, it would need a lease."""
    shown, folder = stack_of(world, environment), world.tree.folders.get(environment)
    if world.hosts and not world.cluster and (stack := shown or folder):
        if not world.running:
            world.write_settings()
        shell = Shell(world, command, stack.name, "--auto-approve")
        kernel.run(_PATIENCE_SECONDS, until=lambda: not shell.alive)
        shell.end(-9)
        kernel.run(0, until=lambda: True)
