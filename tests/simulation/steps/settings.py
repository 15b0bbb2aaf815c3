"""Edits of the settings file."""

from tests.simulation.kernel import kernel
from tests.simulation.machine import TICK_SECONDS
from tests.simulation.steps.table import ENVIRONMENT, step

_SWITCHES = ("heal", "listed", "checks", "window")
_SETTINGS = ("mode=observe", "mode=approve", "mode=auto", "heal=off", "heal=off", "heal=on")
_SETTINGS += ("deny=update", "deny=", "setting=a", "setting=b", "account=other", "account=")
_SETTINGS += ("listed=off", "listed=on", "checks=off", "checks=on", "window=on", "window=off")


@step("settings", 4, ENVIRONMENT, _SETTINGS)
def settings(world, environment, change):
    key, value = change.split("=")
    world.change_settings(environment, **{key: value == "on" if key in _SWITCHES else value})


@step("settings", 0.5, ("{", "", "stacks:"))
def break_settings(world, text=""):
    """Someone saves half of the file, and mends it a minute later."""
    if world.running:
        world.write("settings.yaml", text)
        kernel.run(2 * TICK_SECONDS + 1)
        world.checker.look()
        world.change_settings()
