"""Holds a history to the nine rules, by passing what happens to the checks that it concerns.

They go by the cloud's book, by what people pushed and asked for, and by their own prediction of
each plan. They import nothing from the product. From the daemon they take only what happened:
which revision was planned when, and what people were shown.
"""

from collections import Counter

from tests.simulation.checking.check import Check
from tests.simulation.checking.destroys import Destroys
from tests.simulation.checking.ledger import Ledger, Run
from tests.simulation.checking.reports import Reports
from tests.simulation.checking.stops import Stops
from tests.simulation.checking.writes import Writes
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import environment_of

_MOST_PLANS_A_MINUTE = 100


class Checker:
    def __init__(self, world):
        self.ledger = ledger = Ledger(world)
        self.destroys, self.writes = Destroys(ledger), Writes(ledger)
        self.stops, self.reports = Stops(ledger), Reports(ledger)
        self._checks = {kind: kind(ledger) for kind in Check.__subclasses__()}
        self._jobs = Counter()

    def __getitem__(self, kind):
        return self._checks[kind]

    def _tell(self, event, *facts):
        for check in self._checks.values():
            getattr(check, event)(*facts)

    def called(self, stack, operation, entry):
        self._tell("called", self.ledger.current_run(stack), operation, entry)

    def finish(self, history):
        self._tell("finished", history)

    def approves(self, stack, plan, by):
        self.stops.approved(stack, plan, by)
        self.destroys.approved(stack, plan)

    def renamed(self, old, new):
        for _, notes in self.ledger.objects(old, with_gone=True):
            notes.owner, notes.may_go = self.ledger.owner(new), None
            if notes.held_by and not notes.held_by.source.folders:
                notes.held_by = None  # It was held because the folder was gone.
        if applied := self.ledger.last_applied.pop(self.ledger.owner(old), None):
            self.ledger.last_applied[self.ledger.owner(new)] = applied
        for run in self.ledger.applies:
            run.stack = new if run.stack == old else run.stack
        if old in self.stops.paused:
            self.stops.paused[new] = self.stops.paused.pop(old)
        self.ledger.outside_changed()
        self._tell("renamed", old, new)

    def data_directory_lost(self):
        """Holds, pauses and the history go with it, and so do the states that it had."""
        self.ledger.applies.clear()
        self.ledger.without_history.update(self.ledger.last_applied)
        self.stops = Stops(self.ledger)
        for entry, notes in self.ledger.notes.items():
            notes.held_by = None
            if not self.ledger.world.states and notes.owner:
                notes.owner = "lost" if entry.gone_at is None else None
        if not self.ledger.world.states:
            self.ledger.last_applied.clear()
        self._tell("data_directory_lost")

    def look(self):
        """Checks the stacks that are not running, between two steps."""
        world = self.ledger.world
        for stack in self.stops.paused.keys() - {"*", *world.summaries()}:
            if world.running and not world.settings[environment_of(stack)].listed:
                del self.stops.paused[stack]  # It had no objects, and went with its own pause.
        for stack, shown in world.summaries().items():
            if (run := self.ledger.last_run.get(stack)) and stack not in world.busy:
                self.reports.check_status(run, shown)
                self.writes.came_to_rest(run)
                self._tell("at_rest", run, shown)
                if shown.status in ("synced", "drifted", "held", "denied") and shown.revision:
                    self.destroys.spend_trailers(stack, shown.revision.id)

    def overhear(self, worker, stack, message):
        """Takes each message between the daemon and a worker."""
        kind = getattr(message, "name", type(message).__name__)
        run = self.ledger.runs.get((worker, stack))
        if kind == "Job":
            self._job_began(worker, stack, message)
        elif kind == "Planned":
            self._planned(run, message)
        elif kind == "APPLY":
            self._apply_began(run)
        elif kind in ("Applied", "Failed"):
            run.has_ended = True
            self.writes.ended(run)
            if kind == "Applied" and not (message.errors or message.interrupted):
                self.writes.fully_applied(run)
            if kind == "Applied":
                self._may_have_published(run)
            self._tell("ended", run)

    def _job_began(self, worker, stack, job):
        self.ledger.world.trace(f"  {stack} plans {job.revision.id[:8]}")
        self._jobs[stack, kernel.now // 60] += 1
        if self._jobs[stack, kernel.now // 60] > _MOST_PLANS_A_MINUTE:
            kernel.faults.append(f"{stack} is planned again and again.")
        source = self.ledger.source(stack, job.revision.id, job)
        run = Run(
            worker, stack, job, source, kernel.now, [self.ledger.moment(stack, job)], kernel.now
        )
        self.ledger.runs[worker, stack] = run
        if not run.is_by_hand:
            self.ledger.last_run[stack] = run
        self._tell("job_began", run)

    def _planned(self, run, plan):
        run.plan, run.has_ended = plan, not plan.awaits
        self.writes.planned(run)
        run.moments.append(self.ledger.moment(run.stack, run.job))
        is_judged = not (run.job.is_earlier or plan.change_ids or run.is_by_hand)
        if is_judged:
            self.destroys.follow_holds(run)
            self.stops.expire_answers(run)
        self.destroys.bind_trailers(run)
        if is_judged and plan.verdict is None:
            self.writes.fully_applied(run)
        self._tell("planned", run)

    def _apply_began(self, run):
        ledger = self.ledger
        run.settings = ledger.settings_of(run.stack)
        run.applied_at, run.approvers = kernel.now, self.stops.approvers_of(run)
        self.stops.check_not_stopped(run)
        self.writes.apply_began(run)
        self.destroys.apply_began(run)
        for entry, notes in ledger.objects(run.stack):
            block = run.source.block(entry.label)
            if block and notes.aliases & set(block.moved_from):
                notes.aliases |= {block.alias}
            if block and block.alias in notes.aliases:
                notes.has_teardown &= block.teardown
        applied = ledger.last_applied.setdefault(ledger.owner(run.stack), [])
        applied += [(run.source, outside) for _, outside in run.moments]
        ledger.applies.append(run)
        run.worker.on_exit.append(lambda: run.has_ended or self._may_have_published(run))
        self._tell("apply_began", run)

    def _may_have_published(self, run):
        """The apply may have written outputs that other stacks read, even if it was killed."""
        is_read = any(other.source.uses("upstream") for other in self.ledger.last_run.values())
        if is_read and environment_of(run.stack) == "dev" and self.ledger.world.states:
            self.ledger.outside_changed()
