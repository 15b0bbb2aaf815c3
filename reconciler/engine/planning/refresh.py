"""The prior state of a plan: every stored object, decoded and then read from its provider."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, compress, groupby
from operator import attrgetter

from msgspec import structs

from reconciler.configuration.decoding import Decoder
from reconciler.engine.comparing import differs
from reconciler.engine.graph.declaring import schema_of
from reconciler.engine.graph.nodes import ProviderNode
from reconciler.engine.objects import DecodedObject, decode, encode, normalized
from reconciler.engine.plan import (
    DISPOSABLE_TYPES,
    DriftKind,
    OutsideChange,
    PlanMode,
    PlanOptions,
    RefreshScope,
)
from reconciler.engine.planning.diffing import DiffRequest, NoOpAnswer
from reconciler.engine.planning.last_check import LastCheck
from reconciler.engine.planning.observations import Observations, Reading, identity_of
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.provider_digests import provider_digests
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import Walk, located, locating_errors
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, checked
from reconciler.language.values import NULL, Null, Object, Value, has_unknown, identical
from reconciler.providers.base import (
    OutcomeUnknownError,
    Provider,
    ReadRequest,
    ReadResult,
    ResourceSchema,
)
from reconciler.state.model import Intent, ObjectKey, Record, Snapshot, StoredObject

_LOCAL_FILE_TYPES = ("local_file", "local_sensitive_file")
_TYPE, _PROVIDER = attrgetter("address.type"), attrgetter("stored.provider")


def deposed_key(key: ObjectKey) -> ObjectKey:
    return ObjectKey(key.address, os.urandom(4).hex())


class Refresh:
    """What one plan has read and what it may assume. It outlasts a draft that is made again."""

    def __init__(
        self,
        context: Context,
        snapshot: Snapshot,
        options: PlanOptions,
        earlier: Observations | None = None,
    ) -> None:
        self.observed = Observations(
            state=identity_of(snapshot),
            environment=dict(context.stack.environment),
            implementations=context.providers.implementations,
        )
        self.read: set[ObjectKey] = set()
        self.unread_types = () if options.read_local_files else _LOCAL_FILE_TYPES
        scope = options.refresh_scope
        is_usable = scope is RefreshScope.SINCE_LAST_PLAN and not snapshot.unsettled
        self.earlier = (
            earlier if is_usable and earlier and earlier.hold_for(self.observed) else None
        )
        self.is_complete = self.earlier is None and scope is not RefreshScope.MINIMAL
        """Whether every object is to be read."""
        self.is_complete |= options.mode is not PlanMode.NORMAL or not options.refresh
        self._no_ops = self.earlier.no_ops if self.earlier else {}
        self._configurations = dict(self.earlier.configurations if self.earlier else {})
        if self.earlier:
            self.observed.readings.update(self.earlier.readings)

    def read_everything(self) -> None:
        self.is_complete = True

    def reuse_answers(self, other: Refresh) -> None:
        """For a second plan that uses the very same configured providers."""
        self._no_ops = other.observed.no_ops

    def compare_providers(self, configurations: Mapping[ProviderConfigAddress, Value]) -> None:
        """Nothing that a provider said under another configuration holds."""
        for address, config in configurations.items():
            old = self._configurations.get(address, config)
            if old is not config and (has_unknown(config) or not identical(old, config)):
                self.read_everything()
                for kept in (self.read, self._no_ops, self.observed.no_ops):
                    kept.clear()
        self._configurations.update(configurations)
        self.observed.configurations = configurations

    def note(self, key: ObjectKey, reading: Reading | None) -> None:
        """A reading that is the same as the last one stays the same object."""
        readings = self.observed.readings
        if self.is_gone(key) != _is_gone(reading):
            self.read_everything()
        if reading is None:
            readings.pop(key, None)
        elif key not in readings or not _is_same(readings[key], reading):
            readings[key] = reading

    def is_gone(self, key: ObjectKey) -> bool:
        return _is_gone(self.observed.readings.get(key))

    def no_op_for(
        self, key: ObjectKey, request: DiffRequest, provider: ProviderConfigAddress
    ) -> NoOpAnswer | None:
        answer = self.observed.no_ops.get(key) or self._no_ops.get(key)
        if answer is None or answer.provider != provider or not answer.answers(request):
            return None
        self.observed.no_ops[key] = answer
        return answer

    def reuse_answer(self, key: ObjectKey, answer: NoOpAnswer) -> bool:
        """The caller knows that the request is the same. False if the answer no longer counts."""
        if (self.observed.no_ops.get(key) or self._no_ops.get(key)) is not answer:
            return False
        self.observed.no_ops[key] = answer
        return True

    def forget_answer(self, key: ObjectKey) -> bool:
        """Returns whether this plan has reused an earlier plan's answer for the object."""
        answer = self._no_ops.get(key)
        if answer is None or self.observed.no_ops.get(key) is not answer:
            return False
        del self._no_ops[key], self.observed.no_ops[key]
        return True


class PriorState:
    def __init__(
        self, walk: Walk, state_index: StateIndex, last_check: LastCheck, refresh: Refresh
    ) -> None:
        self._last_check = last_check
        self.refresh = refresh
        self.assumed: dict[ObjectKey, ProviderConfigAddress] = {}
        """The objects that are taken to be as they were last found, with their providers."""
        self.is_stale = False
        """Something that the draft was made from has turned out to be otherwise."""
        self._walk = walk
        self._state_index = state_index
        self.objects = dict(state_index.objects)
        """The objects as the state will hold them before the first operation."""
        self.records = dict(state_index.records)
        self.decoded: dict[ObjectKey, DecodedObject] = {}
        """The objects that exist, as they are now."""
        self.unrefreshed: dict[ObjectKey, DecodedObject] = {}
        """Every object that was decoded, as it was stored or as the last check saw it."""
        self.last_seen: dict[ObjectKey, StoredObject] = {}
        """The objects and data sources that the last check saw otherwise than they are stored."""
        self.outdated: dict[ObjectKey, DecodedObject] = {}
        """The objects whose attributes read differently, as they are stored."""
        self.outside: dict[ObjectKey, OutsideChange] = {}
        self.found: list[ObjectKey] = []
        """Objects that are not in the state, but that an interrupted create brought about."""
        self.unsettled: list[Intent] = []
        """The interrupted creates that their providers could not look up."""

    def put(self, key: ObjectKey, decoded: DecodedObject) -> None:
        self.decoded[key] = decoded
        self.objects[key] = decoded.stored

    def drop(self, key: ObjectKey) -> None:
        for kept in (self.decoded, self.objects, self.records):
            kept.pop(key, None)

    def before(self, key: ObjectKey) -> StoredObject | None:
        """An object or a data source as it was last known, before this plan read it."""
        return self.last_seen.get(key) or self._state_index.objects.get(key)

    def put_data(self, key: ObjectKey, read: StoredObject) -> None:
        stored, self.objects[key] = self.objects.get(key), read
        if stored and (names := self._last_check.seen_attributes(key, stored, read)):
            seen = {name: read.attributes.get(name) for name in names}
            self.last_seen[key] = structs.replace(stored, attributes={**stored.attributes, **seen})

    async def load(
        self,
        node: ProviderNode,
        keys: Sequence[ObjectKey],
        read: bool,
        chosen: Mapping[ObjectKey, ProviderConfigAddress] | None = None,
    ) -> None:
        """Decodes the objects of one provider block and, if asked to, reads them.

        An object is served by the instance in `chosen`, or else by the one that made it.
        """
        configured, chosen = self._walk.configured, chosen or {}
        groups: dict[tuple[ProviderConfigAddress, str], list[ObjectKey]] = {}
        if node.for_each is None:
            for name, group in groupby(keys, _TYPE):
                groups.setdefault((node.address, name), []).extend(group)
        else:
            for key in keys:
                stored = self.objects[key].provider
                address = chosen.get(key) or configured.of_stored(node, key, stored)
                groups.setdefault((address, key.address.type), []).append(key)
        loads = (self._load(address, group, read) for (address, _), group in groups.items())
        await self._walk.scheduler.each(loads)

    async def settle(self, node: ProviderNode, intent: Intent) -> None:
        """Looks up an interrupted create. Planning goes on regardless, to reach all the others."""
        address = self._walk.configured.of_stored(node, intent.key, intent.provider)
        provider, key = self._walk.configured[address], intent.key
        try:
            raw = await self._walk.call(
                provider, provider.find_created, key.address.type, intent.token
            )
        except OutcomeUnknownError:
            self.unsettled.append(intent)
            return
        if raw is None:
            # A provider that has been pointed elsewhere since would not find it in any case.
            was = self._state_index.snapshot.records.baseline.providers.get(str(intent.provider))
            is_elsewhere = was and was != provider_digests(self._walk).get(str(address))
            if is_elsewhere and key.address.type not in DISPOSABLE_TYPES:
                self.unsettled.append(intent)
            return
        if key in self.decoded:
            # Each plan has to give it the same key, or no approval would fit the next plan.
            deposed = ObjectKey(key.address, intent.token[:8])
            deposed = deposed_key(key) if deposed in self.objects else deposed
            self.put(deposed, self.decoded[key])
            self.found.append(deposed)
            if key in self.records:
                self.records[deposed] = self.records.pop(key)
        # The create may have had steps left, and its provisioners certainly did not run.
        like = StoredObject(provider=address, attributes={}, tainted=True)
        self.put(key, encode(like, self._schema(address, key), raw, NULL))
        self.records[key] = Record(failed_creation=True)
        self.found.append(key)

    async def confirm(self, keys: Iterable[ObjectKey]) -> None:
        """Reads those of the objects that were assumed, and leaves the draft as it is."""
        groups: dict[tuple[ProviderConfigAddress, str], list[ObjectKey]] = {}
        for key in sorted(self.assumed.keys() & keys, key=lambda key: key.address.order):
            groups.setdefault((self.assumed.pop(key), key.address.type), []).append(key)
        await self._walk.scheduler.each(
            self._confirm(address, batch)
            for (address, _), group in groups.items()
            for batch in self._batches(address, group)
        )

    async def _confirm(self, address: ProviderConfigAddress, keys: Sequence[ObjectKey]) -> None:
        readings, origins = (
            self.refresh.observed.readings,
            list(map(self._state_index.origin, keys)),
        )
        before = [readings.get(key) for key in origins]
        await self._read(address, keys)
        self.is_stale |= before != [readings.get(key) for key in origins]

    def _batches(
        self, address: ProviderConfigAddress, keys: Sequence[ObjectKey]
    ) -> Sequence[Sequence[ObjectKey]]:
        provider = self._walk.configured[address]
        if provider.blocking and not provider.reads_in_batches:
            return [[key] for key in keys]
        return [keys] if keys else []

    async def _load(
        self, address: ProviderConfigAddress, keys: Sequence[ObjectKey], read: bool
    ) -> None:
        """The keys are of one type. Objects that are decoded already are handled all at once."""
        walk, schema, refresh = self._walk, self._schema(address, keys[0]), self.refresh
        walk.scheduler.check_may_start()
        read = read and keys[0].address.type not in refresh.unread_types
        cached: Mapping[ObjectKey, DecodedObject | None] = walk.cache.decoded
        if last := self._readings(keys):
            cached = {key: last[key].stored if key in last else cached.get(key) for key in keys}
        found, others = {}, []
        each = zip(keys, map(cached.get, keys), map(self.objects.__getitem__, keys), strict=True)
        for key, decoded, stored in each:
            if decoded and decoded.stored is stored and decoded.schema is schema:
                found[key] = decoded
            else:
                others.append(key)
        self.unrefreshed.update(found)
        self.decoded.update(found)
        due = self._assume(address, found, last) if read else []
        if others and walk.configured[address].reads_in_batches:
            await self._load_anew(address, others, read, also_due=due)
        else:
            reads = (self._read(address, batch) for batch in self._batches(address, due))
            loads = (self._load_anew(address, b, read) for b in self._batches(address, others))
            await walk.scheduler.each(chain(reads, loads))
        for key, reading in self._readings(keys).items():
            self._take(key, reading)

    async def _load_anew(
        self,
        address: ProviderConfigAddress,
        keys: Sequence[ObjectKey],
        read: bool,
        also_due: Sequence[ObjectKey] = (),
    ) -> None:
        walk, schema = self._walk, self._schema(address, keys[0])
        provider, found, upgraded = walk.configured[address], {}, set()
        walk.scheduler.check_may_start()
        for key in keys:
            try:
                decoded = await walk.call(provider, self._decode, key, schema, provider)
            except DiagnosticError as failure:
                problems = located(failure.diagnostics, key, self._decoder(key))
                raise DiagnosticError(*problems) from None
            walk.secrets.learn(decoded.value)
            found[key] = decoded
            if decoded.stored is not self.objects[key]:
                self.objects[key] = decoded.stored
                upgraded.add(key)
        self.unrefreshed.update(found)
        self.decoded.update(found)
        due = self._assume(address, found, self._readings(keys), upgraded) if read else []
        if due or also_due:
            await self._read(address, [*also_due, *due])

    def _assume(
        self,
        address: ProviderConfigAddress,
        found: Mapping[ObjectKey, DecodedObject],
        last: Mapping[ObjectKey, Reading],
        upgraded: Collection[ObjectKey] = (),
    ) -> list[ObjectKey]:
        """Takes the objects to be as they were last found, and returns those that have to be read.

        Nothing is known of an object that was just upgraded, or that has another provider now.
        """
        refresh, unread = self.refresh, dict.fromkeys(found, address)
        outdated = {
            k for k, reading in last.items() if k in found and reading.stored is not found[k]
        }
        for key in refresh.read.intersection(unread) - outdated if refresh.read else ():
            del unread[key]
        if refresh.is_complete:
            return list(unread)
        providers = map(_PROVIDER, found.values())
        unknown = {*upgraded, *compress(found, map(address.__ne__, providers))}.difference(last)
        unknown.update(outdated, (key for key in last if last[key].provider != address))
        due = [key for key in unread if key in unknown] if unknown else []
        for key in due:
            del unread[key]
        self.assumed.update(unread)
        return due

    def _readings(self, keys: Sequence[ObjectKey]) -> dict[ObjectKey, Reading]:
        readings, origin = self.refresh.observed.readings, self._state_index.origin
        return (
            {key: found for key in keys if (found := readings.get(origin(key)))} if readings else {}
        )

    async def _read(self, address: ProviderConfigAddress, keys: Sequence[ObjectKey]) -> None:
        walk, provider = self._walk, self._walk.configured[address]
        walk.scheduler.check_may_start()
        requests = [self._request(key, self._as_stored(key), provider) for key in keys]
        with locating_errors(keys[0], self._decoder(keys[0])):
            type_name = keys[0].address.type
            kind = type_name, "read"
            results = await walk.call_remote(provider, kind, provider.read, type_name, requests)
        problems: list[Diagnostic] = []
        readings = self.refresh.observed.readings
        for key, request, result in zip(keys, requests, results, strict=True):
            if result.diagnostics:
                problems += located(result.diagnostics, key, self._decoder(key))
            if result.current is not request.prior:
                self.refresh.note(
                    self._state_index.origin(key), self._reading(address, key, result)
                )
            elif readings:
                self.refresh.note(self._state_index.origin(key), None)
        walk.diagnostics.extend(checked(problems))
        self.refresh.read.update(keys)

    def _take(self, key: ObjectKey, reading: Reading) -> None:
        old, new, outside = reading.stored, reading.found, reading.outside
        if new is None:
            self.drop(key)
        else:
            self.put(key, new)
        if new and outside:
            self.outdated[key] = old
            if names := self._last_check.seen_attributes(key, old.stored, new.stored):
                was, now = old.raw, new.raw.value
                value = Object({n: now[n] if n in names else was.value[n] for n in was.value})
                old = encode(old.stored, old.schema, structs.replace(was, value=value), old.value)
                self.unrefreshed[key], self.last_seen[key] = old, old.stored
                outside = outside if differs(value, now) else None
        if outside:
            self.outside[key] = structs.replace(outside, key=key, stored=old.value)

    def _as_stored(self, key: ObjectKey) -> DecodedObject:
        return self.outdated.get(key) or self.unrefreshed[key]

    def _request(self, key: ObjectKey, decoded: DecodedObject, provider: Provider) -> ReadRequest:
        node = self._walk.graph.resources.get(key.address.block) if provider.blocking else None
        if node is None:
            return ReadRequest(decoded.raw)
        return ReadRequest(decoded.raw, node.body.decoder.names, self._walk.meta(node))

    def _decode(self, key: ObjectKey, schema: ResourceSchema, provider: Provider) -> DecodedObject:
        stored, source = self.objects[key], self._state_index.moved_from.get(key.address)
        if source is None or source.type == key.address.type:
            return decode(key, stored, schema, provider)
        raw = provider.move(
            key.address.type,
            stored.provider.provider,
            source.type,
            stored.schema_version,
            stored.attributes,
            stored.private,
        )
        return encode(stored, schema, raw, NULL)

    def _reading(
        self, address: ProviderConfigAddress, key: ObjectKey, result: ReadResult
    ) -> Reading | None:
        old = self._as_stored(key)
        if result.current is None:
            kind = DriftKind.CHANGED if result.altered else DriftKind.DELETED
            gone = Null(old.schema.block.type)
            return Reading(
                address, old, None, OutsideChange(key, kind, address, old.schema, old.value, gone)
            )
        was, now = old.raw, normalized(old.schema, result.current)
        changed = differs(was.value, now.value)
        if not changed and (was.private, was.identity) == (now.private, now.identity):
            return None
        new = encode(old.stored, old.schema, now, old.value)
        self._walk.secrets.learn(new.value)
        outside = OutsideChange(key, DriftKind.CHANGED, address, old.schema, old.value, new.value)
        return Reading(address, old, new, outside if changed else None)

    def _schema(self, address: ProviderConfigAddress, key: ObjectKey) -> ResourceSchema:
        providers = self._walk.context.providers
        return schema_of(providers, address.provider, Mode.MANAGED, key.address.type)

    def _decoder(self, key: ObjectKey) -> Decoder | None:
        node = self._walk.graph.resources.get(key.address.block)
        return node.body.decoder if node else None


def _is_gone(reading: Reading | None) -> bool:
    return reading is not None and reading.found is None


def _is_same(old: Reading, new: Reading) -> bool:
    def outline(each: Reading) -> tuple[object, ...]:
        return each.provider, each.found and each.found.stored, each.outside and each.outside.kind

    return old.stored is new.stored and outline(old) == outline(new)
