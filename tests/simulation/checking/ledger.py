"""What all the checks go by: the runs so far, and notes on the objects in the cloud's book."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from tests.simulation.checking.prediction import Known, Source
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import DEADLINE, environment_of

CHECK_SECONDS = 300
SOAK_SECONDS = 30
SECRET = "hunter2-canary"
ENVIRONMENT_VARIABLES = {"DEPLOY_TOKEN": f"{SECRET}'\\\"$x"}
TRAILER = "Reconciler-Allow-Destroy: "
DESTROYS = ("delete", "replace")


@dataclass(frozen=True)
class Violation:
    rule: str
    text: str


@dataclass(frozen=True)
class Release:
    """Why an object may be destroyed."""

    why: str
    stack: str
    since: float


@dataclass(eq=False)
class Notes:
    """What the checker knows of one object, beyond the book."""

    owner: str | None
    """The state that should have it. None once it has been given up knowingly."""
    aliases: frozenset
    has_teardown: bool
    needs_setup: bool
    run: "Run | None"
    """The apply that made it, until that is known to have recorded it."""
    has_key: bool
    is_deposed: bool = False
    held_by: "Run | None" = None
    """The first of the runs in a row that have held its destroy."""
    may_go: Release | None = None
    drifted_at: float = -1.0
    may_be_undone: bool = False
    """Someone has asked for its drift to be undone."""
    may_be_lost: bool = False
    """Someone has agreed that it is made again, or left out of the state."""


@dataclass(eq=False)
class Run:
    worker: object
    stack: str
    job: object
    source: Source
    started: float
    moments: list
    """The objects and outside values at the start, and after each change that came meanwhile."""
    checked: float
    """When the last run that read every object started."""
    plan: object = None
    applied_at: float | None = None
    approvers: set = field(default_factory=set)
    settings: list = field(default_factory=list)
    touched: set = field(default_factory=set)
    read: dict = field(default_factory=dict)
    """By entry, when this run last read it."""
    has_ended: bool = False

    @property
    def is_by_hand(self):
        """It is that of a command with `--stack`, of which the daemon remembers nothing."""
        return self.worker.name == "shell"


class Ledger:
    def __init__(self, world):
        self.world, self.cloud = world, world.cloud
        self.violations, self.applies = [], []
        self.notes = {}
        """By entry of the book."""
        self.last_run = {}
        self.runs = {}
        """By worker and stack, since the worker of a dead daemon may outlive the next start."""
        self.last_applied = {}
        """By state: each source, with its outside values, that an object may last have had."""
        self.outside_changed_at = self.account_changed_at = self.data_changed_at = 0.0
        """The last of these is for all that every run reads, however few objects it does."""
        self.without_history = set()
        """The states whose last revision the daemon has forgotten with its data directory."""

    def require(self, condition, rule, text):
        if not condition:
            self.violations.append(Violation(rule, text))
            self.world.trace(f"VIOLATION of {rule}: {text}")

    def outside_changed(self, entry=None):
        """`entry` is given if only that object has changed."""
        self.outside_changed_at = kernel.now
        if entry:
            self.notes[entry].drifted_at = kernel.now
        else:
            self.data_changed_at = kernel.now
        for run in self.runs.values():
            if run.worker.alive and not (run.has_ended or run.plan):
                run.moments.append(self.moment(run.stack, run.job))

    def settings_of(self, stack):
        """Just after an edit, the daemon may have either the old ones or the new."""
        in_force = filter(None, (self.world.settings, self.world.older_settings))
        return [settings[environment_of(stack)] for settings in in_force]

    def current_run(self, stack):
        return self.runs[kernel.process, stack]

    def state_file(self, stack):
        if states := self.world.states:
            return states / f"{environment_of(stack)}.tfstate"
        return self.world.data / "stacks" / stack / "terraform.tfstate"

    def _state(self, stack):
        with suppress(FileNotFoundError):
            return json.loads(self.state_file(stack).read_bytes() or b"{}")
        return {}

    def stored_ids(self, stack):
        resources = self._state(stack).get("resources", ())
        return {each["attributes"].get("id") for r in resources for each in r["instances"]}

    def tainted_ids(self, stack):
        instances = (
            each for r in self._state(stack).get("resources", ()) for each in r["instances"]
        )
        return {each["attributes"].get("id") for each in instances if each.get("status")}

    def owner(self, stack):
        """A state outside the data directory does not depend on the stack's name."""
        return environment_of(stack) if self.world.states else stack

    def objects(self, stack, with_gone=False):
        owner = self.owner(stack)
        ours = [(entry, notes) for entry, notes in self.notes.items() if notes.owner == owner]
        return [(entry, notes) for entry, notes in ours if with_gone or entry.gone_at is None]

    def account(self, job):
        return job.spec.environment.get("CLOUD_ACCOUNT") or self.cloud.credentials

    def source(self, stack, revision, job):
        tree = self.world.trees[revision]
        return Source(tree.folders_of(stack), {**tree.shared, "var": job.spec.variables["setting"]})

    def may_be_tainted(self, entry):
        notes = self.notes[entry]
        is_cut_off = notes.run is not None and not notes.run.has_ended
        return entry.is_partial or is_cut_off or (notes.needs_setup and not entry.is_set_up)

    def moment(self, stack, job):
        objects = [
            Known(
                e,
                e.image,
                e.size,
                notes.aliases,
                self.may_be_tainted(e) or e.is_torn_down,
                notes.has_key,
            )
            for e, notes in self.objects(stack)
            if e.account in ("", self.account(job)) and not notes.is_deposed
        ]
        outputs = self._state("dev").get("outputs", {}) if self.world.states else {}
        return objects, {
            **self.cloud.data,
            "secret": job.spec.secret_variables["password"],
            "upstream": outputs.get("published", {}).get("value"),
            "deadline": "late" if kernel.now >= DEADLINE + 1 else "early",
        }
