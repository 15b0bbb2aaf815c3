"""Everything in one history: the repository, the cloud, the settings and the daemon."""

import json
import shutil
import traceback
from dataclasses import dataclass, replace
from functools import cache

from reconciler.daemon.control import Control, NotFoundError, RefusedError
from reconciler.daemon.data_directory import Launch
from reconciler.daemon.database.connection import Database
from reconciler.daemon.service import open_daemon
from reconciler.daemon.settings.source import SettingsSource
from reconciler.sources.store.objects import store_of
from tests.simulation import machine
from tests.simulation.checker import CHECK_SECONDS, SECRET, Checker
from tests.simulation.cloud import Cloud
from tests.simulation.git import Repository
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
    deny: str = ""
    """An action that a rule denies."""
    setting: str = "a"
    account: str = ""
    after: str = ""
    """The environment that it depends on."""


class World:
    def __init__(self, folder, seed, trace=None):
        kernel.reset(seed)
        machine.current.world = self
        self.folder, self.data, self._trace = folder, folder / "data", trace
        self.features = set()
        self.repository, self.cloud = Repository(), Cloud()
        self.checker = Checker(self)
        self.tree = Tree()
        """The working copy."""
        self.trees, self.pushed = {}, []
        self.settings = dict.fromkeys(ENVIRONMENTS, StackSettings())
        self.older_settings = None
        """Those that the daemon may still have in force."""
        self.password = f"{SECRET}-a"
        self.log, self.processes = [], []
        self.daemon = self.control = None
        self._is_new = True
        self._create_data_directory()
        (folder / "states").mkdir()

    @property
    def states(self):
        """Where the states are, if not in the data directory."""
        return self.folder / "states" if "outside-state" in self.features else None

    @property
    def is_up(self):
        return bool(self.control) and self.processes[-1].alive

    def close(self):
        self.kill()
        self.daemon = self.control = None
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
        self.checker.pushes(commit)
        self.repository.tip, self.tree = commit, self.trees[commit.id]
        self.pushed.append(commit)
        if webhook:
            self.ask(lambda control: control.wake(_SOURCE))

    def change_settings(self, environment="", **changes):
        """Returns once the daemon has had the time to read them."""
        self.older_settings = dict(self.settings)
        if environment:
            self.settings[environment] = replace(self.settings[environment], **changes)
        self.checker.outside_changed()
        if self.is_up:
            self._write_settings()
            kernel.run(2 * machine.TICK_SECONDS + 1)
        self.older_settings = None

    def start(self):
        if self.is_up or self.repository.tip is None:
            return
        self._write_settings()
        origin = SettingsSource(
            launch=Launch(config=str(self.folder / "settings.yaml")),
            environment={"DEPLOY_TOKEN": f"{SECRET}'\\\"$x"},
            data_dir=self.data,
            declared_new=self._is_new,
        )
        process, self.control, self._is_new = Process("daemon"), None, False
        self.processes.append(process)

        def main():
            with open_daemon(origin) as daemon:
                self.daemon, self.control = daemon, Control(daemon)
                daemon.run()
            process.end(0)

        process.on_exit.append(self.checker.daemon_ended)
        kernel.spawn(main, process)
        kernel.run(_PATIENCE_SECONDS, until=lambda: self.control or not process.alive)

    def stop(self):
        if self.is_up:
            self.daemon.stop_requests += 1
            kernel.run(_PATIENCE_SECONDS, until=lambda: not self.is_up)
            self.checker.require(not self.is_up, "progress", "The daemon does not stop.")

    def kill(self):
        for process in self.processes:
            process.end(-9, with_children=True)
        kernel.run(0, until=lambda: True)

    def lose_data_directory(self):
        self.kill()
        shutil.rmtree(self.data)
        store_of.cache_clear()
        self._create_data_directory()

    def ask(self, request):
        """Calls the daemon as its API does. None if it is down, refuses, or dies meanwhile."""
        answers, done = [None], Event()

        def call():
            try:
                answers.append(request(self.control))
            except (RefusedError, NotFoundError) as refusal:
                self.trace(f"  refused: {refusal}")
            finally:
                done.set()

        if self.is_up:
            kernel.spawn(call, self.processes[-1])
            kernel.run(_PATIENCE_SECONDS, until=lambda: done.is_set() or not self.is_up)
            self.checker.require(done.is_set() or not self.is_up, "progress", "A command hangs.")
        return answers[-1]

    def summaries(self):
        """By stack, what `reconciler status` would show."""
        names = sorted(self.daemon.snapshot.owned) if self.is_up else ()
        return {name: self.control.summary(name) for name in names}

    def is_running(self, stack):
        return stack in self.daemon.snapshot.running

    def _create_data_directory(self):
        self.data.mkdir(parents=True)
        (self.data / "reconciler.db").write_bytes(_empty_database(self.folder / "empty.db"))

    def _write_settings(self):
        used = {place for tree in self.trees.values() for place in tree.folders}
        settings = {
            "concurrency": 2 if "few-slots" in self.features else 8,
            "workers": 2,
            "sources": {_SOURCE: {"git": "https://git.invalid/infra.git", "poll": "2m"}},
            "stacks": [self._entry(name) for name in ENVIRONMENTS if name in used],
        }
        for name, text in (("password", self.password), ("settings.yaml", json.dumps(settings))):
            # A new inode shows the edit even if the real clock has not moved.
            (self.folder / "draft").write_text(text)
            (self.folder / "draft").replace(self.folder / name)

    def _entry(self, environment):
        settings = self.settings[environment]
        rules = [{"actions": [settings.deny], "then": "deny"}] if settings.deny else []
        return {
            "name": f"{environment}{{dir}}",
            "source": _SOURCE,
            "discover": f"{environment}/*",
            "depends_on": [f"{settings.after}*"] if settings.after else [],
            "variables": {"setting": settings.setting},
            "secret_variables": {"password": {"file": "password"}},
            "env": {"CLOUD_ACCOUNT": settings.account} if settings.account else {},
            "drift": {"interval": f"{CHECK_SECONDS}s", "heal": settings.heal},
            "policy": {"mode": settings.mode, "rules": rules},
        }


@cache
def _empty_database(path):
    """Migrating a new database takes longer than a whole history, so it is done once."""
    database = Database.in_file(path)
    database.migrate()
    database.close()
    return path.read_bytes()
