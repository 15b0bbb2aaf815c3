"""Freezes, snoozes, replace, rerun, pins and promotion do what was asked, and no more."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from tests.simulation.checking.check import Check
from tests.simulation.checking.ledger import DESTROYS, SOAK_SECONDS, Release
from tests.simulation.kernel import EPOCH, kernel
from tests.simulation.monorepo import environment_of, label_of

_MESSAGE_SECONDS = 0.01


@dataclass(frozen=True)
class Asked:
    """A replace or a rerun, with the objects and the folders that the person may have seen."""

    label: str
    action: str
    entries: frozenset
    folders: tuple


class Operations(Check):
    def __init__(self, ledger):
        super().__init__(ledger)
        self.promoted_since = float("inf")
        self._dev_runs = []
        self.data_directory_lost()

    def data_directory_lost(self):
        self.freezes, self.snoozes = {}, {}
        """By glob and person, and by stack and block: since when and until when."""
        self.pins = {}
        """By stack, the commit and since when."""
        self.passed, self._asked, self._whole, self._taken = set(), [], set(), {}

    def renamed(self, old, new):
        if old in self.pins:
            self.pins[new] = self.pins.pop(old)
        self.snoozes = {(new if s == old else s, b): v for (s, b), v in self.snoozes.items()}

    def asks(self, stack, address, action):
        ledger, label = self.ledger, label_of(stack, address)
        objects = [(e, n) for e, n in ledger.objects(stack, with_gone=True) if e.label == label]
        runs = [run for run in ledger.runs.values() if run.stack == stack]
        seen = tuple(run.source.folders for run in [*runs, self._taken.get(stack)] if run)
        seen += (ledger.world.trees[ledger.world.repository.tip.id].folders_of(stack),)
        self._asked.append(Asked(label, action, frozenset(entry for entry, _ in objects), seen))

    def job_began(self, run):
        if not run.job.state.backend:  # What was asked of a stack that was forgotten has gone.
            self.pins.pop(run.stack, None)
            self.snoozes = {key: v for key, v in self.snoozes.items() if key[0] != run.stack}
            self._taken.pop(run.stack, None)
        if not run.job.is_earlier:
            self._check_promotion(run)
            self._taken[run.stack] = run
            self._dev_runs += [run] * (environment_of(run.stack) == "dev")

    def apply_began(self, run):
        require, stack, before = self.ledger.require, run.stack, kernel.now - _MESSAGE_SECONDS
        is_exempt = stack in self.ledger.world.checker.stops.exempt_from_pause
        for (glob, by), (since, until) in self.freezes.items():
            is_frozen = fnmatchcase(stack, glob) and since < before and kernel.now < until
            require(is_exempt or not is_frozen, "rule 5", f"{stack} is applied in {by}'s freeze.")
        commit, since = self.pins.get(stack, ("", kernel.now))
        if since < before:
            require(run.job.revision.id == commit, "pin", f"{stack} has left its pinned commit.")
            self._check_rollback(run)
        for entry, notes in self.ledger.objects(stack, with_gone=True):
            since, until = self.snoozes.get((stack, entry.block), (kernel.now, 0))
            if since < before and kernel.now < until and not run.approvers:
                notes.may_be_undone = False
        for step in run.plan.steps:
            if step.command:
                self._check_command(run, step)

    def at_rest(self, run, shown):
        now = EPOCH + kernel.now - 1
        ends = [one.until for one in (*shown.pauses, *shown.snoozes) if one.until]
        text = f"{run.stack} is kept by a pause or a snooze that has expired."
        self.ledger.require(all(end.timestamp() > now for end in ends), "progress", text)
        tainted = self.ledger.tainted_ids(run.stack) if self._whole else ()
        for entry in self._whole:
            self.ledger.require(entry.id not in tainted, "rerun", f"A rerun has tainted {entry}.")

    def finished(self, history):
        for run in (detail.summary for detail in history or ()):
            is_anonymous = run.command and run.applied and not run.requester
            self.ledger.require(not is_anonymous, "rule 6", f"Nobody asked for {run.command}.")

    def _check_command(self, run, step):
        ledger, label = self.ledger, label_of(run.stack, step.address)
        live = {
            entry
            for entry, notes in ledger.objects(run.stack)
            if entry.label == label and not (notes.is_deposed or ledger.may_be_tainted(entry))
        }
        action = "rerun" if step.action == "update" else "replace"
        asked = [
            one
            for one in self._asked
            if (one.label, one.action) == (label, action)
            if live <= one.entries and _blocks(run.source.folders) in map(_blocks, one.folders)
        ]
        for entry in (e for one in asked if action == "replace" for e in one.entries):
            ledger.notes[entry].may_go = Release("replace", run.stack, kernel.now)
        ledger.require(asked, "command", f"{label} is not as it was when it was asked for.")
        ledger.require(step.cause == "operator", "rule 6", f"{label} has the cause {step.cause}.")
        if action == "rerun":
            self._whole |= {entry for entry in live if ledger.notes[entry].run is None}

    def _check_rollback(self, run):
        """Only an approval lets the earlier commit destroy an object that is whole."""
        earlier = self.ledger.last_applied.get(self.ledger.owner(run.stack), ())
        is_back = earlier and all(source.folders != run.source.folders for source, _ in earlier[:1])
        for step in run.plan.steps if is_back and not run.approvers else ():
            label = label_of(run.stack, step.address)
            objects = [entry for entry, _ in self.ledger.objects(run.stack) if entry.label == label]
            if objects and step.action in DESTROYS and not step.command:
                is_repair = step.cause in ("drift", "repair") or self.ledger.may_be_tainted(
                    objects[-1]
                )
                is_released = self.ledger.notes[objects[-1]].held_by is None and run.job.settled_at
                self.ledger.require(is_repair or is_released, "pin", f"A pin destroys {label}.")

    def _check_promotion(self, run):
        """Production takes a change only after development has had its own for long enough."""
        ledger, last, commit = self.ledger, self._taken.get(run.stack), run.job.revision.id
        is_promoted = environment_of(run.stack) == "prod" and self.promoted_since < kernel.now
        is_promoted &= all(each.listed for each in ledger.settings_of("dev"))
        if not (is_promoted and last) or self._text(run.stack, last) == self._text(run.stack, run):
            return
        if run.job.is_pinned or (run.stack, commit) in self.passed:
            return
        trees = ledger.world.trees
        for dev in (name for name in trees[commit].stacks() if environment_of(name) == "dev"):
            wanted, old = self._text(dev, run), self._text(dev, last)
            own = [one for one in self._dev_runs if one.stack == dev]
            has_tried = any(self._text(dev, one) == wanted and one.plan for one in own)
            began = min((one.started for one in own if self._text(dev, one) != old), default=0)
            has_soaked = wanted == old or began + SOAK_SECONDS <= kernel.now
            text = (
                f"{run.stack} takes a commit before {dev} has been in sync on it for long enough."
            )
            ledger.require((has_tried and has_soaked) or not own, "promotion", text)

    def _text(self, stack, run):
        """The stack's configuration at the run's commit."""
        world = self.ledger.world
        return world.trees[run.job.revision.id].text_of(stack, world.states)


def _blocks(folders):
    """An edit that only refers to a missing block leaves the files as they were."""
    return {prefix: folder.ordered() for prefix, folder in folders.items()}
