"""The prior state of a plan: every stored object, decoded and then read from its provider."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from msgspec import structs

from reconciler.configuration.decoding import Decoder
from reconciler.engine.comparing import differs
from reconciler.engine.graph.declaring import schema_of
from reconciler.engine.graph.nodes import ProviderNode
from reconciler.engine.objects import DecodedObject, decode, encode, normalized
from reconciler.engine.plan import DriftKind, OutsideChange
from reconciler.engine.planning.last_check import LastCheck
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import Walk, located, locating_errors
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.diagnostics import Diagnostic, checked
from reconciler.language.values import NULL, Null, Object
from reconciler.providers.base import (
    OutcomeUnknownError,
    Provider,
    ReadRequest,
    ReadResult,
    ResourceSchema,
)
from reconciler.state.model import Intent, ObjectKey, Record, StoredObject


def deposed_key(key: ObjectKey) -> ObjectKey:
    return ObjectKey(key.address, os.urandom(4).hex())


class PriorState:
    def __init__(self, walk: Walk, state_index: StateIndex, last_check: LastCheck) -> None:
        self._last_check = last_check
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
        configured = self._walk.configured
        groups: dict[tuple[ProviderConfigAddress, str], list[ObjectKey]] = {}
        for key in keys:
            address = chosen.get(key) if chosen else None
            address = address or configured.of_stored(node, key, self.objects[key].provider)
            groups.setdefault((address, key.address.type), []).append(key)
        batches = []
        for (address, _), group in groups.items():
            singly = configured[address].blocking and not configured[address].reads_in_batches
            batches += [(address, [key]) for key in group] if singly else [(address, group)]
        await self._walk.scheduler.each(self._load(*batch, read) for batch in batches)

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
            return
        if key in self.decoded:
            deposed = deposed_key(key)
            self.put(deposed, self.decoded[key])
            self.found.append(deposed)
            if key in self.records:
                self.records[deposed] = self.records.pop(key)
        # The create may have had steps left, and its provisioners certainly did not run.
        like = StoredObject(provider=address, attributes={}, tainted=True)
        self.put(key, encode(like, self._schema(address, key), raw, NULL))
        self.records[key] = Record(failed_creation=True)
        self.found.append(key)

    async def _load(
        self, address: ProviderConfigAddress, keys: Sequence[ObjectKey], read: bool
    ) -> None:
        walk, schema = self._walk, self._schema(address, keys[0])
        provider = walk.configured[address]
        walk.scheduler.check_may_start()
        cached = walk.cache.decoded
        requests = []
        for key in keys:
            stored, decoded = self.objects[key], cached.get(key)
            if decoded is None or decoded.stored is not stored or decoded.schema is not schema:
                with locating_errors(key, self._decoder(key)):
                    decoded = await walk.call(provider, self._decode, key, schema, provider)
                walk.secrets.learn(decoded.value)
            self.unrefreshed[key] = decoded
            self.put(key, decoded)
            requests.append(self._request(key, decoded, provider))
        if read:
            with locating_errors(keys[0], self._decoder(keys[0])):
                results = await walk.call(provider, provider.read, keys[0].address.type, requests)
            problems: list[Diagnostic] = []
            for key, request, result in zip(keys, requests, results, strict=True):
                if result.diagnostics:
                    problems += located(result.diagnostics, key, self._decoder(key))
                if result.current is not request.prior:
                    self._note_read(address, key, result)
            walk.diagnostics.extend(checked(problems))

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

    def _note_read(
        self, address: ProviderConfigAddress, key: ObjectKey, result: ReadResult
    ) -> None:
        old = self.decoded[key]
        if result.current is None:
            kind = DriftKind.CHANGED if result.altered else DriftKind.DELETED
            gone = Null(old.schema.block.type)
            self.outside[key] = OutsideChange(key, kind, address, old.schema, old.value, gone)
            self.drop(key)
            return
        was, now = old.raw, normalized(old.schema, result.current)
        changed = differs(was.value, now.value)
        if changed or (was.private, was.identity) != (now.private, now.identity):
            new = encode(old.stored, old.schema, now, old.value)
            self._walk.secrets.learn(new.value)
            self.put(key, new)
            if changed:
                self._note_change(address, key, old, new)

    def _note_change(
        self, address: ProviderConfigAddress, key: ObjectKey, old: DecodedObject, new: DecodedObject
    ) -> None:
        self.outdated[key] = old
        if names := self._last_check.seen_attributes(key, old.stored, new.stored):
            value = Object({n: (new if n in names else old).raw.value[n] for n in old.raw.value})
            old = encode(old.stored, old.schema, structs.replace(old.raw, value=value), old.value)
            self.unrefreshed[key], self.last_seen[key] = old, old.stored
            if not differs(value, new.raw.value):
                return
        kind = DriftKind.CHANGED
        self.outside[key] = OutsideChange(key, kind, address, old.schema, old.value, new.value)

    def _schema(self, address: ProviderConfigAddress, key: ObjectKey) -> ResourceSchema:
        providers = self._walk.context.providers
        return schema_of(providers, address.provider, Mode.MANAGED, key.address.type)

    def _decoder(self, key: ObjectKey) -> Decoder | None:
        node = self._walk.graph.resources.get(key.address.block)
        return node.body.decoder if node else None
