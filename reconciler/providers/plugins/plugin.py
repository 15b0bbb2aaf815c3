"""One run's use of a plugin: the processes that it has borrowed, and their configuration.

A large provider costs seconds and hundreds of megabytes for each process, so validation and
functions use whichever one is at hand, and a process started for them is the next to be configured.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from threading import Lock, RLock
from typing import NamedTuple

from reconciler.language.diagnostics import Diagnostic
from reconciler.language.values import Object
from reconciler.providers.base import ProviderSchema
from reconciler.providers.named_files import stamp_named_files
from reconciler.providers.plugins import messages, wire
from reconciler.providers.plugins.answers import checked, diagnostics_of
from reconciler.providers.plugins.pool import Launch, Member, PluginConfig, Pool
from reconciler.providers.plugins.schemas import Encoded, SchemaCache, Schemas, fetch_schemas
from reconciler.providers.request import Implementation

_TERRAFORM_VERSION = "1.11.0"
"""What we tell providers that we are. Some turn features off for old versions."""


class Binding(NamedTuple):
    """Ties a client to a configured process."""

    config: PluginConfig
    generation: int
    """How often the plugin had expired by then. Older clients keep the processes they have."""


class PluginProcesses(Implementation):
    """Finds or starts the process for each configuration. `Plugin` adds the clients."""

    def __init__(
        self, launch: Launch, pool: Pool, cache: SchemaCache, warnings: list[Diagnostic]
    ) -> None:
        self.package = launch.package
        self.warnings = warnings
        self._launch, self._pool, self._cache = launch, pool, cache
        self._borrowed: list[Member] = []
        self._ready: dict[Binding, Member] = {}
        self._configuring: defaultdict[Binding, Lock] = defaultdict(Lock)
        self._generation = 0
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

    def bind(self, config: Object) -> Binding:
        encoded = wire.encode(config, self.schema.config.type)
        _, directory, environment = self._launch
        files = stamp_named_files(self.package.address.type, config, dict(environment), directory)
        binding = Binding(PluginConfig(encoded, files), self._generation)
        self._retire(lambda old: old.encoded == encoded and old.files != files)
        self.member(binding)
        return binding

    def expire(self) -> None:
        self._retire(lambda _: True)
        self._generation += 1

    def member(self, binding: Binding | None, replacing: Member | None = None) -> Member:
        """The process with that configuration, or any if it is None."""
        if binding is None:
            with self._lock:
                return self._introduced(self._any())
        with self._configuring[binding]:
            if replacing:
                replacing.spent = True
            if self._ready.get(binding) is replacing or binding not in self._ready:
                warm = None if replacing else self._take_warm(binding.config)
                member = warm or self._configure(binding.config)
                self.warnings.extend(w for w in member.warnings if w not in self.warnings)
                self._ready[binding] = member
            return self._ready[binding]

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

    def _take_warm(self, config: PluginConfig) -> Member | None:
        with self._lock:
            warm = self._pool.take(self._launch, lambda member: member.config == config)
            return self._borrow(warm) if warm else None

    def _retire(self, outdated: Callable[[PluginConfig], bool]) -> None:
        def matches(member: Member) -> bool:
            return member.config is not None and outdated(member.config)

        with self._lock:
            self._pool.retire(self._launch, matches)
            for member in filter(matches, self._borrowed):
                member.spent = True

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

    def _configure(self, config: PluginConfig) -> Member:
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
            value = {"msgpack": config.encoded}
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
