"""What every operation of the engine needs: a stack's configuration, state store and providers.

It lives for as long as its stack does, and keeps what makes the next run quick: parsed files, the
graph, decoded objects and evaluated values. None of that changes a result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from threading import Event, Timer

from reconciler.configuration.inputs import remaining_values, root_values
from reconciler.configuration.loader import Loader, NoConfigurationError
from reconciler.configuration.model import Configuration
from reconciler.engine.backend import (
    Storage,
    read_remote_outputs,
)
from reconciler.engine.graph.graph import Graph
from reconciler.engine.leases import Leases
from reconciler.engine.stack import Stack
from reconciler.engine.walk.clock import RevisionClock
from reconciler.engine.walk.context import Context, EngineCache
from reconciler.engine.walk.state_index import StateIndex, stored_types
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, SourceFile
from reconciler.language.scope import EvalEnvironment
from reconciler.language.values import Value
from reconciler.providers.host import ProviderHost, ProviderSet
from reconciler.providers.request import ProviderRequest
from reconciler.state.model import Snapshot
from reconciler.state.store import StateStore

_SECONDS_FOR_PLUGINS_TO_STOP = 5
_SECONDS_UNTIL_LEASES_CLOSE = 3
"""After an abort, ephemeral resources close even if a user hangs, while their plugins live."""


class LoadedStack:
    def __init__(self, stack: Stack, providers: ProviderHost) -> None:
        self.stack = stack
        self.generated: SourceFile | None = None
        """Generated configuration, which is planned as if it were in the stack's folder."""
        self._host = providers
        self._cache = EngineCache()
        self.secrets = self._cache.secrets
        self.secrets.learn_given(stack.secrets, stack.environment)
        self._storage = Storage(self.secrets)
        self._loader: tuple[object, Loader] | None = None
        self._graph: Graph | None = None
        self._stored_types: tuple[object, Mapping[ProviderAddress, frozenset[str]]] = None, {}
        self._in_use: ProviderSet | None = None
        self._leases = Leases()
        self._stopping, self._aborted = Event(), Event()

    def load(self, upgrade: bool = False) -> Configuration:
        if missing := self.stack.missing_file:
            raise NoConfigurationError(
                Diagnostic(
                    "No variable file", f"The stack's variable file {missing} no longer exists."
                )
            )
        stack = self.stack
        configuration = self.loader.load(stack.inputs, stack.workspace, upgrade, self.generated)
        self.secrets.use(configuration)
        return configuration

    def store(self) -> StateStore:
        """Loads the configuration again to find the backend, so it raises if that is broken."""
        try:
            module = self.load().root.module
        except NoConfigurationError:
            return self._storage.open(self.stack, None)
        return self._storage.open(self.stack, module)

    def stop(self) -> None:
        """Starts nothing new until the next plan. Safe in any thread and in a signal handler."""
        self._stopping.set()

    def abort(self) -> None:
        """Also ends what is running. Plugins get a moment to say what they have done."""
        self._stopping.set()
        self._aborted.set()
        if providers := self._in_use:
            providers.stop()
            try:
                _later(_SECONDS_FOR_PLUGINS_TO_STOP, providers.abort)
                if leases := self._leases:
                    _later(_SECONDS_UNTIL_LEASES_CLOSE, leases.close)
            except RuntimeError:  # No memory is left for a thread, which may be why we abort.
                providers.abort()

    def close(self) -> None:
        self._host.forget(self.stack.private_directory)
        self._storage.close()

    @property
    def loader(self) -> Loader:
        stack = self.stack
        folders = stack.directory, stack.private_directory, stack.cache_directory
        key = *folders, stack.environment, stack.git_credentials
        if self._loader is None or self._loader[0] != key:
            self._loader = key, Loader(*key)
        return self._loader[1]

    def _variables(
        self, configuration: Configuration, defaults: Mapping[str, Value] | None = None
    ) -> tuple[Mapping[str, Value], list[Diagnostic]]:
        stack = self.stack
        return root_values(configuration.root.module, stack.variable_sources, stack.ask, defaults)

    def _with_ephemeral_variables(
        self, configuration: Configuration, stored: Mapping[str, Value]
    ) -> Mapping[str, Value]:
        """They are in no plan and in no copy of a configuration, so they are read again."""
        stack, module = self.stack, configuration.root.module
        names = {name for name, variable in module.variables.items() if variable.ephemeral}
        if not names:
            return stored
        if configuration.folders:
            given, _ = self._variables(configuration, defaults=stored)
        else:
            given = remaining_values(module, names, stack.variable_sources)
        return {**stored, **{name: given[name] for name in names}}

    def _state_index(self, snapshot: Snapshot, context: Context) -> StateIndex:
        found = self._cache.state_index
        if found is None or found.snapshot is not snapshot or found.graph is not context.graph:
            found = self._cache.state_index = StateIndex(snapshot, context.graph)
        return found

    def _request(self, configuration: Configuration, snapshot: Snapshot) -> ProviderRequest:
        stack = self.stack
        if self._stored_types[0] is not snapshot:
            self._stored_types = snapshot, stored_types(snapshot)
        return ProviderRequest(
            stack.directory,
            stack.private_directory,
            stack.environment,
            configuration,
            stored_types=self._stored_types[1],
            writers=snapshot.records.writers,
            choices=stack.provider_choices,
            stack=stack.name,
            read_remote_state=partial(read_remote_outputs, stack, self._storage.encryption.current),
            replicate=stack.overrides.replicate,
        )

    @contextmanager
    def _running(
        self,
        configuration: Configuration,
        snapshot: Snapshot,
        variables: Mapping[str, Value],
        time: datetime | None,
        clock: RevisionClock | None = None,
        without_arguments: bool = False,
    ) -> Iterator[Context]:
        stack = self.stack
        providers = self._in_use = self._host.open(self._request(configuration, snapshot))
        leases = self._leases = Leases()
        try:
            graph = self._graph
            if without_arguments:
                graph = Graph(configuration, providers, without_arguments=True)
            elif graph is None or not graph.fits(configuration, providers):
                graph = self._graph = Graph(
                    configuration, providers, graph.bodies if graph else None
                )
            yield Context(
                stack=stack,
                graph=graph,
                providers=providers,
                variables=variables,
                environment=EvalEnvironment(
                    stack.directory, stack.environment, plan_time=time, kept=clock
                ),
                cache=self._cache,
                stopping=self._stopping,
                aborted=self._aborted,
                leases=leases,
                clock=clock,
            )
        except DiagnosticError as failure:
            leases.close()
            failure.diagnostics = (*failure.diagnostics, *leases.failures)
            raise
        finally:
            leases.close()
            for address in leases.dependents:
                providers.expire(address)
            self._in_use = None
            if records := providers.take_log():
                from reconciler.engine.provider_log import write_provider_log

                write_provider_log(records, stack, self.secrets)
            providers.release()

    @contextmanager
    def _without_secrets(self) -> Iterator[None]:
        try:
            yield
        except DiagnosticError as failure:
            failure.diagnostics = tuple(dict.fromkeys(map(self.secrets.clean, failure.diagnostics)))
            failure.args = failure.diagnostics
            raise


def _later(seconds: float, function: Callable[[], None]) -> None:
    timer = Timer(seconds, function)
    timer.daemon = True
    timer.start()
