"""Everything in one history: the repository, the cloud, the settings and the daemon."""

import json
import shutil
import traceback
from dataclasses import dataclass, replace
from functools import cache

from reconciler.daemon.control import Control
from reconciler.daemon.control.errors import ForbiddenError, NotFoundError, RefusedError
from reconciler.daemon.control.gateway import Gateway
from reconciler.daemon.data_directory import Launch
from reconciler.daemon.database.connection import Database
from reconciler.daemon.rights import OWNER, Caller
from reconciler.daemon.service import open_daemon
from reconciler.daemon.settings.source import SettingsSource
from reconciler.sources.store.objects import store_of
from tests.simulation import machine
from tests.simulation.checking.checker import Checker
from tests.simulation.checking.ledger import (
    CHECK_SECONDS,
    ENVIRONMENT_VARIABLES,
    SECRET,
    SOAK_SECONDS,
)
from tests.simulation.checking.windows import WINDOW
from tests.simulation.cloud import Cloud
from tests.simulation.git import Link, Repository
from tests.simulation.kernel import EPOCH, Event, Process, kernel
from tests.simulation.monorepo import ENVIRONMENTS, Tree

DAY = 86400
_SOURCE = "infra"
_PATIENCE_SECONDS = 600
_NOT_TRACED = ("event", "revision", "run", "plan", "author", "seconds", "changes")


@dataclass(frozen=True)
class StackSettings:
    """Those of one environment."""

    mode: str = "auto"
    heal: bool = True
    checks: bool = True
    """Whether it has drift checks."""
    window: bool = False
    deny: str = ""
    """An action that a rule denies."""
    setting: str = "a"
    account: str = ""
    after: str = ""
    """The environment that it depends on."""
    approvals: dict | None = None
    promoted: bool = False
    """It takes a commit only after `dev`."""
    listed: bool = True
    """Without its entry in the settings, a stack is an orphan."""


class Host(Process):
    """A daemon's main process, named after its data directory."""

    daemon = control = None


class World:
    def __init__(self, folder, seed, trace=None):
        kernel.reset(seed)
        machine.current.world = self
        self.folder, self.data, self._trace = folder, folder / "data", trace
        self.features, self.step_kinds = set(), set()
        self.repository, self.cloud = Repository(), Cloud()
        self.checker = Checker(self)
        self.tree = Tree()
        """The working copy."""
        self.trees, self.pushed = {}, []
        self.settings = dict.fromkeys(ENVIRONMENTS, StackSettings())
        self.older_settings = None
        """Those that the daemon may still have in force."""
        self.password = f"{SECRET}-a"
        self.log, self.hosts = [], []
        self.cluster = None
        """Only if there are replicas."""
        self.directory = None
        """Only if the source is one."""
        self._is_new = True
        self._create_data_directory()
        (folder / "states").mkdir()

    @property
    def states(self):
        """Where the states are, if not in the data directory."""
        return self.folder / "states" if "outside-state" in self.features else None

    @property
    def running(self):
        return [host for host in self.hosts if host.alive and host.control]

    def close(self):
        self.kill()
        self.hosts.clear()
        store_of.cache_clear()
        shutil.rmtree(self.folder)

    def trace(self, text):
        if self._trace:
            self._trace(f"{kernel.now:9.2f}  {text}")

    def logged(self, level, event):
        if event.get("exc_info"):
            event["exc_info"] = traceback.format_exc()
        self.log.append(event)
        if self._trace:
            facts = " ".join(f"{k}={v}" for k, v in event.items() if v and k not in _NOT_TRACED)
            self.trace(f"  {level}: {event['event']} {facts}".replace("\n", " / "))

    def commit(self, tree, parents, message, authored=None):
        """Before the daemon's first start, commits are two days old."""
        now = EPOCH + int(kernel.now) - 2 * DAY * self._is_new
        message = message if authored else f"Change {len(self.trees)}\n\n{message}".strip()
        commit = self.repository.commit(tree.files(self.states), parents, message, now, authored)
        self.trees[commit.id] = tree
        return commit

    def push(self, commit, webhook=True):
        if self.directory:
            self.directory.show(self.trees[commit.id])
        else:
            self.checker.destroys.pushes(commit)
        self.repository.tip, self.tree = commit, self.trees[commit.id]
        self.pushed.append(commit)
        if webhook:
            self.wake()

    def wake(self):
        self.ask(lambda gateway: gateway.wake(_SOURCE), by=None)

    def is_newest(self, revision):
        if self.directory:
            return self.trees[revision].files(self.states) == self.repository.tip.files
        return revision == self.repository.tip.id

    def change_settings(self, environment="", **changes):
        """Returns once the daemon has had the time to read them."""
        self.older_settings = dict(self.settings)
        if environment:
            self.settings[environment] = replace(self.settings[environment], **changes)
        self.checker.ledger.outside_changed()
        if self.running:
            self.write_settings()
            kernel.run(2 * machine.TICK_SECONDS + 1)
        self.older_settings = None

    def start(self):
        """Starts each daemon that is not running."""
        for name in ("data", "second") if self.cluster else ("data",):
            if self.repository.tip and not any(host.name == name for host in self.running):
                self._start(name)
        self._is_new &= not self.hosts

    def _start(self, name):
        kernel.run(0.001)  # The first runs must be later than what has happened so far.
        if not self.running:
            self.write_settings()
        if name != "data" and not (self.folder / name).exists():
            (self.folder / name).mkdir()
            (self.folder / name / "stacks").symlink_to(self.data / "stacks")
        origin = SettingsSource(
            launch=Launch(config=str(self.folder / "settings.yaml")),
            environment=ENVIRONMENT_VARIABLES,
            data_dir=self.folder / name,
            declared_new=self._is_new,
        )
        host = Host(name)

        def main():
            with open_daemon(origin) as host.daemon:
                host.control = Control(host.daemon, OWNER)
                host.daemon.run()
            host.end(0)

        self.hosts.append(host)
        host.on_exit.append(self.checker.ledger.outside_changed)
        kernel.spawn(main, host)
        kernel.run(_PATIENCE_SECONDS, until=lambda: host.control or not host.alive)

    def stop(self):
        """Stops the daemon that has been running for longest."""
        for host in self.running[:1]:
            host.daemon.stop_requests += 1
            kernel.run(_PATIENCE_SECONDS, until=lambda host=host: not host.alive)
            self.checker.ledger.require(not host.alive, "progress", "The daemon does not stop.")

    def kill(self):
        for host in self.hosts:
            host.end(-9, with_children=True)
        kernel.run(0, until=lambda: True)

    def lose_data_directory(self):
        self.kill()
        shutil.rmtree(self.data)
        store_of.cache_clear()
        self._create_data_directory()

    def ask(self, request, by=OWNER):
        """Calls the daemon as its API does. None if it is down, refuses, or dies meanwhile.

        `by` is a caller, the name of an operator, or None for what needs no caller.
        """
        caller = operator(by) if isinstance(by, str) else by
        answers, done = [None], Event()

        def call():
            try:
                control = Control(host.daemon, caller) if caller else Gateway(host.daemon)
                answers.append(request(control))
            except (ForbiddenError, RefusedError, NotFoundError) as refusal:
                self.trace(f"  refused: {refusal}")
            finally:
                done.set()

        if self.running:
            host = self.running[len(self.log) % len(self.running)]
            kernel.spawn(call, host)
            kernel.run(_PATIENCE_SECONDS, until=lambda: done.is_set() or not host.alive)
            self.checker.ledger.require(
                done.is_set() or not host.alive, "progress", "A command hangs."
            )
        return answers[-1]

    def summaries(self):
        """By stack, what `reconciler status` would show."""
        owners = {name: host for host in self.running for name in host.daemon.snapshot.owned}
        return {name: owners[name].control.summary(name) for name in sorted(owners)}

    @property
    def busy(self):
        """The stacks that have a run under way."""
        return {name for host in self.running for name in host.daemon.snapshot.running}

    def _create_data_directory(self):
        (self.data / "stacks").mkdir(parents=True)
        (self.data / "reconciler.db").write_bytes(_empty_database(self.folder / "empty.db"))

    def write_settings(self):
        used = {"stage", *(place for tree in self.trees.values() for place in tree.folders)}
        used = [name for name in ENVIRONMENTS if name in used]
        source = {"git": "https://git.invalid/infra.git"}
        if self.directory:
            source = {"directory": str(self.directory.path), "in_place": False}
        settings = {
            "concurrency": 2 if "few-slots" in self.features else 8,
            "workers": 2,
            "grants": [{"who": ["group:operators"], "role": "operator"}],
            "sources": {_SOURCE: {**source, "poll": "2m"}},
            "stacks": [self._entry(name) for name in used if self.settings[name].listed],
        }
        self.write("password", self.password)
        self.write("settings.yaml", json.dumps(settings))

    def write(self, path, text):
        """A new inode shows the edit even if the real clock has not moved."""
        draft = self.folder / "draft"
        draft.symlink_to(text) if isinstance(text, Link) else draft.write_text(text)
        draft.replace(self.folder / path)

    def _entry(self, environment):
        settings = self.settings[environment]
        rules = [{"actions": [settings.deny], "then": "deny"}] if settings.deny else []
        is_promoted = settings.promoted and self.settings["dev"].listed
        is_dependent = settings.after and self.settings[settings.after].listed
        return {
            "name": f"{environment}{{dir}}",
            "source": _SOURCE,
            "discover": f"{environment}/*",
            "depends_on": [f"{settings.after}*"] if is_dependent else [],
            "after": {"stacks": ["dev*"], "for": f"{SOAK_SECONDS}s"} if is_promoted else None,
            "variables": {"setting": settings.setting},
            "secret_variables": {"password": {"file": "password"}},
            "env": {"CLOUD_ACCOUNT": settings.account} if settings.account else {},
            "drift": {"interval": f"{CHECK_SECONDS * settings.checks}s", "heal": settings.heal},
            "policy": {
                "mode": settings.mode,
                "rules": rules,
                "approvals": settings.approvals,
                "windows": [WINDOW] * settings.window,
            },
        }


def operator(name, email=""):
    return Caller(name, email=email, groups=("operators",))


@cache
def _empty_database(path):
    """Migrating a new database takes longer than a whole history, so it is done once."""
    database = Database.in_file(path)
    database.migrate()
    database.close()
    return path.read_bytes()
