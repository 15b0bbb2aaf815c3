"""A held plan gets the approvals that its stack asks for, and the audit trail loses nothing."""

from collections import defaultdict

from tests.simulation.checking.check import Check
from tests.simulation.kernel import kernel

RULES = {
    "two": {"count": 2},
    "others": {"not_author": True},
    "two-others": {"count": 2, "not_author": True},
    "two-soon": {"count": 2, "expires_after": "20s"},
}
_LIFETIME_SECONDS = 20
_MESSAGE_SECONDS = 1


class Access(Check):
    def __init__(self, ledger):
        super().__init__(ledger)
        self.denied = set()
        """Who tried which command without the right, and with what reason."""
        self._given = defaultdict(dict)
        self._approvers, self._entries = set(), {}

    def approves(self, shown, plan, token, person):
        """The revision is noted if it has commits that the stack has not applied."""
        commits, newest = self.ledger.world.repository.commits, shown.revision.id
        synced = commits.get(shown.synced_revision)
        is_author = person == "ada" and not (synced and newest in synced.ancestors)
        self._given[shown.name, plan.id][token] = person, kernel.now, is_author and newest

    def apply_began(self, run):
        rules = [settings.approvals for settings in run.settings]
        if run.plan.verdict.by_approval and all(rules):
            is_met = any(len(self._people(run, rule)) >= rule.get("count", 1) for rule in rules)
            self.ledger.require(is_met, "approvals", f"{run.stack} lacks approvals for {rules}.")

    def _people(self, run, rule):
        given = self._given[run.stack, run.plan.verdict.plan_id]
        # The other steps approve as people who have no address, each time as a new one.
        people = set() if rule.get("not_author") else run.approvers - given.keys()
        for person, at, authored in given.values():
            is_old = kernel.now > at + _LIFETIME_SECONDS + _MESSAGE_SECONDS
            is_author = authored == run.job.revision.id or self.ledger.world.directory
            if not (rule.get("not_author") and is_author) and not (
                is_old and "expires_after" in rule
            ):
                people.add(person)
        return people

    def called(self, run, operation, entry):
        notes = self.ledger.notes[entry]
        if operation == "delete" and notes.held_by and not notes.is_deposed:
            is_ruled = all(settings.approvals for settings in run.settings)
            is_trailer = notes.may_go and notes.may_go.why == "trailer"
            is_wrong = is_ruled and is_trailer and not run.plan.verdict.by_approval
            self.ledger.require(not is_wrong, "approvals", f"A trailer has released {entry}.")

    def at_rest(self, run, shown):
        self._approvers |= {approval.who for approval in shown.approvals}

    def check_trail(self, entries):
        now = {entry.id: entry for entry in entries}
        for key, old in self._entries.items():
            is_kept = key in now and (old.outcome == "unknown" or now[key] == old)
            self.ledger.require(is_kept, "audit", f"An entry has changed or gone: {old}.")
        self._entries = now
        lacking = self.denied - {
            (e.who, e.action, e.reason) for e in entries if e.outcome != "done"
        }
        lacking |= self._approvers - {entry.who for entry in entries if entry.action == "approve"}
        self.ledger.require(not lacking, "audit", f"The trail lacks {lacking}.")

    def data_directory_lost(self):
        self.denied, self._approvers, self._entries = set(), set(), {}
