"""One run's use of a plugin: the processes that it has borrowed, and their configuration.

A large provider costs seconds and hundreds of megabytes for each process, so validation and
functions use whichever one is at hand, and a process started for them is the next to be configured.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from threading import Event, Lock, RLock
from typing import NamedTuple

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.language.values import Object
from reconciler.providers.base import ProviderSchema
from reconciler.providers.named_files import stamp_named_files
from reconciler.providers.plugins import messages, wire
from reconciler.providers.plugins.logins import login_seconds
from reconciler.providers.plugins.pool import LaunchConfig, PluginConfig, PluginPool, PooledProcess
from reconciler.providers.plugins.responses import checked, diagnostics_of
from reconciler.providers.plugins.schemas import EncodedSchemas, SchemaCache, Schemas, fetch_schemas
from reconciler.providers.request import Implementation, LogRecord
from reconciler.providers.traffic import Traffic

_TERRAFORM_VERSION = "1.11.0"
"""The Terraform version that we report. Some providers turn features off for old versions."""


class Binding(NamedTuple):
    """Ties a client to a configured process."""

    config: PluginConfig
    generation: int
    """How often the plugin had expired by then. Older clients keep the processes they have."""


class PluginProcesses(Implementation):
    """Finds or starts the process for each configuration. `Plugin` adds the clients."""

    def __init__(
        self,
        stack: str,
        launch: LaunchConfig,
        pool: PluginPool,
        cache: SchemaCache,
        warnings: list[Diagnostic],
    ) -> None:
        self.package = launch.package
        self.warnings = warnings
        self.throttled = False
        self._stack, self._launch, self._pool, self._cache = stack, launch, pool, cache
        self._borrowed: list[PooledProcess] = []
        self._ready: dict[Binding, PooledProcess] = {}
        self._configuring: defaultdict[Binding, Lock] = defaultdict(Lock)
        self._refused: dict[Binding, DiagnosticError] = {}
        self._stopped = Event()
        self._generation = 0
        self._lock = RLock()
        self._schemas: Schemas | None = None

    @property
    def schemas(self) -> Schemas:
        if self._schemas is None:
            with self._lock:
                self._schemas = self._cache.get(
                    self.package.fingerprint, self._launch.environment, self._fetch_schemas
                )
        return self._schemas

    @property
    def schema(self) -> ProviderSchema:
        return self.schemas.provider

    def bind(self, config: Object) -> Binding:
        encoded = wire.encode(config, self.schema.config.type)
        _, directory, environment = self._launch
        files = stamp_named_files(self.package.address.type, config, dict(environment), directory)
        login = login_seconds(self.package.address.type, config, dict(environment))
        binding = Binding(PluginConfig(encoded, files, login), self._generation)
        self._retire(lambda old: old.encoded == encoded and old.files != files)
        self._pool.note_use(self._stack, self._launch, binding.config)
        self.pooled(binding)
        return binding

    def traffic(self) -> Traffic:
        return Traffic(throttled=self.throttled)

    def expire(self) -> None:
        self._retire(lambda _: True)
        self._generation += 1

    def pooled(
        self, binding: Binding | None, replacing: PooledProcess | None = None
    ) -> PooledProcess:
        """Returns the process with that configuration, or any process if it is None."""
        if binding is None:
            with self._lock:
                return self._ensure_schema_requested(self._any())
        with self._configuring[binding]:
            if replacing:
                replacing.retired = True
            if self._ready.get(binding) is replacing or binding not in self._ready:
                warm = None if replacing else self._take_warm(binding.config)
                pooled = warm or self._configure_once(binding)
                self.warnings.extend(w for w in pooled.warnings if w not in self.warnings)
                self._ready[binding] = pooled
            return self._ready[binding]

    def may_try_afresh(self, failed: PooledProcess) -> bool:
        """Whether a read that failed in that process might succeed in a new one."""
        return failed.warm and not (self.throttled or self._stopped.is_set())

    def stop(self) -> None:
        self._stopped.set()
        for pooled in self._borrowed.copy():
            pooled.retired = True
            pooled.process.stop()

    def abort(self) -> None:
        self._stopped.set()
        for pooled in self._borrowed.copy():
            pooled.retired = True
            pooled.process.kill()

    def take_log(self) -> list[LogRecord]:
        return [record for pooled in self._borrowed.copy() for record in pooled.process.take_log()]

    def release(self) -> None:
        with self._lock:
            borrowed, self._borrowed, self._ready = self._borrowed, [], {}
        self._pool.give_back(borrowed)

    def _borrow(self, pooled: PooledProcess) -> PooledProcess:
        self._borrowed.append(pooled)
        return pooled

    def _take(self, wanted: Callable[[PooledProcess], bool]) -> PooledProcess | None:
        return self._pool.take(self._stack, self._launch, wanted)

    def _start(self) -> PooledProcess:
        return self._pool.start(self._stack, self._launch, self._stopped)

    def _take_warm(self, config: PluginConfig) -> PooledProcess | None:
        with self._lock:
            warm = self._take(lambda pooled: pooled.config == config)
            return self._borrow(warm) if warm else None

    def _retire(self, outdated: Callable[[PluginConfig], bool]) -> None:
        def matches(pooled: PooledProcess) -> bool:
            return pooled.config is not None and outdated(pooled.config)

        with self._lock:
            self._pool.retire(lambda pooled: pooled.launch == self._launch and matches(pooled))
            for pooled in filter(matches, self._borrowed):
                pooled.retired = True

    def _any(self) -> PooledProcess:
        for pooled in self._ready.copy().values():
            return pooled
        if self._borrowed:
            return self._borrowed[-1]
        warm = self._take(lambda pooled: True)
        return self._borrow(warm or self._start())

    def _fetch_schemas(self) -> EncodedSchemas:
        pooled = self._any()
        pooled.asked_for_schema = True
        return fetch_schemas(pooled.process)

    def _ensure_schema_requested(self, pooled: PooledProcess) -> PooledProcess:
        if not self.schemas.encoded.schema_optional and not pooled.asked_for_schema:
            pooled.process.call(messages.GET_SCHEMA)
            pooled.asked_for_schema = True
        return pooled

    def _configure_once(self, binding: Binding) -> PooledProcess:
        """Remembers a failure, or each object whose read has failed would start a process."""
        if refusal := self._refused.get(binding):
            raise DiagnosticError(*refusal.diagnostics)
        try:
            return self._configure(binding.config)
        except DiagnosticError as failure:
            self._refused[binding] = failure
            raise

    def _configure(self, config: PluginConfig) -> PooledProcess:
        with self._lock:
            # Validation may have borrowed the very process that is wanted.
            usable = [pooled for pooled in self._borrowed if not pooled.retired]
            for pooled in usable:
                if pooled.config == config:
                    return pooled
            spare = next((pooled for pooled in usable if pooled.config is None), None)
            if spare:
                spare.config = config
        if spare is None:
            spare = self._take(lambda pooled: pooled.config is None)
            spare = spare or self._start()
            spare.config = config
            self._borrow(spare)
        try:
            call = self._ensure_schema_requested(spare).process.call
            value = {"msgpack": config.encoded}
            validated = checked(call(messages.VALIDATE_PROVIDER, config=value))
            version, client = _TERRAFORM_VERSION, messages.CLIENT_CAPABILITIES
            configured = checked(
                call(messages.CONFIGURE, terraform_version=version, config=value, client=client)
            )
        except BaseException:
            spare.retired = True
            raise
        spare.warnings = diagnostics_of(validated) + diagnostics_of(configured)
        return spare
