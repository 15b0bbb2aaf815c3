"""Rule 3, that nothing is made twice or forgotten, and that drift is not undone unasked."""

from tests.simulation.checking.ledger import Notes
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import environment_of, label_of


class Writes:
    def __init__(self, ledger):
        self._ledger = ledger
        self._syncs = {}
        self._unrecorded = {}
        """The disposable objects whose last change may not be in the state, each with its run."""

    def syncs(self, stack):
        self._syncs[stack] = kernel.now

    def accepts(self, stack, reason):
        named = {label_of(stack, word) for word in reason.split()}
        kept = {}
        for entry, notes in self._ledger.objects(stack):
            notes.may_be_lost |= entry.label in named and notes.run is not None
            if not notes.may_be_lost:
                kept[entry.label] = notes
            elif entry.label in named and (old := kept.get(entry.label)) and old.is_deposed:
                # The state never had the new object, so the one that it was to replace is current.
                old.is_deposed, notes.is_deposed = False, True

    def drifted(self, entry):
        self._ledger.notes[entry].may_be_undone = False
        self._ledger.outside_changed(entry)

    def changed_in_state(self, stack, entry):
        self._unrecorded[entry] = self._ledger.current_run(stack)

    def read_from_state(self, entry):
        """Says whether the book must follow the state, since a kill may have undone a change."""
        run = self._unrecorded.get(entry)
        return run and not run.worker.alive and self._unrecorded.pop(entry)

    def planned(self, run):
        for entry, _ in self._ledger.objects(run.stack, with_gone=True):
            if self.read_from_state(entry) and entry.gone_at is None:
                self._ledger.require(not entry.setups_begun, "rule 3", f"{entry} was forgotten.")
                entry.gone_at = kernel.now
        if run.stack in self._syncs:
            self._allow_undoing(run.stack)

    def apply_began(self, run):
        if run.approvers or any(settings.heal for settings in run.settings):
            self._allow_undoing(run.stack)
        self._judge_losses(run)

    def ended(self, run):
        self._unrecorded = {entry: by for entry, by in self._unrecorded.items() if by is not run}

    def came_to_rest(self, run):
        """A sync is of the drift that its own run finds."""
        asked_at = self._syncs.get(run.stack)
        if asked_at is not None and asked_at <= run.started and run.plan and run.job.heal_drift:
            del self._syncs[run.stack]

    def fully_applied(self, run):
        self._ledger.last_applied[self._ledger.owner(run.stack)] = [
            (run.source, o) for _, o in run.moments
        ]
        self._ledger.without_history.discard(self._ledger.owner(run.stack))
        stored = self._ledger.stored_ids(run.stack)
        for entry, notes in self._ledger.objects(run.stack, with_gone=True):
            if entry.id not in stored:
                is_named = entry.gone_at is not None or notes.may_be_lost
                self._ledger.require(
                    is_named, "rule 3", f"{entry} is in no state, and nobody was told."
                )
                notes.owner = None
            elif block := run.source.block(entry.label):
                notes.aliases, notes.has_teardown = frozenset([block.alias]), block.teardown
                notes.run, notes.needs_setup, notes.has_key = None, False, bool(block.count)

    def updates(self, stack, entry, size):
        self._ledger.world.trace(f"  {stack} updates {entry}")
        notes = self._ledger.notes[entry]
        is_undoing = size == entry.written_size != entry.size
        text = f"{stack} undoes the drift of {entry} although healing is off."
        self._ledger.require(
            notes.may_be_undone or not is_undoing or self._is_racing(stack), "drift", text
        )
        notes.may_be_undone = False

    def _allow_undoing(self, stack):
        for entry, notes in self._ledger.objects(stack, with_gone=True):
            notes.may_be_undone |= entry.has_vanished or entry.size != entry.written_size

    def _is_racing(self, stack):
        """Whether something changed outside after the run had begun to look."""
        return self._ledger.outside_changed_at >= self._ledger.current_run(stack).started

    def _judge_losses(self, run):
        """Notes the objects that this apply may make again, or drop from the state."""
        stack, account = run.stack, self._ledger.account(run.job)
        for entry, notes in self._ledger.notes.items():
            is_ours = notes.owner == self._ledger.owner(stack)
            is_missed = not is_ours or entry.account not in ("", account) or entry.has_vanished
            if run.approvers and is_missed and environment_of(entry.label) == environment_of(stack):
                notes.may_be_lost = True
        # Other credentials cannot be told from a few objects that have vanished.
        remote = [e for e, _ in self._ledger.objects(stack) if not e.is_disposable]
        hidden = [entry for entry in remote if entry.account != account]
        stored = self._ledger.stored_ids(stack) if hidden else ()
        missed = [entry for entry in hidden if entry.id in stored]
        if "credentials" in self._ledger.world.features and (
            len(missed) < 2 or len(missed) < len(remote)
        ):
            for entry in hidden:
                self._ledger.notes[entry].may_be_lost = True

    def created(self, stack, entry):
        self._ledger.world.trace(f"  {stack} creates {entry}")
        run = self._ledger.current_run(stack)
        block = run.source.block(entry.label)
        for other, notes in self._ledger.notes.items():
            if other.label != entry.label or notes.owner is None or notes.is_deposed:
                continue
            is_ours = notes.owner == self._ledger.owner(stack)
            is_same_address = bool(notes.aliases & {block.alias})
            if other.gone_at is not None:
                is_followed = not block.moved_from or notes.has_key == bool(block.count)
                if other.has_vanished and is_ours and is_same_address and is_followed:
                    self._check_recreation(run, other, block)
            elif not is_ours and (run.approvers or not self._is_recognizable(notes, run)):
                notes.may_be_lost = True
            elif not notes.may_be_lost:
                is_free = other.is_disposable and not (notes.has_teardown or notes.held_by)
                is_replaced = (
                    is_ours and other.account == entry.account and (notes.may_go or is_free)
                )
                self._ledger.require(is_replaced, "rule 3", f"{stack} makes {other} a second time.")
                notes.is_deposed = is_same_address
        self._ledger.notes[entry] = Notes(
            self._ledger.owner(stack),
            frozenset([block.alias]),
            block.teardown,
            block.setup,
            run,
            bool(block.count),
        )

    def _is_recognizable(self, other, run):
        """A moved folder can be told only if it has kept its addresses, and has no objects yet."""
        is_new = all(notes.run is run for _, notes in self._ledger.objects(run.stack))
        old = [(e, notes) for e, notes in self._ledger.notes.items() if notes.owner == other.owner]
        blocks = [(run.source.block(entry.label), notes.aliases) for entry, notes in old]
        is_same = all(b and aliases & {b.alias, *b.moved_from} for b, aliases in blocks)
        return other.owner == "lost" or (is_same and is_new)

    def _check_recreation(self, run, vanished, block):
        notes = self._ledger.notes[vanished]
        earlier = [s.block(vanished.label) for s, _ in self._ledger.last_applied[notes.owner]]
        if not notes.run and all(each and each.protect for each in (block, *earlier)):
            text = f"{vanished} has prevent_destroy, and is made again empty."
            self._ledger.require(
                notes.may_be_lost or vanished.gone_at >= run.started, "protected", text
            )
        if all(earlier) and not (notes.may_go or notes.run or vanished.gone_at >= run.started):
            text = f"{vanished} is made again although healing is off."
            self._ledger.require(notes.may_be_undone, "drift", text)
        notes.owner = None
