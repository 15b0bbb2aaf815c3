"""Rules for approvals, people who approve, commands without the right, and the audit trail."""

from reconciler.daemon.control.errors import ForbiddenError, NotFoundError
from reconciler.daemon.history import RunQuery
from reconciler.daemon.rights import Caller
from reconciler.daemon.status import Role
from tests.simulation.checking.access import RULES, Access
from tests.simulation.kernel import kernel
from tests.simulation.steps.commands import pending_plan, stack_of
from tests.simulation.steps.table import ENVIRONMENT, THEMES, Theme, step
from tests.simulation.world import operator

THEMES.append(
    Theme(
        "require-approvals approve-as settings:mode=approve block reject intrude audit kill",
        {"protect": 0.3, "trailer": 0.4},
    )
)
_PEOPLE = {"ada": "ada", "bo": "bo", "bo-laptop": "bo", "cy": "cy"}
"""The holder of each token. Ada is the author of every commit."""
_APPROVERS = ("ada,cy", "bo", "bo,bo-laptop", "bo,cy")


@step("settings", 0.5, ENVIRONMENT, (*RULES, "none"))
def require_approvals(world, environment, rule):
    world.change_settings(environment, approvals=RULES.get(rule))


@step("command", 3, ENVIRONMENT, _APPROVERS, ("0", "0", "2", "30"), needs="require-app")
def approve_as(world, environment, tokens, pause):
    for token in tokens.split(","):
        if plan := pending_plan(world, shown := stack_of(world, environment, "held")):
            world.checker.approves(shown.name, plan, token)
            world.checker[Access].approves(shown, plan, token, _PEOPLE[token])
            caller = operator(token, f"{_PEOPLE[token]}@example.com")
            world.ask(lambda control, n=shown.name, p=plan: control.approve(n, p.id), caller)
            kernel.run(float(pause))


@step("command", 0.5, ENVIRONMENT, ("approve", "resume", "accept", "sync"), ("reader", "stranger"))
def intrude(world, environment, command, who):
    """The checker is not told, so any effect of the command breaks one of the rules."""
    if shown := stack_of(world, environment, "held", "paused", "stalled"):
        name, reason = shown.name, f"try {len(world.log)}"

        def attempt(control):
            try:
                return {
                    "approve": lambda: control.approve(name, shown.plan_id, reason),
                    "resume": lambda: control.resume(name, reason=reason),
                    "accept": lambda: control.resume(name, accept=True, reason=reason),
                    "sync": lambda: control.sync(name, reason),
                }[command]()
            except (ForbiddenError, NotFoundError):
                world.checker[Access].denied.add((who, command, reason))
                raise

        answer = world.ask(attempt, Caller(who, Role.READ_ONLY if who == "reader" else None))
        world.checker.ledger.require(not answer, "rights", f"A {who} could {command} {name}.")


@step("command", 1, needs="approve|intrude")
def audit(world):
    if entries := world.ask(lambda control: control.audit(RunQuery(), 1000)):
        world.checker[Access].check_trail(entries)
