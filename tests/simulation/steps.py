"""The table of all that can happen in a history: commits, outside changes, commands and failures.

A step is a function of the world and of words. To add one, decorate it with `step`, giving its
weight and the choices for each of its words. A step that does not fit the moment does nothing, so
any part of a history is a history too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.simulation.checking.ledger import CHECK_SECONDS, SECRET, TRAILER
from tests.simulation.cloud import HOME_ACCOUNT
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import Block, environment_of
from tests.simulation.replicas import Cluster
from tests.simulation.world import DAY

LITERALS = ("a", "b", "c", "d")
ENVIRONMENT, PLACE, BLOCK, REMOTE, FIELD = "environment", "place", "block", "remote", "field"
"""Choices that depend on the history. A place is an environment or the module, and a remote block
is one that is not disposable."""
OPERATIONS = ("read", "data", "create", "update", "delete", "setup", "teardown")


@dataclass(frozen=True)
class Step:
    perform: Callable
    kind: str
    """An `edit` is followed by a push, and an `outside` change by the time for a drift check."""
    weight: float
    choices: tuple
    needs: str
    """A pattern. The step is of no use until the history matches it."""


STEPS = {}


def step(kind, weight, *choices, needs=""):
    def register(function):
        STEPS[function.__name__.strip("_").replace("_", "-")] = Step(
            function, kind, weight, choices, needs
        )
        return function

    return register


@step("frame", 0)
def feature(world, name):
    if not world.trees:
        world.features.add(name)
        world.cluster = Cluster() if "replicas" in world.features else None


@step("frame", 0)
def wait(world, seconds):
    kernel.run(float(seconds))


# Edits of the working copy.


@step("edit", 12, PLACE, BLOCK, FIELD)
def block(world, place, name, *fields):
    """Adds the block if need be. A field is `name=value`, or `name` to switch it on or off."""
    if world.trees and place not in world.tree.folders:
        return
    blocks = world.tree.folders[place].blocks if place in world.tree.folders else {}
    changed = blocks.get(name) or Block(name)
    for key, is_given, value in (each.partition("=") for each in fields):
        if value != "upstream" or (world.states and place == "prod"):
            changed = replace(changed, **{key: value if is_given else not getattr(changed, key)})
    world.tree = world.tree.with_folder(place, blocks={**blocks, name: changed})


def _edit_folder(world, place, change):
    if folder := world.tree.folders.get(place):
        world.tree = world.tree.with_folder(place, **change(folder))


@step("edit", 4, PLACE, BLOCK)
def remove_block(world, place, name):
    _edit_folder(
        world, place, lambda f: {"blocks": {n: b for n, b in f.blocks.items() if n != name}}
    )


@step("edit", 2, PLACE, BLOCK, ("moved", "moved", "plainly"))
def rename_block(world, place, name, how):
    if (folder := world.tree.folders.get(place)) and (old := folder.blocks.get(name)):
        chain = (*old.moved_from, old.alias) if how == "moved" else ()
        new = replace(old, alias=old.alias + 1, moved_from=chain)
        world.tree = world.tree.with_folder(place, blocks={**folder.blocks, name: new})


@step("edit", 1, ENVIRONMENT, needs="block app")
def call_module(world, environment):
    _edit_folder(world, environment, lambda folder: {"calls_module": not folder.calls_module})


@step("edit", 1.5, PLACE)
def break_(world, place):
    """Adds a syntax error, or mends it."""
    _edit_folder(world, place, lambda folder: {"is_broken": not folder.is_broken})


@step("edit", 2, LITERALS, needs="=upstream")
def publish(world, value):
    _edit_folder(world, "dev", lambda _: {"published": value})


@step("edit", 6, ("file", "link", "asset"), LITERALS, needs="=file|=link|=asset")
def shared(world, name, value):
    world.tree = replace(world.tree, shared={**world.tree.shared, name: value})


@step("edit", 4)
def readme(world):
    world.tree = replace(world.tree, readme=world.tree.readme + 1)


@step("edit", 1.5, ENVIRONMENT)
def rename_folder(world, environment):
    _edit_folder(world, environment, lambda _: {"name": f"{environment}{len(world.trees)}"})


@step("edit", 0.7)
def add_folder(world):
    """A new environment begins as a copy of dev."""
    if "stage" not in world.tree.folders and (dev := world.tree.folders.get("dev")):
        world.tree = world.tree.with_folder("stage", blocks=dev.blocks)


@step("edit", 0.5, ENVIRONMENT)
def remove_folder(world, environment):
    folders = {place: each for place, each in world.tree.folders.items() if place != environment}
    world.tree = replace(world.tree, folders=folders)


@step("edit", 2)
def revert(world):
    if (tip := world.repository.tip) and tip.parents:
        world.tree = world.trees[tip.parents[0].id]


# Ways to get commits to the watched ref.


@step("frame", 0)
def push(world, how="commit", trailer=""):
    """A `merge` or a `squash` brings a branch whose first commit has the trailer."""
    tip, tree = world.repository.tip, world.tree
    parents, message = [tip] if tip else [], f"{TRAILER}{trailer}" if trailer else ""
    if how == "merge" and tip:
        first = world.commit(world.trees[tip.id], tip.parents[:1] or parents, message)
        commit = world.commit(tree, [tip, world.commit(tree, [first], "")], "")
    elif how == "squash":
        commit = world.commit(tree, parents, f"* First\n{message}\n\n* Second")
    else:
        commit = world.commit(tree, parents, message)
    world.push(commit, webhook=how != "silently")


@step("git", 1.5, ("1", "1", "2", "3"))
def force_push(world, back):
    """Puts the ref where it was so many pushes ago, which may be forwards."""
    if len(world.pushed) > int(back):
        world.push(world.pushed[-1 - int(back)])


@step("git", 0.7)
def push_back_and_forth(world):
    for _ in range(2):
        force_push(world, "1")
        kernel.run(8)
        world.checker.look()


@step("git", 1)
def rebase(world):
    """Rewrites the newest commit on top of a new one."""
    if (tip := world.repository.tip) and len(tip.parents) == 1:
        base = world.commit(world.trees[tip.parents[0].id], tip.parents, "")
        world.push(world.commit(world.tree, [base], tip.message.strip(), tip.authored))


@step("fault", 0.5)
def git_outage(world):
    world.repository.is_reachable = not world.repository.is_reachable


# Changes outside.


def _remote_object(world, environment, name):
    ours = [e for e in world.cloud.live() if environment_of(e.label) == environment]
    return next((entry for entry in reversed(ours) if entry.block == name), None)


@step("outside", 4, ENVIRONMENT, REMOTE, ("size", "size", "image"))
def drift(world, environment, name, attribute):
    if entry := _remote_object(world, environment, name):
        setattr(entry, attribute, f"by-hand-{kernel.now:.0f}")
        world.checker.writes.drifted(entry)


@step("outside", 2, ENVIRONMENT, REMOTE)
def vanish(world, environment, name):
    if entry := _remote_object(world, environment, name):
        entry.gone_at, entry.has_vanished = kernel.now, True
        world.checker.writes.drifted(entry)


@step("outside", 6, LITERALS, needs="(image|size)=(data|stamped)")
def lookup(world, value, key="data"):
    """Changes what a data source answers."""
    world.cloud.data[key] = value
    world.checker.ledger.outside_changed()


@step("outside", 6, ("0", "0", "1", "2"), needs="count=data")
def lookup_count(world, value):
    lookup(world, value, "count")


@step("outside", 2, LITERALS, needs="=secret")
def rotate_secret(world, value):
    world.password = f"{SECRET}-{value}"
    world.change_settings()


@step("outside", 0.7)
def swap_credentials(world):
    """They lead to another account, and no provider's configuration shows it."""
    if not world.busy:
        world.features.add("credentials")
        world.cloud.credentials = (
            "other" if world.cloud.credentials == HOME_ACCOUNT else HOME_ACCOUNT
        )
        world.checker.ledger.outside_changed()


_SETTINGS = ("mode=observe", "mode=approve", "mode=auto", "heal=off", "heal=off", "heal=on")
_SETTINGS += ("deny=update", "deny=", "setting=a", "setting=b", "account=other", "account=")


@step("settings", 4, ENVIRONMENT, _SETTINGS)
def settings(world, environment, change):
    key, value = change.split("=")
    world.change_settings(environment, **{key: value == "on" if key == "heal" else value})


# Operators' commands.


def _stack(world, environment, *phases):
    """One of the environment's stacks. It has two after a rename, and they take turns."""
    shown = [s for name, s in world.summaries().items() if environment_of(name) == environment]
    shown = [each for each in shown if each.status in phases] or shown
    return shown[len(world.pushed) % len(shown)] if shown else None


def _pending_plan(world, shown):
    detail = shown and shown.plan_id and world.ask(lambda control: control.stack(shown.name))
    return detail.plan if detail and detail.summary.status != "applying" else None


def _approve(world, shown):
    if plan := _pending_plan(world, shown):
        by = f"person-{len(world.log)}"
        world.checker.approves(shown.name, plan, by)
        world.ask(lambda control: control.approve(shown.name, plan.id, by))


@step("command", 4, ENVIRONMENT)
def approve(world, environment):
    _approve(world, _stack(world, environment, "held"))


@step("command", 1, ENVIRONMENT)
def reject(world, environment):
    plan = _pending_plan(world, shown := _stack(world, environment, "held"))
    if plan and world.ask(lambda control: control.reject(shown.name, plan.id, "rita")):
        world.checker.stops.rejected(shown.name, plan)


def _sync(world, stack):
    world.checker.writes.syncs(stack)
    world.ask(lambda control: control.sync(stack, "sam"))


@step("command", 2, ENVIRONMENT)
def sync(world, environment):
    if shown := _stack(world, environment):
        _sync(world, shown.name)


@step("command", 1, ENVIRONMENT)
def pause(world, environment):
    shown = _stack(world, environment)
    if shown and world.ask(lambda control: control.pause(shown.name, "pat")):
        world.checker.stops.paused.setdefault(shown.name, kernel.now)


@step("command", 0.7)
def pause_all(world):
    if world.ask(lambda control: control.pause_all("pat")) is not None:
        world.checker.stops.paused["*"] = kernel.now
        world.checker.stops.exempt_from_pause.clear()


@step("command", 2, needs="pause-all")
def resume_all(world):
    if world.running:
        world.checker.stops.paused.pop("*", None)
        world.ask(lambda control: control.resume_all("pat"))


def _resume(world, shown, accept):
    world.checker.stops.paused.pop(shown.name, None)
    world.checker.stops.exempt_from_pause.add(shown.name)
    if accept:
        world.checker.writes.accepts(shown.name, shown.reason)
    world.ask(lambda control: control.resume(shown.name, "pat", accept))


@step("command", 2, ENVIRONMENT, needs="pause")
def resume(world, environment):
    if shown := _stack(world, environment, "paused"):
        _resume(world, shown, accept=False)


@step("command", 1, ENVIRONMENT)
def accept(world, environment):
    if shown := _stack(world, environment, "stalled"):
        _resume(world, shown, accept=True)


@step("command", 4, ENVIRONMENT, needs="rename-folder")
def rename(world, environment):
    """Runs the `reconciler rename` that a stack's message offers."""
    offers = [s.reason for n, s in world.summaries().items() if environment_of(n) == environment]
    words = "".join(offers).partition("reconciler rename ")[2].replace("`", " ").split()[:2]
    if not world.cluster and words and {environment_of(word) for word in words} == {environment}:
        kernel.fuse = None
        if world.ask(lambda control: control.rename(*words, "ren")):
            world.checker.renamed(*words)


# Failures.


@step(
    "fault",
    5,
    ENVIRONMENT,
    (*OPERATIONS, "create", "finish", "answer", "answer"),
    ("1", "1", "2", "9"),
)
def fail(world, environment, operation, times):
    """A create that cannot `finish` leaves a tainted object. One with no `answer` is lost."""
    world.cloud.failures[environment, operation] = int(times)


@step("hang", 1, ENVIRONMENT, ("read", "read", *OPERATIONS))
def hang(world, environment, operation):
    world.cloud.hangs.add((environment, operation))
    world.checker.reports.has_hung.add(environment)


@step("fault", 1, needs="fail|hang|outage")
def recover(world):
    world.cloud.failures.clear()
    world.cloud.hangs.clear()
    world.repository.is_reachable, kernel.fuse = True, None


@step("fault", 4, ("machine", "machine", "daemon", "workers"), range(80))
def kill(world, victim, after):
    """SIGKILL, after so many more writes to a file, the database, a worker or the cloud."""

    def strike():
        world.trace(f"  SIGKILL for the {victim}")
        host = kernel.process.parent or kernel.process
        for process in host.children if victim == "workers" else [host]:
            process.end(-9, with_children=victim == "machine")

    kernel.fuse = int(after), strike


@step("frame", 0)
def start(world):
    world.start()


@step("lifecycle", 1.5)
def restart(world):
    world.stop()
    world.start()


@step("lifecycle", 6, ENVIRONMENT, needs="replicas")
def hand_over(world, environment):
    if world.cluster and (shown := _stack(world, environment)):
        world.cluster.hand_over(shown.name)


@step("lifecycle", 0.5)
def stop(world):
    world.stop()


@step("lifecycle", 0.7)
def lose_data_directory(world):
    """Not while a journal has results, which nothing could bring back. A day passes meanwhile."""
    world.kill()
    journals = list(world.data.glob("stacks/*/private/state/*.journal"))
    if world.hosts and not (journals or world.cluster):
        world.lose_data_directory()
        world.checker.data_directory_lost()
        kernel.run(2 * DAY)
    world.start()


# The ends of a history.


def _come_to_rest(world, seconds):
    kernel.run(seconds)
    kernel.run(60, until=lambda: not world.busy)
    world.checker.look()


@step("frame", 0)
def converge(world):
    """Once the faults stop, each stack is in sync with the newest commit, or says what it needs."""
    had_faults = world.cloud.failures or world.cloud.hangs or not world.running
    recover(world)
    world.start()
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
            is_fine = each.synced_revision == tip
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
    recover(world)
    world.start()
    if not world.running:
        return
    for place, folder in world.tree.folders.items():
        blocks = {name: replace(each, protect=False) for name, each in folder.blocks.items()}
        world.tree = world.tree.with_folder(place, is_broken=False, blocks=blocks)
    push(world)
    for environment, each in world.settings.items():
        if (each.mode, each.deny) != ("auto", ""):
            world.change_settings(environment, mode="auto", deny="")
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
        _approve(world, shown)
    elif shown.status == "paused" or "--accept" in shown.reason:
        _resume(world, shown, accept="--accept" in shown.reason)
    elif shown.status != "waiting":
        _sync(world, shown.name)


@step("frame", 0)
def quiet(world, how=""):
    """Rule 7: with no new input, there is no apply and no write to a state."""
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
