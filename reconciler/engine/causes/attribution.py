"""Gives each change of a plan its cause.

Mostly one kind of difference reaches a change, and that is its cause. Where the source and
something else both reach it, the revision is planned again against the objects and data as the
last apply left them. The change is the commit's only if that plan makes the very same change.

That cannot be done for what has no earlier value on record, such as a secret, or the result that an
edited data source would have given without the edit. Such changes are named as uncertain, and the
caller may settle them by planning the revision last applied.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import structs

from reconciler.engine.causes.accounts import redirected
from reconciler.engine.causes.baseline import Declarations, Inputs
from reconciler.engine.causes.tracing import Difference, Trace, is_uncertain, needs_repair
from reconciler.engine.comparing import at_path, differs, digest, reverts
from reconciler.engine.graph.nodes import ProviderNode
from reconciler.engine.plan import (
    DISPOSABLE_TYPES,
    Action,
    Cause,
    Change,
    DriftKind,
    Plan,
    PlanMode,
)
from reconciler.engine.planning.data_sources import stored_value
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.planner import Planner
from reconciler.engine.planning.refresh import Refresh
from reconciler.engine.walk.context import EngineCache
from reconciler.engine.walk.state_index import StateIndex
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import AttributePath, DiagnosticError
from reconciler.language.values import Value, has_unknown, identical, unmark, unmark_deep
from reconciler.state.model import Baseline, ObjectKey, Records, Snapshot

_BY_PRECEDENCE = {
    Difference.OPERATOR: Cause.OPERATOR,
    Difference.DATA | Difference.OUTSIDE: Cause.DATA,
    Difference.DRIFT: Cause.DRIFT,
    Difference.REPAIR: Cause.REPAIR,
}
_OF_REVISION = Difference.SOURCE | Difference.CLOCK
_KEPT_TRAILERS = 100


def with_causes(plan: Plan, draft: Draft, declarations: Declarations) -> Plan:
    """Also gives the plan the baselines to record when its apply starts and when it succeeds."""
    stored, options = plan.snapshot.records.baseline, plan.options
    inputs = Inputs(draft, declarations)
    old = draft.last_check.updated(stored, inputs.baseline)
    trailers = tuple(dict.fromkeys([*old.trailers, *options.trailers]))[-_KEPT_TRAILERS:]
    providers, elsewhere = inputs.baseline.providers, redirected(draft, old, inputs.baseline)
    if elsewhere and (options.snoozed or not options.heal_drift):
        # The state keeps the objects that read as gone, so the records keep where they were.
        providers = {**providers, **old.providers}
    new = unfinished = structs.replace(inputs.baseline, trailers=trailers, providers=providers)
    pending = plan.pending
    is_partial = options.is_targeted or options.mode is not PlanMode.NORMAL
    changes, uncertain = plan.changes, frozenset[ObjectKey]()
    if pending or is_partial:
        finder = _CauseFinder(draft, old, inputs)
        caused = {c.key: structs.replace(c, cause=finder.cause_of(c)) for c in pending}
        changes = list((draft.changes | caused).values())
        uncertain = frozenset(finder.uncertain)
        unfinished = _unfinished(plan, old, new, caused, has_new_data=bool(draft.changed_data))
        new = structs.replace(unfinished, causes=old.causes) if is_partial else new
    is_outdated = structs.replace(new, time=stored.time) != stored and not is_partial
    seen = plan.seen
    if is_outdated and options.is_check and _is_complete(stored, new):
        is_outdated, seen = False, (*seen, *draft.last_check.of_baseline(stored, new))
    gone = [found for found in plan.outside_changes if found.kind is DriftKind.DELETED]
    concerned = {change.provider for change in pending} | {found.provider for found in gone}
    return structs.replace(
        plan,
        changes=changes,
        records=structs.replace(plan.records, baseline=unfinished),
        baseline=new,
        uncertain=uncertain,
        redirected=elsewhere,
        provider_blocks=inputs.of_providers(concerned),
        needs_apply=plan.needs_apply or is_outdated,
        seen=seen,
    )


def _is_complete(stored: Baseline, new: Baseline) -> bool:
    """Whether it is that of a finished apply. It may then differ by what that apply wrote."""
    has_source = bool(stored.source) and "" not in stored.source.values()
    return has_source and not stored.causes and stored.trailers == new.trailers


def change_id(change: Change, key: bytes) -> str:
    """The same in the plans of two revisions, if both destroy or both write the same object."""
    return digest(_cause_key(change), key=key)


def undoing_drift(plan: Plan, changes: Iterable[Change]) -> Iterator[Change]:
    """Those that put an object back as it was before it changed outside.

    An apply that failed has stored the drift, so then only its note in the records shows this.
    """
    drift, noted = {found.key: found for found in plan.drift}, plan.snapshot.records.baseline.causes
    for change in changes if drift or noted else ():
        if noted and _undo_key(change) in noted:
            yield change
        elif found := drift.get(change.key):
            sides = map(unmark_deep, (found.stored, found.found, change.after))
            if change.action is Action.CREATE or reverts(*sides):
                yield change


def _unfinished(
    plan: Plan,
    old: Baseline,
    new: Baseline,
    changes: Mapping[ObjectKey, Change],
    has_new_data: bool,
) -> Baseline:
    """Stands while some objects are of the old revision and some of the new one.

    Each declaration that differs between them stays edited, whichever revision comes next. The
    apply stores the new data and the drift, so what those caused could not be found again, nor
    what a commit caused by way of a data source.
    """
    names = sorted({*old.source, *new.source})
    source = {n: new.source[n] if old.source.get(n) == new.source.get(n) else "" for n in names}
    causes = {
        _cause_key(change): change.cause.value
        for change in changes.values()
        if change.cause and change.cause is not Cause.REPAIR
        if has_new_data or change.cause is not Cause.COMMIT
    }
    causes |= {_undo_key(c): Cause.DRIFT.value for c in undoing_drift(plan, changes.values())}
    return structs.replace(
        new, source=source, providers={**old.providers, **new.providers}, causes=causes
    )


def _cause_key(change: Change) -> str:
    """It follows an object through a move, and does not pass to the one that replaces it."""
    identity = unmark(at_path(change.before, ("id",)))
    name = identity if isinstance(identity, str) else ""
    address = change.moved_from or change.address
    return digest(change.action.destroys, str(address), change.key.deposed, name)


def _undo_key(change: Change) -> str:
    return f"{_cause_key(change)} undoes drift"


class _CauseFinder:
    def __init__(self, draft: Draft, old: Baseline, inputs: Inputs) -> None:
        self._draft, self._old, self._new = draft, old, inputs.baseline
        self._trace = Trace(draft, old, inputs)
        self.uncertain: set[ObjectKey] = set()

    def cause_of(self, change: Change) -> Cause:
        options = self._draft.options
        if options.mode is not PlanMode.NORMAL or change.request:
            return Cause.OPERATOR
        cause = self._traced(change)
        return Cause.OPERATOR if cause is Cause.COMMIT and options.is_rollback else cause

    def _traced(self, change: Change) -> Cause:
        if change.action in (Action.NO_OP, Action.FORGET):
            return Cause.COMMIT  # Only a `moved`, `import` or `removed` block asks for these.
        found = self._trace.changes.get(change.key)
        if found is not None and Difference.OPERATOR in found:
            return Cause.OPERATOR
        if remembered := self._old.causes and self._old.causes.get(_cause_key(change)):
            return Cause(remembered)
        if found is None:
            return self._of_deleted_block(change)
        likeliest = self._likeliest(change, found & ~Difference.UNCERTAIN)
        if is_uncertain(found):
            return self._settled(change, likeliest)
        is_by_clock = Difference.CLOCK in found and change.address.type in DISPOSABLE_TYPES
        is_edit = likeliest is Cause.COMMIT and not is_by_clock
        if is_edit and change.needs_care and self._may_have_changed_outside:
            # The edit calls for it by itself, but may also have cut the way from another reason.
            return Cause.DATA if self._is_by_commit(change) is False else Cause.COMMIT
        return likeliest

    @cached_property
    def _may_have_changed_outside(self) -> bool:
        """Whether the revision last applied might find anything to do now."""
        draft, old = self._draft, self._old
        keys = draft.state_index.objects
        read_before = {key.address.block for key in keys if key.address.mode is Mode.DATA}
        return bool(
            read_before.difference(draft.walk.graph.resources)
            or read_before & draft.changed_data
            or old.outside.items() - self._new.outside.items()
            or draft.prior.outside
            or old.time
        )

    def _is_by_commit(self, change: Change) -> bool | None:
        """What a plan of the revision last applied has told. If none has, it is asked for."""
        key = self._draft.walk.context.stack.digest_key
        answer = self._draft.options.by_commit.get(change_id(change, key))
        if answer is None:
            self.uncertain.add(change.key)
        return answer

    def _settled(self, change: Change, likeliest: Cause) -> Cause:
        """A doubt never lets an object go on the commit's account, if it would be missed."""
        if (is_commit := self._is_by_commit(change)) is None:
            is_commit = likeliest is Cause.COMMIT and not change.needs_care
        if is_commit:
            return Cause.COMMIT
        return Cause.DATA if likeliest is Cause.COMMIT else likeliest

    def _likeliest(self, change: Change, found: Difference) -> Cause:
        if needs_repair(change, self._draft) and not found & ~(Difference.REPAIR | _OF_REVISION):
            return Cause.REPAIR
        if self._is_commit(change, found):
            return Cause.COMMIT
        return next((cause for kind, cause in _BY_PRECEDENCE.items() if found & kind), Cause.DATA)

    def _of_deleted_block(self, change: Change) -> Cause:
        """If the last revision did not have the block either, someone else added the object."""
        block = (change.moved_from or change.address).block
        if needs_repair(change, self._draft):
            return Cause.REPAIR
        if change.block_gone and self._old.source and block not in self._old.source:
            return Cause.DRIFT
        return Cause.COMMIT

    def _is_commit(self, change: Change, found: Difference) -> bool:
        """What may hold data is never destroyed on the commit's account for the clock alone."""
        holds_data = change.action.destroys and change.address.type not in DISPOSABLE_TYPES
        if not found & (Difference.SOURCE if holds_data else _OF_REVISION):
            return False
        if not found & ~_OF_REVISION:
            return True
        return Difference.OUTSIDE not in found and change.key in self._same_in_isolation

    @cached_property
    def _same_in_isolation(self) -> set[ObjectKey]:
        """The changes that this revision would make just so if nothing else had happened."""
        try:
            isolated = _IsolatedPlanner(self._draft, self._old, self._trace).plan().changes
        except DiagnosticError:
            return set()
        same: set[ObjectKey] = set()
        differing_blocks = _new_data(self._draft, self._trace)
        for node in self._draft.walk.graph.resources.values():
            # Two unknown values are the same only if all that they may come from is.
            trusts_unknowns = node.upstream.isdisjoint(differing_blocks)
            for changes in self._draft.pending.get(node.id, {}).values():
                for change in changes:
                    has_same_triggers = same.issuperset(map(ObjectKey, change.triggered_by))
                    other = isolated.get(change.key)
                    if other and has_same_triggers and _is_same(change, other, trusts_unknowns):
                        same.add(change.key)
                    else:
                        differing_blocks.add(node.id)
        return same


class _IsolatedPlanner(Planner):
    """Plans without a refresh, with no object tainted, and with the data that the state has."""

    def __init__(self, draft: Draft, old: Baseline, trace: Trace) -> None:
        context, state = draft.walk.context, draft.state_index.snapshot.state
        moved_from = draft.state_index.moved_from
        seen = {
            key._replace(address=moved_from.get(key.address, key.address)): stored
            for key, stored in draft.prior.last_seen.items()
        }
        objects = {
            key: structs.replace(stored, tainted=False) if stored.tainted else stored
            for key, stored in {**state.objects, **seen}.items()
        }
        snapshot = Snapshot(structs.replace(state, objects=objects), Records(), "")
        time = old.time or context.environment.plan_time
        context = structs.replace(
            context,
            # The real plan has collected the paths that the arguments name.
            stack=structs.replace(context.stack, source_root=None),
            cache=EngineCache(decoded=dict(draft.prior.unrefreshed), secrets=context.cache.secrets),
            environment=structs.replace(context.environment, plan_time=time, paths_read=set()),
        )
        options = structs.replace(draft.options, refresh=False, replace=(), requests=(), seen=())
        refresh = Refresh(context, snapshot, options)
        refresh.reuse_answers(draft.prior.refresh)
        super().__init__(context, StateIndex(snapshot, context.graph), options, refresh)
        self.configured = draft.walk.configured
        self.draft.ephemeral_values = draft.ephemeral_values
        new_data = _new_data(draft, trace)
        for read in draft.data:
            stored = draft.prior.before(read.key)
            is_new = read.address.block in new_data
            earlier = stored_value(stored, read.schema) if stored and is_new else None
            self.draft.given_data[read.key] = read.after if earlier is None else earlier

    async def configure(self, node: ProviderNode) -> None:
        """The providers stay as the real plan configured them, since old credentials may fail."""


def _new_data(draft: Draft, trace: Trace) -> set[str]:
    """The data sources that read differently for some other reason than the revision."""
    others = ~(_OF_REVISION | Difference.UNCERTAIN)
    return {b for b in draft.changed_data if trace.passed_on.get(b, Difference.NONE) & others}


def _is_same(change: Change, other: Change, trusts_unknowns: bool) -> bool:
    def outline(each: Change) -> tuple[object, ...]:
        return each.action, each.reason, each.triggered_by, _deciding_paths(each)

    return outline(change) == outline(other) and all(
        identical(_at(change.before, path), _at(other.before, path))
        and identical(after := _at(change.after, path), _at(other.after, path))
        and (trusts_unknowns or not has_unknown(after))
        for path in _deciding_paths(change)
    )


def _deciding_paths(change: Change) -> list[AttributePath]:
    """The attributes that make an update or a replacement necessary."""
    before, after = unmark_deep(change.before), unmark_deep(change.after)
    if change.action is Action.UPDATE and isinstance(before, dict) and isinstance(after, dict):
        return [(name,) for name in after if differs(before[name], after[name])]
    return list(change.replace_paths)


def _at(value: Value, path: AttributePath) -> Value:
    return unmark_deep(at_path(value, path))
