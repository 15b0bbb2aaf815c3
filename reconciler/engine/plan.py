"""A plan: what would change, and why."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from reconciler.configuration.model import Configuration, When
from reconciler.engine.secrets import Secrets
from reconciler.language.addresses import (
    InstanceAddress,
    ProviderAddress,
    ProviderConfigAddress,
    Target,
)
from reconciler.language.diagnostics import AttributePath, Diagnostic, has_errors
from reconciler.language.values import Value, identical
from reconciler.providers.base import ProviderSchema, ResourceSchema
from reconciler.state.model import Baseline, ObjectKey, Record, Records, Snapshot, State, Teardown

DISPOSABLE_TYPES = frozenset(
    {"terraform_data", "null_resource", "local_file", "local_sensitive_file"}
)
"""Objects of these types hold no data of their own."""


class PlanMode(StrEnum):
    NORMAL = "normal"
    DESTROY = "destroy"
    REFRESH_ONLY = "refresh-only"
    IMPORT = "import"
    """Only stores the object that has `import_id`, at the address of the one target."""


class RefreshScope(StrEnum):
    ALL = "all"
    MINIMAL = "minimal"
    """Only what the changes depend on is read. The other objects are taken from the state."""
    SINCE_LAST_PLAN = "since-last-plan"
    """The same, but the others are as this engine last found them. If it has not, all are read."""


class ObjectRequest(Struct, frozen=True):
    """Asks for one object to be replaced, or to have its creation-time provisioners run again.

    The object's record gets the id together with the result, so a request is carried out once,
    however often it is planned.
    """

    id: str
    address: InstanceAddress
    is_rerun: bool = False


class PlanOptions(Struct, frozen=True, kw_only=True):
    mode: PlanMode = PlanMode.NORMAL
    targets: tuple[Target, ...] = ()
    excludes: tuple[Target, ...] = ()
    """What to leave out, with all that depends on it. Never given together with `targets`."""
    replace: tuple[InstanceAddress, ...] = ()
    import_id: str = ""
    variables: tuple[str, ...] = ()
    """The root variables to which a command gives other values than the stack's own."""
    refresh: bool = True
    refresh_scope: RefreshScope = RefreshScope.ALL
    read_local_files: bool = True
    """A preview has none of the files that the stack has written, and takes them as stored."""
    also_read: frozenset[ObjectKey] = frozenset()
    """Stored objects that a minimal refresh reads even if no change depends on them."""
    revision: str = ""
    """The daemon's name for the stack's revision. With it, the clock's calls keep their values."""
    settings: str = ""
    """A digest of the settings that are part of the revision."""
    first_planned_at: datetime | None = None
    """When the revision was first planned, if this is not its first plan."""
    settled_at: datetime | None = None
    """When the revision was planned and then applied in full, if it has been."""
    is_background: bool = False
    """Nobody waits for the plan, so its parallelism does not grow."""
    seen: tuple[str, ...] = ()
    """`Plan.seen` of the last plan that needed no apply."""
    heal_drift: bool = True
    """If not, drift is reported, and planned around as if it had not happened."""
    snoozed: frozenset[InstanceAddress] = frozenset()
    """Objects, by their addresses in the state, whose drift is treated as if healing were off."""
    requests: tuple[ObjectRequest, ...] = ()
    is_rollback: bool = False
    """A person chose this revision, so its changes are the operator's and not a commit's."""
    suspended: frozenset[InstanceAddress] = frozenset()
    """Existing objects to plan no change for. Their drift is still reported."""
    resume_provisioning: bool = False
    """Keep an object whose provisioner failed and go on from there, instead of replacing it."""
    trailers: tuple[str, ...] = ()
    """The ids of the commit trailers that this plan spends. The records keep them."""
    by_commit: Mapping[str, bool] = {}
    """For uncertain changes, by `change_id`: whether the revision last applied would not make
    them too."""

    @property
    def is_check(self) -> bool:
        """The plan looks for what has changed since a daemon's revision was applied in full."""
        return bool(self.revision and self.settled_at) and self.mode is PlanMode.NORMAL

    def heals(self, stored_at: InstanceAddress) -> bool:
        return self.heal_drift and stored_at not in self.snoozed

    @property
    def is_targeted(self) -> bool:
        return bool(self.targets or self.excludes)


class Action(StrEnum):
    NO_OP = "no-op"
    CREATE = "create"
    READ = "read"
    UPDATE = "update"
    DELETE = "delete"
    DELETE_THEN_CREATE = "delete-then-create"
    CREATE_THEN_DELETE = "create-then-delete"
    FORGET = "forget"

    def __init__(self, value: str) -> None:
        # These are attributes and not properties, since a plan reads them for every object.
        self.replaces = value in ("delete-then-create", "create-then-delete")
        self.destroys = self.replaces or value == "delete"
        self.creates = self.replaces or value == "create"


_NO_OP = Action.NO_OP
"""It is compared with every change of a plan, and an enum's attribute is slow to read."""


class Reason(StrEnum):
    """The values are those of `action_reason` in Terraform's JSON plan."""

    TAINTED = "replace_because_tainted"
    CANNOT_UPDATE = "replace_because_cannot_update"
    REQUESTED = "replace_by_request"
    TRIGGERED = "replace_by_triggers"
    NO_BLOCK = "delete_because_no_resource_config"
    WRONG_REPETITION = "delete_because_wrong_repetition"
    COUNT_INDEX = "delete_because_count_index"
    EACH_KEY = "delete_because_each_key"
    DISABLED = "delete_because_enabled_false"
    NO_MODULE = "delete_because_no_module"
    NO_MOVE_TARGET = "delete_because_no_move_target"
    CONFIG_UNKNOWN = "read_because_config_unknown"
    DEPENDENCY_PENDING = "read_because_dependency_pending"
    CHECK_NESTED = "read_because_check_nested"


class Cause(StrEnum):
    """Why a change is in a plan."""

    COMMIT = "commit"
    """Someone changed a file of the source, or a plain variable in the settings."""
    DRIFT = "drift"
    """An object changed outside."""
    DATA = "data"
    """A data source, a secret, the environment, an unpinned module or the time changed."""
    REPAIR = "repair"
    """The object is tainted or deposed."""
    OPERATOR = "operator"
    """A command asked for it."""


class PlannedProvisioner(Struct, frozen=True):
    type: str
    when: When
    source: str
    """Its arguments and connection as expressions. They may hold literal secrets: do not show."""
    recorded: bool = False
    """Comes from the teardown record, since its block is gone."""
    skipped: str = ""
    """Why it will not run, if it will not."""


class Change(Struct, frozen=True, eq=False, kw_only=True):
    key: ObjectKey
    action: Action
    provider: ProviderConfigAddress
    schema: ResourceSchema
    before: Value
    """An object with its marks, as just read, or null."""
    after: Value
    reason: Reason | None = None
    replace_paths: Sequence[AttributePath] = ()
    moved_from: InstanceAddress | None = None
    importing: str | None = None
    provisioners: Sequence[PlannedProvisioner] = ()
    """Those that this change runs or skips, in order."""
    resumes: bool = False
    """An update that also runs the object's unfinished provisioners, or does nothing but that."""
    request: str = ""
    """The id of the `ObjectRequest` that it carries out."""
    record: Record | None = None
    """The record of the existing object, as last applied."""
    teardown: Teardown | None = None
    """What its block, or a `removed` block, now says should run at a destroy."""
    block_gone: bool = False
    """The object has neither a `resource` nor a `removed` block."""
    triggered_by: tuple[InstanceAddress, ...] = ()
    """The changes that fired its `replace_triggered_by`."""
    cause: Cause | None = None
    """None if it does nothing, or if the stack has no source to tell causes by."""

    @property
    def address(self) -> InstanceAddress:
        return self.key.address

    @property
    def only_provisions(self) -> bool:
        return self.resumes and identical(self.before, self.after)

    @property
    def reruns(self) -> bool:
        """It runs all creation-time provisioners of an object that is whole, and stays so."""
        return self.resumes and bool(self.request)

    @property
    def needs_care(self) -> bool:
        """It destroys an object that may hold data, or has a teardown."""
        is_disposable = self.address.type in DISPOSABLE_TYPES
        return self.action.destroys and (self.teardown is not None or not is_disposable)

    @property
    def does_something(self) -> bool:
        return (
            self.action is not _NO_OP or self.moved_from is not None or self.importing is not None
        )


class OutputChange(Struct, frozen=True, eq=False):
    name: str
    action: Action
    before: Value
    after: Value
    """Both sides are marked as a whole where the output is sensitive."""


class DriftKind(StrEnum):
    CHANGED = "changed"
    DELETED = "deleted"


class OutsideChange(Struct, frozen=True, eq=False):
    """An object that does not read as the state has it."""

    key: ObjectKey
    kind: DriftKind
    provider: ProviderConfigAddress
    schema: ResourceSchema
    stored: Value
    found: Value
    """Null if the provider reports it gone."""
    is_drift: bool = False
    """The configuration would undo it. Ignored and computed attributes are not drift."""
    attributes: tuple[str, ...] = ()
    """The top-level attributes that drifted."""
    protected: bool = False
    """Its block has `prevent_destroy`, or had it when last applied."""


class CheckStatus(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNKNOWN = "unknown"


class CheckResult(Struct, frozen=True):
    kind: str
    """`resource`, `output_value`, `var` or `check`."""
    block: str
    instance: str
    status: CheckStatus
    messages: tuple[str, ...] = ()


class Plan(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    options: PlanOptions
    time: datetime
    configuration: Configuration
    variables: Mapping[str, Value]
    snapshot: Snapshot
    """What the backend held. The plan is stale once that changes."""
    prior: State
    """The snapshot's state after moves, imports, the refresh and data reads."""
    records: Records
    """What the records become before the first operation."""
    baseline: Baseline | None = None
    """What the records keep once every operation has succeeded, if the stack has a source."""
    uncertain: frozenset[ObjectKey] = frozenset()
    """The changes whose cause only a plan of the revision last applied can tell for sure."""
    redirected: frozenset[ProviderConfigAddress] = frozenset()
    """Providers that miss an object, and have another configuration or account than before."""
    provider_blocks: Mapping[str, str] = {}
    """For each provider that has a change or misses an object, a keyed digest of its block and of
    what that refers to in the source. Empty if the stack has no source."""
    changes: Sequence[Change]
    """One for each managed object, no-ops included, and each deferred read, in no order."""
    data: Sequence[Change] = ()
    """The data sources that were read while planning, as no-ops."""
    outputs: Sequence[OutputChange] = ()
    outside_changes: Sequence[OutsideChange] = ()
    checks: Sequence[CheckResult] = ()
    served_by: Mapping[str, str] = {}
    """For each provider address, which implementation serves it and why, in words."""
    schemas: Mapping[ProviderAddress, ProviderSchema] = {}
    is_minimal: bool = False
    """The objects that no change depends on were not read."""
    unread: Collection[ObjectKey] = ()
    """Those objects."""
    needs_apply: bool = False
    """Applying would write something, if only a record or a refreshed attribute. Once a daemon's
    revision is applied, a refreshed attribute is not enough."""
    seen: tuple[str, ...] = ()
    """Digests of the values that differ from the stored ones, and are not worth an apply."""
    paths_read: frozenset[Path] = frozenset()
    secrets: Secrets
    warnings: Sequence[Diagnostic] = ()

    @cached_property
    def pending(self) -> Sequence[Change]:
        """The changes that do something, in the order of their addresses."""
        doing = [change for change in self.changes if change.does_something]
        return sorted(doing, key=lambda change: (change.address.order, change.key.deposed))

    @property
    def drift(self) -> list[OutsideChange]:
        return [change for change in self.outside_changes if change.is_drift]


class ApplyResult(Struct, frozen=True, eq=False):
    snapshot: Snapshot
    """What the backend holds now."""
    diagnostics: Sequence[Diagnostic]
    interrupted: bool = False
    """A stop request kept some operations from starting."""

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)
