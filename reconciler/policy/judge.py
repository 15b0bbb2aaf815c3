"""Plan in, verdict out.

A denial comes first, and nothing lifts it. Then come holds, which an approval of this very plan
lifts. Windows come last, so an approval can be given while they are closed.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from reconciler.engine.plan import Change, Plan
from reconciler.language import addresses
from reconciler.policy import wording
from reconciler.policy.duplicates import duplicate_guards
from reconciler.policy.globs import Globs, names_of
from reconciler.policy.guards import firm_guards, liftable_guards
from reconciler.policy.model import (
    Decision,
    Effect,
    Finding,
    Mode,
    Policy,
    PolicyContext,
    RuleAction,
    Verdict,
)
from reconciler.policy.plan_id import plan_id
from reconciler.policy.rules import Rules, held_by_default
from reconciler.reports.summary import has_changes


def judge(plan: Plan, policy: Policy, context: PolicyContext) -> Verdict:
    name = plan_id(plan, context)
    if policy.mode is Mode.OBSERVE:
        return Verdict(Decision.OBSERVE, name)
    visible = has_changes(plan)
    findings, ways_on = _objections(plan, policy, context, visible)
    denials = [finding for finding in findings if finding.decision is Decision.DENY]
    if policy.check and visible and not denials:
        from reconciler.policy.check import run_check

        denials += filter(None, [run_check(policy.check, plan, context)])
    if denials:
        return Verdict(Decision.DENY, name, _cleaned(denials, plan))
    if findings and context.approved != name:
        last = findings.pop()
        way_on = "\n".join(filter(None, [last.way_on, wording.approval(context, name), ways_on]))
        findings.append(structs.replace(last, way_on=way_on))
        return Verdict(Decision.HOLD, name, _cleaned(findings, plan))
    verdict = Verdict(Decision.APPLY, name, by_approval=bool(findings))
    return _within_windows(verdict, policy, context) if policy.windows and visible else verdict


def _objections(
    plan: Plan, policy: Policy, context: PolicyContext, visible: bool
) -> tuple[list[Finding], str]:
    """The findings, and the trailers to offer if those would lift them all."""
    pending = [c for c in plan.pending if c.address.mode is addresses.Mode.MANAGED]
    released = Globs(context.allowed_destroys)
    unreleased = [
        c for c in pending if c.action.destroys and not released.match(names_of(c.address))
    ]
    firm, undecided = _apply_rules(policy, pending)
    firm += firm_guards(plan, policy, pending)
    firm += duplicate_guards(plan, context.stack, context.duplicates)
    if policy.mode is Mode.APPROVE and visible:
        firm.append(Finding("mode", Decision.HOLD, "Every change to this stack needs an approval."))
    liftable = list(liftable_guards(plan, policy, context, pending, unreleased))
    risky = [
        change for change in unreleased if change in undecided and not _is_retry(change, policy)
    ]
    if risky and (held := held_by_default(plan, context, pending, risky)):
        why = "Deleting or replacing what may hold data is held by default:"
        liftable.insert(0, (wording.about("default", why, held), held))
    offer = ""
    if liftable and not firm and context.has_commits:
        offer = wording.trailers(change.address for _, changes in liftable for change in changes)
    return [*firm, *(finding for finding, _ in liftable)], offer


def _is_retry(change: Change, policy: Policy) -> bool:
    """Whether `retry.tainted` asks for this replacement, after the object's provisioner failed."""
    unfinished = change.record is not None and change.record.provisioned is not None
    return policy.replace_tainted and unfinished and change.action.replaces


def _apply_rules(policy: Policy, pending: Sequence[Change]) -> tuple[list[Finding], set[Change]]:
    """The rules' objections, and the deletes and replacements that no rule speaks of."""
    rules, undecided = Rules(policy.rules), set()
    stopped: dict[int, dict[Change, None]] = {}
    for change in pending:
        for action, index in rules.deciding(change):
            if index is None:
                if action in (RuleAction.DELETE, RuleAction.REPLACE):
                    undecided.add(change)
            elif policy.rules[index].then is not Effect.ALLOW:
                stopped.setdefault(index, {})[change] = None
    findings = []
    for index, changes in sorted(stopped.items()):
        deny = policy.rules[index].then is Effect.DENY
        why = f"Rule {index + 1} of the policy {'denies' if deny else 'holds'}:"
        way_on = "Change the configuration, or the rule. No approval lifts it." if deny else ""
        findings.append(wording.about("rule", why, list(changes), way_on, deny=deny))
    return findings, undecided


def _within_windows(verdict: Verdict, policy: Policy, context: PolicyContext) -> Verdict:
    from reconciler.policy.windows import next_open

    opens = next_open(policy.windows, context.now)
    if opens is not None and opens.timestamp() == context.now.timestamp():
        return verdict
    way_on = "They leave no opening in sight. Check them in the settings."
    way_on = f"It is applied at {opens:%Y-%m-%d %H:%M} UTC." if opens else way_on
    finding = Finding("window", Decision.WAIT, "The policy's windows are closed.", way_on)
    return structs.replace(verdict, decision=Decision.WAIT, findings=(finding,), opens_at=opens)


def _cleaned(findings: Sequence[Finding], plan: Plan) -> tuple[Finding, ...]:
    """A secret whose mark was dropped can end up in an instance's key."""
    redact = plan.secrets.redact
    return tuple(
        Finding(
            f.cause,
            f.decision,
            redact(f.message),
            redact(f.way_on),
            (*map(plan.secrets.redact_keys, f.addresses),),
        )
        for f in findings
    )
