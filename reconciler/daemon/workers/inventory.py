"""Describes a stack's state to the main process. An unchanged object is described only once."""

from __future__ import annotations

import hmac
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from reconciler.daemon.stack_status import StateSummary
from reconciler.daemon.views import Inventory, OutputView, ResourceView, object_id
from reconciler.daemon.workers.messages import InventoryUpdate, Job
from reconciler.daemon.workers.object_bodies import Schemas, object_body
from reconciler.engine.secret_index import BEGINNING, SHORTEST
from reconciler.engine.secrets import Secrets
from reconciler.engine.unescaping import reduced, searchable
from reconciler.language.addresses import Mode
from reconciler.language.plain import dumps, to_plain
from reconciler.reports.state_text import learn_secrets, shown_output
from reconciler.reports.values import value_text
from reconciler.state.model import NO_RECORD, ObjectKey, Snapshot, State, removed, rewritten

_FORMAT = 1


def summarize_state(snapshot: Snapshot, backend: str, key: bytes) -> StateSummary:
    state = snapshot.state
    modes = map(attrgetter("address.mode"), state.objects)
    managed = list(compress(state.objects.values(), map(Mode.MANAGED.__eq__, modes)))
    outputs = {name: to_plain(output.value) for name, output in sorted(state.outputs.items())}
    return StateSummary(
        backend=backend,
        lineage=state.lineage,
        serial=state.serial,
        version=snapshot.version,
        managed=len(managed),
        tainted=sum(map(attrgetter("tainted"), managed)),
        unsettled=len(snapshot.unsettled),
        outputs=hmac.digest(key, dumps(outputs), "sha256").hex()[:20],
        inventory_format=_FORMAT,
    )


class InventoryBuilder:
    """Belongs to one engine, whose secrets it adds to."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._last: Snapshot | None = None
        self._known = frozenset[str]()
        """The secrets as they were at the last call, and their digest."""
        self._digest = 0
        self._views: dict[ObjectKey, ResourceView] = {}
        """In the order of their addresses. Empty until the first update."""
        self._outputs: Sequence[OutputView] | None = None
        """As they were last sent. None if the list has to be sent again in any case."""
        self._texts: dict[ObjectKey, str] = {}
        """Each object as it is searched for new secrets. Empty until the first search."""

    def follow(
        self, snapshot: Snapshot, schemas: Schemas, job: Job
    ) -> tuple[StateSummary, InventoryUpdate | None]:
        """The main process stores an update together with its summary, and names that summary in
        the next job. If it names another, as after a dropped run, it is sent everything."""
        last, self._last = self._last, snapshot
        if not (last and _is_summary_of(job.state, last) and last.encrypted == snapshot.encrypted):
            last, self._views = None, {}
        objects, is_stored = snapshot.state.objects, _is_summary_of(job.state, snapshot)
        unseen = set(objects) if not last else set() if is_stored else _changed(snapshot, last)
        learn_secrets(
            State(objects={key: objects[key] for key in unseen}, outputs=snapshot.state.outputs),
            self._secrets,
        )
        changed = set() if is_stored else unseen
        exposed, is_in_outputs = set[ObjectKey](), False
        for key in unseen if self._texts else ():
            self._texts.pop(key, None)
        if new := self._new_secrets(job):
            exposed, is_in_outputs = self._holding(new, snapshot, changed)
        summary = job.state if is_stored else summarize_state(snapshot, snapshot.backend, job.key)
        summary = replace(summary, masked=self._digest)
        if is_stored and not (exposed or is_in_outputs):
            return summary, None
        base = snapshot if is_stored else last
        if exposed or is_in_outputs:
            self._outputs = None
        return summary, self._update(snapshot, base, changed | exposed, schemas)

    def _new_secrets(self, job: Job) -> Callable[[str], bool] | None:
        """Gives a test for the secrets that the stored inventory may have been made without."""
        are_known_masked = self._known and job.state.masked == self._digest
        new = frozenset[str]()
        if self._secrets.count != len(self._known):
            known, self._known = self._known, self._secrets.texts
            for text in (new := self._known - known):
                digest = hmac.digest(job.key, text.encode(errors="replace"), "sha256")
                self._digest ^= int.from_bytes(digest[:4])
        if job.state.masked == self._digest or not self._known:
            return None
        secrets, whole = self._secrets, False
        if are_known_masked:
            # Secrets often begin alike, as ARNs do, and only what goes beyond that is new.
            starts = [self._secrets.first_new.get(text) for text in new if len(text) > BEGINNING]
            whole = all(starts)
            (secrets := Secrets()).learn_given([*new, *filter(None, starts)], {})
        short = {reduced(text) for text in secrets.texts if len(text) < SHORTEST}
        return lambda form: any(one in form for one in short) or secrets.may_be_in(form, whole)

    def _holding(
        self, has_secret: Callable[[str], bool], now: Snapshot, skipped: set[ObjectKey]
    ) -> tuple[set[ObjectKey], bool]:
        """Gives the objects that may have a new secret, and whether the outputs may."""
        known, keys = self._texts, now.state.objects.keys() - skipped
        texts = self._texts = {key: known.get(key) or _searchable(key, now) for key in keys}
        # As a rule, a new secret is in no other object, and one search shows that.
        is_in_any = has_secret(" ".join(texts.values()))
        exposed = {key for key, text in texts.items() if has_secret(text)} if is_in_any else set()
        outputs = dumps([to_plain(output.value) for output in now.state.outputs.values()])
        return exposed, has_secret(searchable(outputs.decode()))

    def _update(
        self, now: Snapshot, base: Snapshot | None, changed: set[ObjectKey], schemas: Schemas
    ) -> InventoryUpdate:
        objects, secrets = now.state.objects, self._secrets
        before = base.state.objects if base else {}
        added = {key for key in changed if key not in before}
        gone = removed(objects, before) if len(before) + len(added) > len(objects) else set()
        bodies: dict[str, bytes | None] = {object_id(str(key)): None for key in gone}
        for key in changed:
            bodies[object_id(str(key))] = object_body(key, now, schemas, secrets)
        if not self._views:
            self._outputs = None
            added = changed = set(objects)
        is_same_list = self._list(now.state, changed, gone, is_reordered=bool(added))
        outputs = [
            OutputView(
                name,
                "(encrypted)" if now.encrypted else value_text(shown_output(output, secrets)),
                output.sensitive,
            )
            for name, output in sorted(now.state.outputs.items())
        ]
        view = None
        if not is_same_list or outputs != self._outputs:
            view = msgspec.json.encode(Inventory(tuple(self._views.values()), tuple(outputs)))
        self._outputs = outputs
        return InventoryUpdate(view, bodies, is_whole=base is None)

    def _list(
        self, state: State, changed: set[ObjectKey], gone: set[ObjectKey], is_reordered: bool
    ) -> bool:
        """Updates the list of objects, and returns whether it is still the same."""
        views, is_same = self._views, not gone
        for key in gone:
            views.pop(key, None)
        for key in changed:
            item, address = state.objects[key], self._secrets.redact_keys(str(key.address))
            about = key.address.block, item.dependencies, item.tainted, key.deposed
            view = ResourceView(address, *about)
            is_same = is_same and views.get(key) == view
            views[key] = view
        if is_reordered:
            order = sorted(views.items(), key=lambda one: (one[0].address.order, one[0].deposed))
            self._views = dict(order)
        return is_same


def _searchable(key: ObjectKey, snapshot: Snapshot) -> str:
    teardown = snapshot.records.objects.get(key, NO_RECORD).teardown
    steps = teardown and [step.arguments for step in teardown.provisioners]
    return searchable(dumps([str(key), snapshot.state.objects[key].attributes, steps]).decode())


def _is_summary_of(summary: StateSummary, snapshot: Snapshot) -> bool:
    seen = summary.version, summary.backend, summary.inventory_format
    return seen == (snapshot.version, snapshot.backend, _FORMAT)


def _changed(now: Snapshot, base: Snapshot) -> set[ObjectKey]:
    """The objects that are new, or differ in themselves or in their records."""
    objects = now.state.objects
    changed = set(_differing(objects, base.state.objects))
    records, old_records = now.records.objects, base.records.objects
    if records is not old_records:
        keys = [*_differing(records, old_records), *removed(records, old_records)]
        changed.update(key for key in keys if key in objects)
    return changed


def _differing(new: Mapping[ObjectKey, object], old: Mapping[ObjectKey, object]) -> list[ObjectKey]:
    """Equal objects are other Python objects if the state was read anew."""
    return [key for key in rewritten(new, old) if new[key] != old.get(key)]
