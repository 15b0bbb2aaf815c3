"""A plugin as one run has it: the processes that it has borrowed, and their configuration.

A large provider costs seconds and hundreds of megabytes for each process, so validation and
functions use whichever one is at hand, and a process started for them is the next to be configured.
"""

from __future__ import annotations

from collections import defaultdict
from threading import Lock, RLock

from reconciler.language.diagnostics import Diagnostic
from reconciler.language.values import Object
from reconciler.providers.base import Provider, ProviderSchema
from reconciler.providers.plugins import messages, wire
from reconciler.providers.plugins.answers import checked, diagnostics_of
from reconciler.providers.plugins.client import Client
from reconciler.providers.plugins.pool import Launch, Member, Pool
from reconciler.providers.plugins.schemas import Encoded, SchemaCache, Schemas, fetch_schemas
from reconciler.providers.request import Implementation

_TERRAFORM_VERSION = "1.11.0"
"""What we tell providers that we are. Some turn features off for old versions."""


class Plugin(Implementation):
    def __init__(
        self, launch: Launch, pool: Pool, cache: SchemaCache, warnings: list[Diagnostic]
    ) -> None:
        self.package = launch.package
        self.warnings = warnings
        self._launch, self._pool, self._cache = launch, pool, cache
        self._borrowed: list[Member] = []
        self._ready: dict[bytes, Member] = {}
        self._configuring: defaultdict[bytes, Lock] = defaultdict(Lock)
        self._lock = RLock()
        self._schemas: Schemas | None = None

    @property
    def schemas(self) -> Schemas:
        if self._schemas is None:
            with self._lock:
                self._schemas = self._cache.get(self.package.fingerprint, self._fetch_schemas)
        return self._schemas

    @property
    def schema(self) -> ProviderSchema:
        return self.schemas.provider

    def unconfigured(self) -> Provider:
        return Client(self, None)

    def configured(self, config: Object) -> Provider:
        encoded = wire.encode(config, self.schema.config.type)
        self.member(encoded)
        return Client(self, encoded)

    def member(self, config: bytes | None, replacing: Member | None = None) -> Member:
        """The process with that configuration, or any if it is None."""
        if config is None:
            with self._lock:
                return self._introduced(self._any())
        with self._configuring[config]:
            if replacing:
                replacing.spent = True
            if self._ready.get(config) is replacing or config not in self._ready:
                warm = self._pool.take(self._launch, lambda m: m.config == config and not replacing)
                member = self._borrow(warm) if warm else self._configure(config)
                self.warnings.extend(w for w in member.warnings if w not in self.warnings)
                self._ready[config] = member
            return self._ready[config]

    def stop(self) -> None:
        for member in self._borrowed.copy():
            member.spent = True
            member.process.stop()

    def abort(self) -> None:
        for member in self._borrowed.copy():
            member.spent = True
            member.process.kill()

    def release(self) -> None:
        with self._lock:
            borrowed, self._borrowed, self._ready = self._borrowed, [], {}
        self._pool.give_back(borrowed)

    def _borrow(self, member: Member) -> Member:
        self._borrowed.append(member)
        return member

    def _any(self) -> Member:
        for member in self._ready.copy().values():
            return member
        if self._borrowed:
            return self._borrowed[-1]
        warm = self._pool.take(self._launch, lambda member: True)
        return self._borrow(warm or self._pool.start(self._launch))

    def _fetch_schemas(self) -> Encoded:
        member = self._any()
        member.asked_for_schema = True
        return fetch_schemas(member.process)

    def _introduced(self, member: Member) -> Member:
        if not self.schemas.encoded.schema_optional and not member.asked_for_schema:
            member.process.call(messages.GET_SCHEMA)
            member.asked_for_schema = True
        return member

    def _configure(self, config: bytes) -> Member:
        with self._lock:
            # Validation may have borrowed the very process that is wanted.
            usable = [member for member in self._borrowed if not member.spent]
            for member in usable:
                if member.config == config:
                    return member
            spare = next((member for member in usable if member.config is None), None)
            if spare:
                spare.config = config
        if spare is None:
            spare = self._pool.take(self._launch, lambda member: member.config is None)
            spare = spare or self._pool.start(self._launch)
            spare.config = config
            self._borrow(spare)
        try:
            call = self._introduced(spare).process.call
            value = {"msgpack": config}
            validated = checked(call(messages.VALIDATE_PROVIDER, config=value))
            version, client = _TERRAFORM_VERSION, messages.CLIENT_CAPABILITIES
            configured = checked(
                call(messages.CONFIGURE, terraform_version=version, config=value, client=client)
            )
        except BaseException:
            spare.spent = True
            raise
        spare.warnings = diagnostics_of(validated) + diagnostics_of(configured)
        return spare
