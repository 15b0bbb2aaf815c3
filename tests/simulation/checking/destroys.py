"""Rules 1 and 2: the table of defaults, releases and holds. Also that teardowns run."""

import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from tests.simulation.checking.ledger import DESTROYS, TRAILER, Release
from tests.simulation.checking.prediction import predict
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import TYPES, environment_of, label_of

_DESTROY_HOLDS = ("default", "held", "max_destroy", "emptied", "prevent_destroy", "rename")


@dataclass(eq=False)
class Trailer:
    text: str
    commits: list = field(default_factory=list)
    """Those that brought it to the watched ref."""
    spent_in: set = field(default_factory=set)

    def names(self, stack):
        return ":" in self.text and fnmatchcase(stack, self.text.split(":")[0])


class Destroys:
    def __init__(self, ledger):
        self._ledger = ledger
        self._trailers, self._has_deposed = {}, set()

    def approved(self, stack, plan):
        shown = {label_of(stack, c.address) for c in plan.changes if c.action in DESTROYS}
        for entry, notes in self._ledger.objects(stack):
            if entry.label in shown:
                notes.may_go = Release("approval", stack, kernel.now)

    def pushes(self, tip):
        """A commit of a merged branch is brought by the merge, and any other by itself."""
        old, commits = self._ledger.world.repository.tip, self._ledger.world.repository.commits
        line = tip
        while line and not (old and line.id in old.ancestors):
            before = line.parents[0] if line.parents else None
            for name in sorted(line.ancestors - (before.ancestors if before else set())):
                for text in re.findall(f"{TRAILER}(.*)", commits[name].message):
                    key = text, commits[name].authored
                    self._trailers.setdefault(key, Trailer(text)).commits.append(line)
            line = before

    def bind_trailers(self, run):
        """A trailer releases what may be destroyed at a commit that brought it."""
        for trailer in self._trailers.values():
            if run.stack in trailer.spent_in or not trailer.names(run.stack):
                continue
            for commit in trailer.commits:
                source = self._ledger.source(run.stack, commit.id, run.job)
                for objects, outside in run.moments:
                    for entry in predict(source, objects, outside, certain=False).destroys:
                        if self._is_named(entry, source, trailer.text.split(":")[1]):
                            self._ledger.notes[entry].may_go = Release(
                                "trailer", run.stack, kernel.now
                            )

    def _is_named(self, entry, source, glob):
        block = source.block(entry.label)
        aliases = self._ledger.notes[entry].aliases | {block.alias if block else 0}
        prefix = f"{'module.app.' * ('/app.' in entry.label)}{TYPES[entry.block]}.{entry.block}"
        return any(fnmatchcase(f"{prefix}{alias or ''}", glob) for alias in aliases)

    def spend_trailers(self, stack, revision):
        for trailer in self._trailers.values():
            seen = self._ledger.world.repository.commits[revision].ancestors
            if any(commit.id in seen for commit in trailer.commits):
                trailer.spent_in.add(stack)

    def follow_holds(self, run):
        """A hold and a release both end when their destroy is no longer planned."""
        stack, verdict = run.stack, run.plan.verdict
        planned = {label_of(stack, s.address) for s in run.plan.steps if s.action in DESTROYS}
        findings = verdict.findings if verdict and verdict.decision == "hold" else ()
        held = {
            label_of(stack, address)
            for finding in findings
            if finding.cause in _DESTROY_HOLDS
            for address in finding.addresses
        }
        for entry, notes in self._ledger.objects(stack, with_gone=True):
            if entry.label not in planned:
                notes.held_by = None
                if notes.may_go and notes.may_go.stack == stack:
                    notes.may_go = notes.may_go if notes.may_go.since >= run.started else None
            elif (by := notes.held_by) and by.stack != stack and not by.source.folders:
                # The hold was on another change: the deletion by the state's former stack.
                notes.held_by = run if entry.label in held else None
            elif entry.label in held and not notes.is_deposed:
                notes.held_by = notes.held_by or run

    def apply_began(self, run):
        for entry, notes in self._ledger.objects(run.stack):
            if not notes.may_go and (why := self._allowed_by_default(run, entry)):
                notes.may_go = Release(why, run.stack, kernel.now)
        blocks = (b for folder in run.source.folders.values() for b in folder.blocks.values())
        if any(block.create_first for block in blocks):  # It spreads to what they depend on.
            self._has_deposed.add(environment_of(run.stack))

    def _allowed_by_default(self, run, entry):
        notes = self._ledger.notes[entry]
        if entry.is_partial or (notes.run and not notes.run.has_ended):
            return "what a failed create left"
        if notes.held_by:
            return ""
        if entry.is_disposable and run.is_by_hand and run.worker.command == "destroy":
            return "a command"
        earlier = self._ledger.last_applied.get(self._ledger.owner(run.stack), ())
        for objects, outside in [*run.moments, *self._as_assumed(run)]:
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
                is_forgotten = self._ledger.owner(run.stack) in self._ledger.without_history
                is_forgotten |= bool(self._ledger.world.directory)
                if is_forgotten or source.folders == run.source.folders:
                    # With no earlier revision to plan, it is enough that the edit calls for it.
                    unedited = predict(source, objects, old_outside, certain=True)
                    if entry in with_old_data.destroys and entry not in unedited.destroys:
                        return "an edit by itself"
        return ""

    def _as_assumed(self, run):
        """A push takes the objects that it does not read to be as the last check found them."""
        notes = self._ledger.notes
        for objects, outside in run.moments if run.plan.is_minimal else ():
            unread = [o for o in objects if o.entry not in run.read]
            unseen = [o for o in unread if notes[o.entry].drifted_at >= run.checked]
            known = [replace(o, size=o.entry.written_size) if o in unseen else o for o in objects]
            yield known, outside

    def tears_down(self, stack, entry):
        self._ledger.world.trace(f"  {stack} tears down {entry}")
        self._check_destroy(stack, entry, is_precious=True)

    def deletes(self, stack, entry):
        self._ledger.world.trace(f"  {stack} deletes {entry}")
        notes = self._ledger.notes[entry]
        self._check_destroy(stack, entry, not entry.is_disposable or notes.has_teardown)
        may_skip = self._ledger.may_be_tainted(entry) or environment_of(stack) in self._has_deposed
        is_skipped = notes.has_teardown and not (entry.is_torn_down or may_skip)
        self._ledger.require(not is_skipped, "teardown", f"{entry} went without its teardown.")

    def _check_destroy(self, stack, entry, is_precious):
        notes = self._ledger.notes[entry]
        if notes.is_deposed or notes.may_go:
            return
        self._ledger.require(
            not notes.held_by, "rule 2", f"{stack} destroys {entry}, which is held."
        )
        self._ledger.require(not is_precious, "rule 1", f"{stack} destroys {entry} unasked.")
