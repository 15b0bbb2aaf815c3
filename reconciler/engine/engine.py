"""The operations on one stack, as the command line and the daemon both use them.

Between plans the engine keeps what the providers last said, which only a plan with a minimal
refresh relies on. A method imports what only it needs, so that the `plan` command does not pay for
applying, saved plans or causes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from reconciler.configuration.loader import NoConfigurationError
from reconciler.configuration.model import Configuration
from reconciler.engine import inspection
from reconciler.engine.backend import (
    migrate_workspace,
    remember_partial_configuration,
)
from reconciler.engine.events import Observer
from reconciler.engine.last_configuration import LastConfiguration
from reconciler.engine.loaded_stack import LoadedStack
from reconciler.engine.named_paths import SourcePaths
from reconciler.engine.plan import ApplyResult, Change, Plan, PlanMode, PlanOptions
from reconciler.engine.planning.assembly import assemble
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.importer import Importer
from reconciler.engine.planning.observations import Observations
from reconciler.engine.planning.planner import Planner, StaleDraftError
from reconciler.engine.planning.refresh import Refresh
from reconciler.engine.planning.validation import Validator
from reconciler.engine.stack import Stack
from reconciler.engine.walk.clock import RevisionClock, RevisionIdentity, clock_for_apply
from reconciler.engine.walk.context import Context, EngineCache
from reconciler.engine.walk.provider_digests import provider_digests
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceAddress, ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, checked, error
from reconciler.language.types import DYNAMIC
from reconciler.language.values import UNKNOWN, Unknown, Value, unmark
from reconciler.providers.host import ProviderHost
from reconciler.providers.request import Progress
from reconciler.providers.traffic import Traffic
from reconciler.state.encryption.codec import Codec
from reconciler.state.model import NO_RECORD, Records, Snapshot, State
from reconciler.state.store import StateStore
from reconciler.state.transaction import Transaction

if TYPE_CHECKING:
    from reconciler.engine.causes.baseline import Declarations

_NO_STATE = Snapshot(State(), Records(), "")
_DEFAULT_OPTIONS = PlanOptions()
_MINIMAL_DRAFTS = 3
"""If this many drafts each find that an object has changed outside, everything is read."""


class Engine(LoadedStack):
    def __init__(
        self, stack: Stack, providers: ProviderHost, clock: Callable[[], datetime]
    ) -> None:
        super().__init__(stack, providers)
        self.paths_read: frozenset[Path] = frozenset()
        """The files and folders that the last plan and its apply read, even if they failed."""
        self.source_paths = SourcePaths()
        """The paths of the source that their arguments named."""
        self.traffic: Mapping[ProviderAddress, Traffic] = {}
        """Of the last plan, even if it failed."""
        self._clock = clock
        self._declarations: Declarations | None = None
        self._observed: Observations | None = None

    def plan(self, options: PlanOptions = _DEFAULT_OPTIONS, allow_empty: bool = False) -> Plan:
        """Takes no lock and writes nothing. `allow_empty` plans a folder that is gone as empty."""
        self._stopping.clear()
        self._aborted.clear()
        self.traffic = {}
        self.secrets.learn_given(self.stack.secrets, self.stack.environment)
        with self._without_secrets():
            try:
                configuration = self.load()
            except NoConfigurationError:
                if not allow_empty:
                    raise
                store = self._storage.open(self.stack, None)
                configuration, variables = self._last_configuration(store).load()
                variables = self._with_ephemeral_variables(configuration, variables)
                warnings: list[Diagnostic] = []
            else:
                store = self._storage.open(self.stack, configuration.root.module)
                variables, warnings = self._variables(configuration)
            snapshot = store.read()
            time, identity = self._clock(), self._identity(configuration, options)
            find = partial(identity.values_in, snapshot.records.kept, time)
            clock = RevisionClock(find) if options.revision else None
            is_import = options.mode is PlanMode.IMPORT
            with (
                self._running(
                    configuration, snapshot, variables, time, clock, is_import
                ) as context,
                closing((draft := self._draft(context, snapshot, options)).walk),
            ):
                early = [*configuration.warnings, *warnings, *snapshot.warnings]
                plan = assemble(draft, [*early, *context.providers.warnings])
                if self.stack.source_root and not is_import:
                    plan = self._with_causes(plan, draft)
                # Only now, since finding the causes uses the providers again.
                context.leases.close()
                checked(context.leases.failures)
                if not (clock and plan.needs_apply):
                    return plan
                kept = identity.with_inputs(clock.kept, self.paths_read, self.source_paths)
                return structs.replace(plan, records=structs.replace(plan.records, kept=kept))

    def apply(self, plan: Plan, observer: Observer) -> ApplyResult:
        """Raises only before it has changed anything; later failures are in the result."""
        from reconciler.engine.applying.applier import Applier

        stack, configuration = self.stack, plan.configuration
        stored = {name: unmark(value) for name, value in plan.variables.items()}
        variables = self._with_ephemeral_variables(configuration, stored)
        gone = not configuration.folders
        store = self._storage.open(stack, None if gone else configuration.root.module)
        with (
            self._without_secrets(),
            store.begin("apply", plan.snapshot.version, stack.lock_timeout) as transaction,
            self._running(
                configuration,
                plan.snapshot,
                variables,
                plan.time,
                clock_for_apply(plan, transaction),
                plan.options.mode is PlanMode.IMPORT,
            ) as context,
        ):
            context.environment.now = self._clock
            if not gone:
                self._last_configuration(store).save(context)
            observed, self._observed = self._observed, None
            applier = Applier(context, plan, transaction, observer)
            try:
                applier.apply()
                self._note_inputs(plan, applier, transaction)
            finally:
                snapshot = applier.commit()
            found = dict.fromkeys(map(self.secrets.clean, applier.diagnostics))
            result = ApplyResult(snapshot, list(found), applier.scheduler.interrupted)
            if observed and observed.follow_apply(plan, result):
                observed.add_written(plan, applier.requests, self._cache.decoded)
                self._observed = observed
            applier.close()
            return result

    def generate_configuration(self) -> str:
        """Returns `resource` blocks for the `import` blocks that have none, or else nothing."""
        from reconciler.engine.planning.generation import Generator, empty_blocks, without_resource

        with self._without_secrets():
            if not (wanted := without_resource(self.loader.root_module())):
                return ""
            self.generated = empty_blocks(list(wanted.values()))
            try:
                configuration, snapshot = self.load(), self.store().read()
            finally:
                self.generated = None
            variables, time = self._variables(configuration)[0], self._clock()
            with self._running(configuration, snapshot, variables, time, None, True) as context:
                return Generator(context, self._state_index(snapshot, context), wanted).generate()

    def init(
        self,
        upgrade: bool = False,
        migrate_state: bool = False,
        reconfigure: bool = False,
        backend: bool = True,
        progress: Progress | None = None,
    ) -> tuple[Mapping[str, str], Sequence[Diagnostic]]:
        """Installs modules and providers. Gives what serves each provider, and the warnings."""
        configuration, snapshot = self.load(upgrade), _NO_STATE
        module = configuration.root.module
        if backend:
            if migrate_state:
                self._storage.migrate(self.stack, module)
            snapshot = self._storage.open(self.stack, module, reconfigure).read()
            remember_partial_configuration(self.stack, module, reconfigure)
        request = self._request(configuration, snapshot)
        providers = self._host.open(
            structs.replace(request, upgrade=upgrade, write_lock_file=True, progress=progress)
        )
        providers.release()
        return providers.served_by, providers.warnings

    def migrate_workspace(self, old: str) -> None:
        """Brings the state, and what a teardown needs, from that workspace into the stack's own."""
        with self._without_secrets():
            migrate_workspace(self.stack, self.load().root.module, old, self.store(), self.secrets)

    def validate(self) -> Sequence[Diagnostic]:
        configuration = self.load()
        variables = {
            name: Unknown(variable.constraint.type if variable.constraint else DYNAMIC)
            for name, variable in configuration.root.module.variables.items()
        }
        with self._running(configuration, _NO_STATE, variables, None) as context:
            validator = Validator(structs.replace(context, cache=EngineCache()))
            return [*configuration.warnings, *validator.validate()]

    def save_plan(self, plan: Plan, path: Path) -> None:
        from reconciler.engine import plan_file

        codec = self._storage.encryption.current.plan
        plan_file.save(plan, path, self.stack.workspace, codec)

    def load_plan(self, path: Path) -> Plan:
        from reconciler.engine.plan_file import SavedPlan

        saved = SavedPlan.read(path, self._plan_codec)
        if saved.workspace != self.stack.workspace:
            detail = (
                f'The plan was made in the workspace "{saved.workspace}". Select that workspace, '
                "or plan again."
            )
            raise error("The saved plan is for another workspace", detail)
        snapshot = saved.snapshot()
        with self._running(self.loader.thaw(saved.configuration), snapshot, {}, None) as context:
            return saved.plan(snapshot, context.graph, context.providers, self.secrets)

    def stored_values(self) -> Sequence[Change]:
        """Returns the state's objects, typed and marked."""
        store = self.store()
        snapshot = store.read()
        try:
            configuration = self.load()
        except NoConfigurationError:
            configuration, _ = self._last_configuration(store).load()
        with self._running(configuration, snapshot, {}, None) as context:
            return list(inspection.stored_values(snapshot.state, context))

    @contextmanager
    def console(self) -> Iterator[Callable[[str], Value]]:
        """Evaluates expressions against the state, without reading anything from providers."""
        configuration, snapshot = self.load(), self.store().read()
        unknowns = dict.fromkeys(configuration.root.module.variables, UNKNOWN)
        variables, _ = self._variables(configuration, defaults=unknowns)
        with self._running(configuration, snapshot, variables, self._clock()) as context:
            context.environment.now = self._clock
            yield inspection.Console(
                structs.replace(context, cache=EngineCache(secrets=self.secrets)), snapshot
            ).evaluate_text

    def graph(self) -> Mapping[str, Sequence[str]]:
        """Each resource and data source, with those that it depends on directly."""
        with self._running(self.load(), _NO_STATE, {}, None) as context:
            return inspection.direct_dependencies(context.graph)

    def accept_unsettled(self, tokens: Container[str]) -> None:
        """Forgets the interrupted creates that a person was told about and has dealt with."""
        with self.store().begin("recover", None, self.stack.lock_timeout) as transaction:
            for intent in transaction.snapshot.unsettled:
                if intent.token in tokens:
                    transaction.settle(intent.key)
            transaction.commit()

    def forget_host_keys(self, address: InstanceAddress) -> None:
        with self.store().begin("forget host keys", None, self.stack.lock_timeout) as transaction:
            snapshot = transaction.snapshot
            for key, record in snapshot.records.objects.items():
                if key.address == address and key in snapshot.state.objects:
                    rest = structs.replace(record, host_keys=())
                    transaction.put(
                        key, snapshot.state.objects[key], None if rest == NO_RECORD else rest
                    )
            transaction.commit()

    def _last_configuration(self, store: StateStore) -> LastConfiguration:
        return LastConfiguration(self.stack, self.loader, store.codec)

    def _plan_codec(self, is_encrypted: bool) -> Codec:
        """The folder says how plans are encrypted, but a plain plan needs no folder that loads."""
        try:
            module = self.load().root.module
        except DiagnosticError as failure:
            if is_encrypted and not isinstance(failure, NoConfigurationError):
                raise
            module = None
        return self._storage.encryption.update(self.stack, module).plan

    def _identity(self, configuration: Configuration, options: PlanOptions) -> RevisionIdentity:
        digests = self._cache.file_digests
        return RevisionIdentity(self.stack, digests, configuration.folders, options)

    def _note_inputs(self, plan: Plan, applier: Walk, transaction: Transaction) -> None:
        """Adds the paths and provider configurations that were unknown until the apply."""
        if plan.baseline:
            baseline = transaction.baseline
            providers = {**provider_digests(applier), **baseline.providers}
            transaction.put_baseline(structs.replace(baseline, providers=providers))
        self.paths_read |= applier.context.environment.paths_read
        self.source_paths |= applier.source_paths.collect(whole=False)
        if applier.context.clock and (kept := transaction.kept_values):
            identity = self._identity(plan.configuration, plan.options)
            kept = identity.with_inputs(kept, self.paths_read, self.source_paths)
            transaction.put_kept_values(kept)

    def _draft(self, context: Context, snapshot: Snapshot, options: PlanOptions) -> Draft:
        refresh = Refresh(context, snapshot, options, self._observed)
        kind = Importer if options.mode is PlanMode.IMPORT else Planner
        for attempt in count(1):
            if attempt > _MINIMAL_DRAFTS:
                refresh.read_everything()
            planner = kind(context, self._state_index(snapshot, context), options, refresh)
            try:
                draft = planner.plan()
                break
            except StaleDraftError:
                continue
            except DiagnosticError:
                if not planner.scheduler.interrupted:
                    self._observed = None  # It may have read something else, and failed for that.
                raise
            finally:
                self.paths_read = frozenset(context.environment.paths_read)
                self.source_paths = planner.named_paths
                self.traffic = context.providers.traffic()
        is_whole = options.mode is PlanMode.NORMAL and options.refresh and not options.is_targeted
        is_known = refresh.is_complete or refresh.earlier is not None
        self._observed = refresh.observed if is_whole and is_known else None
        return draft

    def _with_causes(self, plan: Plan, draft: Draft) -> Plan:
        from reconciler.engine.causes.attribution import with_causes
        from reconciler.engine.causes.baseline import Declarations

        graph, cached = draft.walk.graph, self._declarations
        if cached is None or cached.graph is not graph:
            cached = self._declarations = Declarations(graph, self.stack.directory, cached)
        return with_causes(plan, draft, cached)
