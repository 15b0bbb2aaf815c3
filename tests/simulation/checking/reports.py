"""What the daemon says is true: rules 4 and 8."""

from unittest.mock import ANY

from tests.simulation.checking.ledger import CHECK_SECONDS
from tests.simulation.checking.prediction import Known, predict
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import DEADLINE, environment_of


class Reports:
    def __init__(self, ledger):
        self._ledger = ledger
        self.has_hung = set()
        self._checked_from = {}

    def check_status(self, run, shown):
        ledger = self._ledger
        self._check_timeliness(run, shown)
        is_current = (
            ledger.data_changed_at < run.started and ledger.account_changed_at < run.checked
        )
        if shown.status == "synced" and is_current:
            objects, outside = ledger.moment(run.stack, run.job)
            outside["deadline"] = run.moments[0][1]["deadline"]
            source = ledger.source(run.stack, shown.synced_revision, run.job)
            left = predict(source, self._excusing_drift(run, objects), outside, certain=True)
            labels = sorted({*left.writes, *(entry.label for entry in left.destroys)})
            is_exact = outside["deadline"] == run.moments[-1][1]["deadline"]
            text = f"{run.stack} says synced, with {labels} to change."
            ledger.require(not (labels and is_exact), "rule 4", text)

    def _excusing_drift(self, run, objects):
        """An object that has changed since it was last checked or read may have any value."""
        excused = {
            entry: Known(entry, ANY, ANY, notes.aliases, False, notes.has_key)
            for entry, notes in self._ledger.objects(run.stack, with_gone=True)
            if notes.drifted_at >= run.read.get(entry, run.checked) and not notes.is_deposed
            if entry.gone_at is None or entry.has_vanished
        }
        return [*(known for known in objects if known.entry not in excused), *excused.values()]

    def _check_timeliness(self, run, shown):
        """Rule 8. A stack that has hung itself is checked less often for a while."""
        environment = environment_of(run.stack)
        is_unchecked = not self._ledger.world.settings[environment].checks
        if shown.status in ("paused", "orphaned") or environment in self.has_hung or is_unchecked:
            self._checked_from[run.stack] = kernel.now
        started = max(host.started for host in self._ledger.world.hosts)
        since = max(run.started, started, self._checked_from.get(run.stack, 0))
        is_exempt = not self._ledger.world.repository.is_reachable
        is_timely = kernel.now - since < 2 * CHECK_SECONDS
        self._ledger.require(is_timely or is_exempt, "rule 8", f"{run.stack} is no longer checked.")

    def has_time_mattered(self, since):
        is_used = any(run.source.uses("deadline") for run in self._ledger.last_run.values())
        return is_used and since <= DEADLINE + 1 <= kernel.now

    def can_be_planned(self, stack):
        if (run := self._ledger.last_run.get(stack)) is None:
            return True
        shown = self._ledger.world.summaries().get(stack)
        if shown and "Cycle in the order of changes" in shown.reason:
            return False  # As in OpenTofu, some edits of create_before_destroy need two commits.
        source = self._ledger.source(stack, self._ledger.world.repository.tip.id, run.job)
        objects, outside = self._ledger.moment(stack, run.job)
        destroys = predict(source, objects, outside, certain=False).destroys
        return not (
            any(folder.is_broken for folder in source.folders.values())
            or (source.uses("upstream") and outside["upstream"] is None)
            or any((block := source.block(entry.label)) and block.protect for entry in destroys)
        )
