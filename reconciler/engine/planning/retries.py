"""Plans the next try for an object whose creation-time provisioners did not all succeed.

Terraform replaces such an object and skips its teardown. A daemon that retries by itself would
leak whatever each try had set up, so it keeps the object and resumes its provisioning. The object
is planned as if it were not tainted, and the resumption is an update of it.
"""

from __future__ import annotations

from enum import Enum, auto

from msgspec import structs

from reconciler.configuration.model import When
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.plan import DISPOSABLE_TYPES, Action, Change
from reconciler.engine.planning.draft import Draft
from reconciler.engine.teardown.recording import listed
from reconciler.engine.walk.expansion import Names
from reconciler.engine.walk.provisioner_scope import provisioner_scope
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.language.values import UNKNOWN
from reconciler.state.model import ObjectKey


class Retry(Enum):
    """Why an object's provisioning is resumed."""

    SAME_REVISION = auto()
    NEW_REVISION = auto()


def retry_of(draft: Draft, node: ResourceNode, key: ObjectKey) -> Retry | None:
    """None if there is nothing to resume, or if the object is to be replaced instead."""
    record = draft.prior.records.get(key)
    if record is None or record.provisioned is None or not draft.options.resume_provisioning:
        return None
    if not draft.provisioner_digests.is_new_revision(record):
        return Retry.SAME_REVISION
    is_disposable = key.address.type in DISPOSABLE_TYPES
    may_replace = is_disposable and not node.resource.lifecycle.prevent_destroy
    return None if may_replace else Retry.NEW_REVISION


def resuming(
    draft: Draft, node: ResourceNode, module: ModuleScope, names: Names, change: Change
) -> Change:
    """Adds the unfinished provisioners to the change, unless it replaces the object anyway."""
    if change.action.creates:
        return change
    address = change.address
    sibling = draft.prior.decoded.get(ObjectKey(address._replace(key=awaited_key(node))))
    awaited = sibling.value if sibling else UNKNOWN
    scope = provisioner_scope(node, module, address.key, names, change.after, awaited)
    finished = draft.provisioner_digests.count_finished(
        node, scope, draft.prior.records[change.key]
    )
    remaining = listed([step.recorded for step in node.body.at_create[finished:]], When.CREATE)
    return structs.replace(change, action=Action.UPDATE, provisioners=remaining, resumes=True)
