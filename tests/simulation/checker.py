"""Holds a history to the nine rules.

It goes by the cloud's book, by what people pushed and asked for, and by its own prediction of each
plan. It imports nothing from the policy or the engine. From the daemon it takes only what happened:
which revision was planned when, and what people were shown.
"""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tests.simulation.kernel import EPOCH, kernel
from tests.simulation.monorepo import DEADLINE, TYPES, environment_of, label_of
from tests.simulation.prediction import Known, Source, predict

CHECK_SECONDS = 300
SECRET = "hunter2-canary"
TRAILER = "Reconciler-Allow-Destroy: "
_MESSAGE_SECONDS = 0.01
_MOST_PLANS_A_MINUTE = 100
_DESTROYS = ("delete", "replace")
_DESTROY_HOLDS = ("default", "held", "max_destroy", "emptied", "prevent_destroy", "rename")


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
    is_deposed: bool = False
    held_by: "Run | None" = None
    """The first of the runs in a row that have held its destroy."""
    may_go: Release | None = None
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
    has_ended: bool = False


@dataclass(eq=False)
class Trailer:
    text: str
    commits: list = field(default_factory=list)
    """Those that brought it to the watched ref."""
    spent_in: set = field(default_factory=set)

    def names(self, stack):
        return ":" in self.text and fnmatchcase(stack, self.text.split(":")[0])


class Checker:
    def __init__(self, world):
        self.violations = []
        self.applies = []
        self.last_run = {}
        self.paused = {}
        """By stack, since when. `*` stands for all."""
        self.exempt_from_pause = set()
        self.has_hung = set()
        self._jobs = Counter()
        self._runs = {}
        """By worker and stack, since the worker of a dead daemon may outlive the next start."""
        self._unrecorded = {}
        """The disposable objects whose last change may not be in the state, each with its run."""
        self._checked_from, self._read_everything_at = {}, {}
        self._world, self._cloud = world, world.cloud
        self._notes, self._trailers = {}, {}
        self._last_applied = {}
        """By state: each source, with its outside values, that an object may last have had."""
        self._approvals, self._rejections, self._syncs = {}, {}, {}
        self._outside_changed_at = 0.0
        self._has_deposed = set()

    def require(self, condition, rule, text):
        if not condition:
            self.violations.append(Violation(rule, text))
            self._world.trace(f"VIOLATION of {rule}: {text}")

    # What people do.

    def pushes(self, tip):
        """A commit of a merged branch is brought by the merge, and any other by itself."""
        old, commits = self._world.repository.tip, self._world.repository.commits
        line = tip
        while line and not (old and line.id in old.ancestors):
            before = line.parents[0] if line.parents else None
            for name in sorted(line.ancestors - (before.ancestors if before else set())):
                for text in re.findall(f"{TRAILER}(.*)", commits[name].message):
                    key = text, commits[name].authored
                    self._trailers.setdefault(key, Trailer(text)).commits.append(line)
            line = before

    def approves(self, stack, plan, by):
        self._approvals.setdefault((stack, plan.id), set()).add(by)
        self._rejections.pop(stack, None)
        shown = {label_of(stack, c.address) for c in plan.changes if c.action in _DESTROYS}
        for entry, notes in self._objects(stack):
            if entry.label in shown:
                notes.may_go = Release("approval", stack, kernel.now)

    def rejected(self, stack, plan):
        self._rejections[stack] = plan.id, kernel.now

    def syncs(self, stack):
        self._syncs[stack] = kernel.now

    def accepts(self, stack, reason):
        named = {label_of(stack, word) for word in reason.split()}
        for entry, notes in self._objects(stack):
            notes.may_be_lost |= entry.label in named and notes.run is not None

    def renamed(self, old, new):
        for _, notes in self._objects(old, with_gone=True):
            notes.owner, notes.may_go = self._owner(new), None
            if notes.held_by and not notes.held_by.source.folders:
                notes.held_by = None  # It was held because the folder was gone.
        if applied := self._last_applied.pop(self._owner(old), None):
            self._last_applied[self._owner(new)] = applied
        for run in self.applies:
            run.stack = new if run.stack == old else run.stack
        if old in self.paused:
            self.paused[new] = self.paused.pop(old)
        self.outside_changed()

    def drifted(self, entry):
        self._notes[entry].may_be_undone = False
        self.outside_changed()

    def outside_changed(self):
        self._outside_changed_at = kernel.now
        for run in self.last_run.values():
            if not (run.has_ended or run.plan):
                run.moments.append(self._moment(run.stack, run.job))

    def data_directory_lost(self):
        """Holds, pauses and the history go with it, and so do the states that it had."""
        for collection in (self.applies, self.paused, self._approvals, self._rejections):
            collection.clear()
        for entry, notes in self._notes.items():
            notes.held_by = None
            if not self._world.states and notes.owner:
                notes.owner = "lost" if entry.gone_at is None else None
        if not self._world.states:
            self._last_applied.clear()

    # What the daemon and its workers say to each other.

    def overhear(self, worker, stack, message):
        kind = getattr(message, "name", type(message).__name__)
        run = self._runs.get((worker, stack))
        if kind == "Job":
            self._job_began(worker, stack, message)
        elif kind == "Planned":
            self._planned(run, message)
        elif kind == "APPLY":
            self._apply_began(run)
        elif kind in ("Applied", "Failed"):
            run.has_ended = True
            self._unrecorded = {e: by for e, by in self._unrecorded.items() if by is not run}
            if kind == "Applied" and not (message.errors or message.interrupted):
                self._fully_applied(run)
            if kind == "Applied" and environment_of(stack) == "dev" and self._world.states:
                self._upstream_changed(run)

    def _job_began(self, worker, stack, job):
        self._world.trace(f"  {stack} plans {job.revision.id[:8]}")
        self._jobs[stack, kernel.now // 60] += 1
        if self._jobs[stack, kernel.now // 60] > _MOST_PLANS_A_MINUTE:
            kernel.faults.append(f"{stack} is planned again and again.")
        source = self._source(stack, job.revision.id, job)
        run = Run(worker, stack, job, source, kernel.now, [self._moment(stack, job)], kernel.now)
        self.last_run[stack] = self._runs[worker, stack] = run

    def _current_run(self, stack):
        return self._runs[kernel.process, stack]

    def changed_in_state(self, stack, entry):
        self._unrecorded[entry] = self._current_run(stack)

    def read_from_state(self, entry):
        """Says whether the book must follow the state, since a kill may have undone a change."""
        run = self._unrecorded.get(entry)
        return run and not run.worker.alive and self._unrecorded.pop(entry)

    def _planned(self, run, plan):
        stack, run.plan, run.has_ended = run.stack, plan, not plan.awaits
        for entry, _ in self._objects(stack, with_gone=True):
            if self.read_from_state(entry) and entry.gone_at is None:
                self.require(not entry.setups_begun, "rule 3", f"{entry} was forgotten.")
                entry.gone_at = kernel.now
        run.moments.append(self._moment(stack, run.job))
        self._note_reads(run)
        is_judged = not (run.job.is_earlier or plan.change_ids)
        if is_judged:
            self._follow_holds(run)
            self._expire_approvals(run)
        self._bind_trailers(run)
        if is_judged and plan.verdict is None:
            self._fully_applied(run)
        if self._syncs.get(stack, kernel.now + 1) <= kernel.now:
            self._allow_undoing(stack)

    def _note_reads(self, run):
        """A push may leave objects unread, but only between checks, and never to destroy data."""
        stack, plan = run.stack, run.plan
        if not plan.is_minimal:
            self._read_everything_at[stack] = run.started, kernel.now
            return
        run.checked, ended = self._read_everything_at[stack]
        losses = [s for s in plan.steps if s.action in _DESTROYS and "cloud_" in s.address]
        is_held = plan.verdict and plan.verdict.decision == "hold"
        self.require(not (losses or is_held), "reads", f"{stack} was judged on old knowledge.")
        is_recent = run.started - ended < 2 * CHECK_SECONDS
        self.require(is_recent, "reads", f"{stack} relies on a check that is overdue.")

    def _follow_holds(self, run):
        """A hold and a release both end when their destroy is no longer planned."""
        stack, verdict = run.stack, run.plan.verdict
        planned = {label_of(stack, s.address) for s in run.plan.steps if s.action in _DESTROYS}
        findings = verdict.findings if verdict and verdict.decision == "hold" else ()
        held = {
            label_of(stack, address)
            for finding in findings
            if finding.cause in _DESTROY_HOLDS
            for address in finding.addresses
        }
        for entry, notes in self._objects(stack, with_gone=True):
            if entry.label not in planned:
                notes.held_by = None
                if notes.may_go and notes.may_go.stack == stack:
                    notes.may_go = notes.may_go if notes.may_go.since >= run.started else None
            elif entry.label in held and not notes.is_deposed:
                notes.held_by = notes.held_by or run

    def _expire_approvals(self, run):
        """An approval is of one plan, and does not come back to life if that plan does."""
        current = run.plan.verdict and run.plan.verdict.plan_id
        for stack, plan_id in list(self._approvals):
            if stack == run.stack and plan_id != current and plan_id == run.job.approved:
                del self._approvals[stack, plan_id]

    def _bind_trailers(self, run):
        """A trailer releases what may be destroyed at a commit that brought it."""
        for trailer in self._trailers.values():
            if run.stack in trailer.spent_in or not trailer.names(run.stack):
                continue
            for commit in trailer.commits:
                source = self._source(run.stack, commit.id, run.job)
                for objects, outside in run.moments:
                    for entry in predict(source, objects, outside, certain=False).destroys:
                        if self._is_named(entry, source, trailer.text.split(":")[1]):
                            self._notes[entry].may_go = Release("trailer", run.stack, kernel.now)

    def _is_named(self, entry, source, glob):
        block = source.block(entry.label)
        aliases = self._notes[entry].aliases | {block.alias if block else 0}
        prefix = f"{'module.app.' * ('/app.' in entry.label)}{TYPES[entry.block]}.{entry.block}"
        return any(fnmatchcase(f"{prefix}{alias or ''}", glob) for alias in aliases)

    def _apply_began(self, run):
        stack, world, plan_id = run.stack, self._world, run.plan.verdict.plan_id
        run.applied_at = kernel.now
        run.settings = [
            s[environment_of(stack)] for s in (world.settings, world.older_settings) if s
        ]
        run.approvers = set(self._approvals.get((stack, plan_id), ()))
        self._check_not_stopped(run)
        if run.approvers or any(settings.heal for settings in run.settings):
            self._allow_undoing(stack)
        self._judge_losses(run)
        for entry, notes in self._objects(stack):
            if not notes.may_go and (why := self._allowed_by_default(run, entry)):
                notes.may_go = Release(why, stack, kernel.now)
        for entry, notes in self._objects(stack):
            block = run.source.block(entry.label)
            if block and notes.aliases & set(block.moved_from):
                notes.aliases |= {block.alias}
            if block and block.alias in notes.aliases:
                notes.has_teardown &= block.teardown
        blocks = (b for folder in run.source.folders.values() for b in folder.blocks.values())
        if any(block.create_first for block in blocks):  # It spreads to what they depend on.
            self._has_deposed.add(environment_of(stack))
        applied = self._last_applied.setdefault(self._owner(stack), [])
        applied += [(run.source, outside) for _, outside in run.moments]
        self.applies.append(run)

    def _fully_applied(self, run):
        self._last_applied[self._owner(run.stack)] = [(run.source, o) for _, o in run.moments]
        stored = self._stored_ids(run.stack)
        for entry, notes in self._objects(run.stack, with_gone=True):
            if entry.id not in stored:
                is_named = entry.gone_at is not None or notes.may_be_lost
                self.require(is_named, "rule 3", f"{entry} is in no state, and nobody was told.")
                notes.owner = None
            elif block := run.source.block(entry.label):
                notes.aliases, notes.has_teardown = frozenset([block.alias]), block.teardown
                notes.run, notes.needs_setup = None, False

    def _upstream_changed(self, run):
        if any(other.source.uses("upstream") for other in self.last_run.values()):
            self.outside_changed()

    # Rules 1 and 2: the default policy, and holds.

    def _allowed_by_default(self, run, entry):
        notes = self._notes[entry]
        if entry.is_partial or (notes.run and not notes.run.has_ended):
            return "what a failed create left"
        if notes.held_by:
            return ""
        earlier = self._last_applied.get(self._owner(run.stack), ())
        for objects, outside in run.moments:
            action = predict(run.source, objects, outside, certain=False).destroys.get(entry)
            if not action or not (entry.is_disposable or action == "trigger"):
                continue
            if action == "delete" and not run.source.block(entry.label):
                return "its block is gone"
            for source, old_outside in earlier:
                if entry not in predict(source, objects, outside, certain=True).destroys:
                    return "a commit"
                with_old_data = predict(run.source, objects, old_outside, certain=False)
                if entry.is_disposable and action != "delete" and entry in with_old_data.destroys:
                    return "anything but data"
        return ""

    def tears_down(self, stack, entry):
        self._world.trace(f"  {stack} tears down {entry}")
        self._check_destroy(stack, entry, is_precious=True)

    def deletes(self, stack, entry):
        self._world.trace(f"  {stack} deletes {entry}")
        notes = self._notes[entry]
        self._check_destroy(stack, entry, not entry.is_disposable or notes.has_teardown)
        may_skip = self._may_be_tainted(entry) or environment_of(stack) in self._has_deposed
        is_skipped = notes.has_teardown and not (entry.is_torn_down or may_skip)
        self.require(not is_skipped, "teardown", f"{entry} went without its teardown.")

    def _check_destroy(self, stack, entry, is_precious):
        notes = self._notes[entry]
        if notes.is_deposed or notes.may_go:
            return
        self.require(not notes.held_by, "rule 2", f"{stack} destroys {entry}, which is held.")
        self.require(not is_precious, "rule 1", f"{stack} destroys {entry} unasked.")

    def updates(self, stack, entry, size):
        self._world.trace(f"  {stack} updates {entry}")
        notes = self._notes[entry]
        is_undoing = size == entry.written_size != entry.size
        text = f"{stack} undoes the drift of {entry} although healing is off."
        self.require(notes.may_be_undone or not is_undoing or self._is_racing(stack), "drift", text)
        notes.may_be_undone = False

    def _allow_undoing(self, stack):
        for entry, notes in self._objects(stack, with_gone=True):
            notes.may_be_undone |= entry.has_vanished or entry.size != entry.written_size

    def _is_racing(self, stack):
        """Whether something changed outside after the run had begun to look."""
        return self._outside_changed_at >= self._current_run(stack).started

    # Rule 3: nothing is made twice.

    def _judge_losses(self, run):
        """Notes the objects that this apply may make again, or drop from the state."""
        stack, account = run.stack, self._account(run.job)
        for entry, notes in self._notes.items():
            is_ours = notes.owner == self._owner(stack)
            is_missed = not is_ours or entry.account not in ("", account) or entry.has_vanished
            if run.approvers and is_missed and environment_of(entry.label) == environment_of(stack):
                notes.may_be_lost = True
        # Other credentials cannot be told from a few objects that have vanished.
        remote = [e for e, _ in self._objects(stack) if not e.is_disposable]
        hidden = [entry for entry in remote if entry.account != account]
        if "credentials" in self._world.features and (len(hidden) < 2 or len(hidden) < len(remote)):
            for entry in hidden:
                self._notes[entry].may_be_lost = True

    def created(self, stack, entry):
        self._world.trace(f"  {stack} creates {entry}")
        run = self._current_run(stack)
        block = run.source.block(entry.label)
        for other, notes in self._notes.items():
            if other.label != entry.label or notes.owner is None or notes.is_deposed:
                continue
            is_ours = notes.owner == self._owner(stack)
            is_same_address = bool(notes.aliases & {block.alias})
            if other.gone_at is not None:
                if other.has_vanished and is_ours and is_same_address:
                    self._check_recreation(run, other, block)
            elif not is_ours and (run.approvers or not self._is_recognizable(notes, run.source)):
                notes.may_be_lost = True
            elif not notes.may_be_lost:
                is_free = other.is_disposable and not (notes.has_teardown or notes.held_by)
                is_replaced = (
                    is_ours and other.account == entry.account and (notes.may_go or is_free)
                )
                self.require(is_replaced, "rule 3", f"{stack} makes {other} a second time.")
                notes.is_deposed = is_same_address
        self._notes[entry] = Notes(
            self._owner(stack), frozenset([block.alias]), block.teardown, block.setup, run
        )

    def _is_recognizable(self, other, source):
        """A folder that has been moved can be told only if it has kept its addresses."""
        old = [(e, notes) for e, notes in self._notes.items() if notes.owner == other.owner]
        blocks = [(source.block(entry.label), notes.aliases) for entry, notes in old]
        is_same = all(b and aliases & {b.alias, *b.moved_from} for b, aliases in blocks)
        return other.owner == "lost" or is_same

    def _check_recreation(self, run, vanished, block):
        notes = self._notes[vanished]
        earlier = [s.block(vanished.label) for s, _ in self._last_applied[notes.owner]]
        if all(each and each.protect for each in (block, *earlier)):
            text = f"{vanished} has prevent_destroy, and is made again empty."
            self.require(notes.may_be_lost or vanished.gone_at >= run.started, "protected", text)
        if all(earlier) and not (notes.may_go or notes.run or vanished.gone_at >= run.started):
            text = f"{vanished} is made again although healing is off."
            self.require(notes.may_be_undone, "drift", text)
        notes.owner = None

    # Rule 5: stopped is stopped.

    def paused_since(self, stack):
        everywhere = None if stack in self.exempt_from_pause else self.paused.get("*")
        return self.paused.get(stack, everywhere)

    def _check_not_stopped(self, run):
        stack, actions = run.stack, {step.action for step in run.plan.steps}
        is_stopped = all(each.mode == "observe" or each.deny in actions for each in run.settings)
        self.require(not is_stopped, "rule 5", f"{stack} is applied against its policy.")
        plan_id, since = self._rejections.get(stack, ("", 0))
        is_rejected = plan_id == run.plan.verdict.plan_id and since < kernel.now
        self.require(not is_rejected, "rule 5", f"{stack} applies a plan that was rejected.")
        if actions - {"read"} and all(each.mode == "approve" for each in run.settings):
            self.require(run.approvers, "rule 5", f"{stack} is applied without an approval.")

    def begins(self, stack, label):
        """An operation that began before a pause may run to its end."""
        run, since = self._current_run(stack), self.paused_since(stack)
        is_late = (
            since is not None and since + _MESSAGE_SECONDS < kernel.now and label not in run.touched
        )
        self.require(not is_late, "rule 5", f"{stack} is paused, and changes {label}.")
        self.require(run.applied_at is not None, "rule 5", f"A plan of {stack} changes {label}.")
        run.touched.add(label)

    # What is checked between steps.

    def look(self):
        """Rules 4 and 8."""
        for stack, shown in self._world.summaries().items():
            run = self.last_run.get(stack)
            if run is None or stack in self._world.busy:
                continue
            self._check_timeliness(run, shown)
            if (
                run.plan
                and run.job.heal_drift
                and self._syncs.get(stack, kernel.now) <= run.started
            ):
                self._syncs.pop(stack, None)  # A sync is of the drift that its own run finds.
            if shown.status in ("synced", "drifted", "held", "denied") and shown.revision:
                self._spend_trailers(stack, shown.revision.id)
            if shown.status == "synced" and self._outside_changed_at < run.checked:
                objects, outside = self._moment(stack, run.job)
                outside["deadline"] = run.moments[0][1]["deadline"]
                source = self._source(stack, shown.synced_revision, run.job)
                left = predict(source, objects, outside, certain=True)
                labels = sorted({*left.writes, *(entry.label for entry in left.destroys)})
                is_exact = outside["deadline"] == run.moments[-1][1]["deadline"]
                text = f"{stack} says synced, with {labels} to change."
                self.require(not (labels and is_exact), "rule 4", text)

    def _check_timeliness(self, run, shown):
        """Rule 8. A stack that has hung itself is checked less often for a while."""
        if shown.status in ("paused", "orphaned") or environment_of(run.stack) in self.has_hung:
            self._checked_from[run.stack] = kernel.now
        started = max(host.started for host in self._world.hosts)
        since = max(run.started, started, self._checked_from.get(run.stack, 0))
        is_exempt = not self._world.repository.is_reachable or not self.has_hung
        is_timely = kernel.now - since < 2 * CHECK_SECONDS
        self.require(is_timely or is_exempt, "rule 8", f"{run.stack} is no longer checked.")

    def _spend_trailers(self, stack, revision):
        seen = self._world.repository.commits[revision].ancestors
        for trailer in self._trailers.values():
            if any(commit.id in seen for commit in trailer.commits):
                trailer.spent_in.add(stack)

    def has_time_mattered(self, since):
        is_used = any(run.source.uses("deadline") for run in self.last_run.values())
        return is_used and since <= DEADLINE + 1 <= kernel.now

    def can_be_planned(self, stack):
        if (run := self.last_run.get(stack)) is None:
            return True
        source = self._source(stack, self._world.repository.tip.id, run.job)
        objects, outside = self._moment(stack, run.job)
        destroys = predict(source, objects, outside, certain=False).destroys
        return not (
            any(folder.is_broken for folder in source.folders.values())
            or (source.uses("upstream") and outside["upstream"] is None)
            or any((block := source.block(entry.label)) and block.protect for entry in destroys)
        )

    def audit(self, history):
        """Rules 6 and 9, and any sign of a bug. `history` has the details of each run."""
        for run in self.applies if history is not None else ():
            at = EPOCH + run.applied_at + 0.001
            same = [d for d in history if d.summary.plan_id == run.plan.verdict.plan_id]
            same = [d for d in same if d.summary.stack == run.stack]
            found = next((d for d in same if d.summary.started.timestamp() <= at), None)
            if run.touched:
                self._check_record(run, found)
        shown = repr([self._world.log, history, self._world.summaries()])
        self.require(SECRET not in shown, "rule 9", "A secret is shown.")
        fault = re.search("(?i)internal fault.{0,2000}", shown)
        self.require(not fault, "fault", fault and fault[0].replace("\\n", "\n"))

    def _check_record(self, run, record):
        if not (record and record.plan):
            return self.require(False, "rule 6", f"An apply of {run.stack} is not in the history.")
        caused = {label_of(run.stack, c.address.split()[0]) for c in record.plan.changes if c.cause}
        missing = sorted(run.touched - caused)
        self.require(not missing, "rule 6", f"The history has no cause for {missing}.")
        is_needed = run.plan.verdict.by_approval
        is_named = record.summary.approver in run.approvers
        return self.require(is_named or not is_needed, "rule 6", "The approver is not on record.")

    # The state of things.

    def state_file(self, stack):
        if states := self._world.states:
            return states / f"{environment_of(stack)}.tfstate"
        return self._world.data / "stacks" / stack / "terraform.tfstate"

    def _state(self, stack):
        with suppress(FileNotFoundError):
            return json.loads(self.state_file(stack).read_bytes() or b"{}")
        return {}

    def _stored_ids(self, stack):
        resources = self._state(stack).get("resources", ())
        return {each["attributes"].get("id") for r in resources for each in r["instances"]}

    def _owner(self, stack):
        """A state outside the data directory does not depend on the stack's name."""
        return environment_of(stack) if self._world.states else stack

    def _objects(self, stack, with_gone=False):
        owner = self._owner(stack)
        ours = [(entry, notes) for entry, notes in self._notes.items() if notes.owner == owner]
        return [(entry, notes) for entry, notes in ours if with_gone or entry.gone_at is None]

    def _account(self, job):
        return job.spec.environment.get("CLOUD_ACCOUNT") or self._cloud.credentials

    def _source(self, stack, revision, job):
        tree = self._world.trees[revision]
        return Source(tree.folders_of(stack), {**tree.shared, "var": job.spec.variables["setting"]})

    def _may_be_tainted(self, entry):
        notes = self._notes[entry]
        is_cut_off = notes.run is not None and not notes.run.has_ended
        return entry.is_partial or is_cut_off or (notes.needs_setup and not entry.is_set_up)

    def _moment(self, stack, job):
        objects = [
            Known(e, e.image, e.size, notes.aliases, self._may_be_tainted(e) or e.is_torn_down)
            for e, notes in self._objects(stack)
            if e.account in ("", self._account(job)) and not notes.is_deposed
        ]
        outputs = self._state("dev").get("outputs", {}) if self._world.states else {}
        return objects, {
            **self._cloud.data,
            "secret": job.spec.secret_variables["password"],
            "upstream": outputs.get("published", {}).get("value"),
            "deadline": "late" if kernel.now >= DEADLINE + 1 else "early",
        }
