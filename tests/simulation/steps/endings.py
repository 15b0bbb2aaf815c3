"""The last steps of a history, which check that it comes to rest."""

from dataclasses import replace

from tests.simulation.checking.ledger import CHECK_SECONDS
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import environment_of
from tests.simulation.steps.commands import (
    approve_stack,
    rename,
    resume_all,
    resume_stack,
    sync_stack,
)
from tests.simulation.steps.failures import recover
from tests.simulation.steps.lifecycle import restart
from tests.simulation.steps.operations import end_operations
from tests.simulation.steps.pushes import push
from tests.simulation.steps.table import step


def _end_faults(world):
    recover(world)
    world.start()
    for environment in [name for name, each in world.settings.items() if not each.listed]:
        world.change_settings(environment, listed=True)
    end_operations(world)


def _come_to_rest(world, seconds):
    kernel.run(seconds)
    kernel.run(60, until=lambda: not world.busy)
    world.checker.look()


@step("frame", 0)
def converge(world):
    """Once the faults stop, each stack is in sync with the newest commit, or says what it needs."""
    had_faults = world.cloud.failures or world.cloud.hangs or not world.running
    _end_faults(world)
    if not world.running:
        return
    _come_to_rest(world, CHECK_SECONDS * (2 if had_faults else 1) + 5)
    for _ in range(2):
        if _unexplained(world):
            _come_to_rest(world, CHECK_SECONDS)
    unexplained = _unexplained(world)
    world.checker.ledger.require(not unexplained, "progress", f"No convergence: {unexplained}")


def _unexplained(world):
    shown, tip = world.summaries(), world.repository.tip.id
    found = {name: "has no stack" for name in world.trees[tip].stacks() if name not in shown}
    for name, each in shown.items():
        is_observing = each.reason.startswith("Observing")
        if each.status == "synced":
            is_fine = world.is_newest(each.synced_revision)
        elif each.status == "failed":
            is_fine = not world.checker.reports.can_be_planned(name)
        else:
            is_fine = each.reason and (each.status not in ("pending", "applying") or is_observing)
        if not is_fine:
            found[name] = f"{each.status}: {each.reason}"
    return found


@step("frame", 0)
def resolve(world):
    """People do what each stack asks for, and then all are in sync."""
    _end_faults(world)
    if not world.running:
        return
    for place, folder in world.tree.folders.items():
        blocks = {name: replace(each, protect=False) for name, each in folder.blocks.items()}
        world.tree = world.tree.with_folder(place, is_broken=False, blocks=blocks)
    push(world)
    for environment, each in world.settings.items():
        if (each.mode, each.deny, each.approvals, each.window) != ("auto", "", None, False):
            world.change_settings(environment, mode="auto", deny="", approvals=None, window=False)
    resume_all(world)
    for _ in range(8):
        _come_to_rest(world, 20)
        left = [each for each in world.summaries().values() if each.status != "synced"]
        left = [each for each in left if world.checker.reports.can_be_planned(each.name)]
        if not left:
            return
        for shown in left:
            _help(world, shown)
    reasons = {each.name: f"{each.status}: {each.reason}" for each in left}
    is_excused = not all(map(world.checker.reports.can_be_planned, world.summaries()))
    world.checker.ledger.require(is_excused, "progress", f"No command helps: {reasons}")


def _help(world, shown):
    if "reconciler rename " in shown.reason:
        before = len(world.log)
        rename(world, environment_of(shown.name))
        if len(world.log) > before:
            return
    if shown.status in ("held", "denied"):
        approve_stack(world, shown)
    elif shown.status == "paused" or "--accept" in shown.reason:
        resume_stack(world, shown, accept="--accept" in shown.reason)
    elif shown.status != "waiting":
        sync_stack(world, shown.name)


@step("frame", 0)
def quiet(world, how=""):
    """Rule 7: with no new input, there is no apply and no write to a state."""
    for environment in [name for name, each in world.settings.items() if not each.checks]:
        world.change_settings(environment, checks=True)  # Or old drift would be news at a restart.
    converge(world)
    for _ in range(3):  # What one stack has just applied may be another's input.
        if any(run.started > kernel.now - CHECK_SECONDS for run in world.checker.ledger.applies):
            _come_to_rest(world, CHECK_SECONDS)
    if not world.running:
        return
    began, before = kernel.now, _stored(world)
    if how == "restart":
        restart(world)
    _come_to_rest(world, CHECK_SECONDS)
    applied = [run.stack for run in world.checker.ledger.applies if run.started > began]
    if not world.checker.reports.has_time_mattered(began - CHECK_SECONDS):
        world.checker.ledger.require(not applied, "rule 7", f"{applied} applied with no new input.")
        world.checker.ledger.require(_stored(world) == before, "rule 7", "A state was written.")


def _stored(world):
    files = [world.checker.ledger.state_file(name) for name in world.summaries()]
    files += [path.with_name(f"{path.name}.records") for path in files]
    return [path.read_bytes() for path in files if path.exists()]
