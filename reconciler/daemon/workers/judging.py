"""Asks the policy about a job's plan, with what the stack remembers of earlier holds."""

from __future__ import annotations

from datetime import UTC, datetime

from msgspec.structs import replace

from reconciler.daemon.stack_status import HoldStatus
from reconciler.daemon.workers.messages import Job
from reconciler.daemon.workers.stack_paths import is_var_file_gone, with_state_files
from reconciler.engine.causes.attribution import change_id
from reconciler.engine.plan import Cause, Plan
from reconciler.policy import releases
from reconciler.policy.model import PolicyContext
from reconciler.sources.checkout.checkout import Checkout


def bind_trailers(plan: Plan, job: Job) -> tuple[HoldStatus, list[str]]:
    """Ties the job's new trailers to the destroys in the plan. Also says which match none.

    A release ends as soon as its destroy is no longer planned.
    """
    holds, unused = job.holds, []
    if not (holds.released or holds.unbound):
        return holds, []
    if job.spec.policy.approvals:
        unused = [trailer.unused("the policy sets `approvals`") for trailer in holds.unbound]
        return replace(holds, released={}, unbound=()), unused
    if any(rename.old == job.spec.name for rename in job.duplicates.renames):
        # A release that was kept would take effect as soon as the other stack changed.
        unused = [trailer.unused("the stack may have been renamed") for trailer in holds.unbound]
        return replace(holds, released={}, unbound=()), unused
    destroys, released = releases.destroys(plan), dict(holds.released)
    # The trailer's author did not see what a command's flags or a `replace` would destroy.
    of_revision = [change for change in destroys if change.cause is not Cause.OPERATOR]
    for trailer in holds.unbound:
        # The records outlive a data directory, and with it the list of spent trailers.
        if trailer.id not in plan.snapshot.records.baseline.trailers:
            matched = releases.matching(of_revision, trailer.addresses)
            keys = [
                key for change in matched for key in releases.release_keys(change, job.stack_key)
            ]
            released |= dict.fromkeys(keys, trailer.description)
            unused += [] if matched else [trailer.unused("no planned destroy matches it")]
    planned = {key for change in destroys for key in releases.release_keys(change, job.stack_key)}
    released = {key: by for key, by in released.items() if key in planned}
    return replace(holds, released=released, unbound=()), unused


def changes_to_compare(plan: Plan, job: Job) -> tuple[str, ...]:
    """The value of `Planned.change_ids`. An uncertain cause is asked for only if it matters."""
    if job.is_earlier:
        return tuple(change_id(change, job.stack_key) for change in plan.pending)
    if not (plan.uncertain and job.may_ask_causes):
        return ()
    uncertain = [change for change in plan.pending if change.key in plan.uncertain]
    has_rules = any(rule.causes for rule in job.spec.policy.rules)
    is_first = not plan.snapshot.records.baseline.source  # Every cause is uncertain then.
    if has_rules or is_first or any(change.needs_care for change in uncertain):
        return tuple(change_id(change, job.stack_key) for change in uncertain)
    return ()


def policy_context(job: Job, tree: Checkout, holds: HoldStatus) -> PolicyContext:
    return PolicyContext(
        stack=job.spec.name,
        key=job.key,
        stack_key=job.stack_key,
        now=datetime.now(UTC),
        directory=tree.directory,
        environment=job.spec.environment,
        env_digest=job.spec.env_digest,
        held=holds.held,
        released=frozenset(holds.released),
        has_commits=job.revision.is_commit and not (job.is_pinned or job.commands),
        approved=job.approved,
        folder_gone=tree.folder_gone,
        var_file_gone=is_var_file_gone(job.spec, tree),
        duplicates=with_state_files(job.duplicates, job.spec, job.state.backend),
    )
