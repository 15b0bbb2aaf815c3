"""One pass over a graph: its module instances, its providers and its resources' arguments."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

from msgspec import structs

from reconciler.configuration.decoding import Decoder, empty_object
from reconciler.configuration.model import ModuleTree, Repeated
from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import is_write_only, mark_schema
from reconciler.engine.scheduler import Scheduler
from reconciler.engine.walk.conditions import Conditions
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.expansion import (
    NO_NAMES,
    SINGLE,
    Expansion,
    Names,
    block_value,
    each_instance,
    expand,
    is_repeated,
)
from reconciler.engine.walk.instance import Instance, Step
from reconciler.engine.walk.path_index import PathIndex
from reconciler.engine.walk.plan_time import PlanTime
from reconciler.engine.walk.providers import ConfiguredProviders
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.size_limits import SizeLimits
from reconciler.engine.walk.source_paths import SourcePathCollector
from reconciler.language.addresses import InstanceKey, ModuleInstance, ModulePath
from reconciler.language.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Range,
    Severity,
    checked,
    error,
)
from reconciler.language.scope import Scope
from reconciler.language.values import (
    HAS_EPHEMERAL,
    NULL,
    UNKNOWN,
    Object,
    Value,
    has_ephemeral,
    identical,
    mark_ephemeral,
    marked_paths,
)
from reconciler.providers.base import Provider
from reconciler.providers.traffic import tolerates_more_calls
from reconciler.state.model import ObjectKey

T = TypeVar("T")
Source: TypeAlias = Decoder | Range | None


class Walk:
    """The state of one pass, which planning and applying steps evaluate and call through."""

    condition_severity = Severity.ERROR
    applying = mark_ephemeral(False)
    """The value of `terraform.applying`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.graph = context.graph
        self.cache = context.cache
        self.secrets = context.cache.secrets
        self.scheduler = Scheduler(context.stack.parallelism, context.stopping)
        self.conditions = Conditions(self.scheduler.diagnostics)
        self.configured = ConfiguredProviders()
        self.outputs: dict[str, Value] = {}
        self.paths_read: dict[str, set[Path]] = {}
        """By node: the files and folders that its functions read."""
        self.clock_calls: dict[str, set[str]] = {}
        """By node: the functions that it called which read the clock or randomness."""
        self.source_paths = SourcePathCollector(context)
        self.plan_time = PlanTime(context)
        self.limits = SizeLimits()
        tree = self.graph.configuration.root
        self.root = self.new_module_scope(tree, (), None, NO_NAMES)
        self.modules: dict[ModulePath, list[ModuleScope]] = {(): [self.root]}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.scheduler.diagnostics

    def call(self, provider: Provider, function: Callable[..., T], *given: object) -> Awaitable[T]:
        """Runs a function that uses the provider, on another thread if the provider blocks."""
        return self.scheduler.call(provider.blocking, function, *given)

    def call_remote(
        self, provider: Provider, kind: tuple[str, str], function: Callable[..., T], *given: object
    ) -> Awaitable[T]:
        """Is `call` for a request to the provider's service. `kind` is a type and an operation."""
        if provider.blocking:
            return self.scheduler.call_remote(kind, function, *given)
        return self.scheduler.call(False, function, *given)

    def report(self, found: Sequence[Diagnostic], key: ObjectKey, source: Source) -> None:
        """Raises a provider's errors, or else keeps its warnings."""
        self.diagnostics.extend(located(checked(found), key, source))

    def reading_for(self, node: Node, evaluate: Callable[..., T], *given: object) -> T:
        """Evaluates, and notes what that reads of files and the clock as the node's."""
        environment = self.context.environment
        everything, environment.paths_read = environment.paths_read, set()
        all_calls, environment.clock_calls = environment.clock_calls, set()
        try:
            return evaluate(*given)
        finally:
            if calls := environment.clock_calls:
                self.clock_calls.setdefault(node.id, set()).update(calls)
                if "plantimestamp" in calls:
                    self.plan_time.note_call(node)
            environment.clock_calls = all_calls
            if environment.paths_read:
                self.paths_read.setdefault(node.id, set()).update(environment.paths_read)
                everything.update(environment.paths_read)
            environment.paths_read = everything

    async def configure(self, node: ProviderNode) -> None:
        if node.problems:
            raise DiagnosticError(*node.problems)
        modules = self.modules[node.tree.path]
        if node.for_each is None or not modules:
            await self._configure(node, None, NO_NAMES)
            return
        instances = each_instance(node.for_each, modules[0].scope)
        await self.scheduler.each(self._configure(node, *each) for each in instances.items())

    async def _configure(self, node: ProviderNode, key: InstanceKey, names: Names) -> None:
        providers, address = self.context.providers, node.address._replace(key=key)
        modules = self.modules[node.tree.path]
        if node.decoder is None or not modules:
            config = empty_object(providers.schema(address.provider).config)
        else:
            decoder, module = node.decoder, modules[0]
            config = self.reading_for(node, decoder.evaluate, module.scope_with(names))
            if self.plan_time.reaches(node):
                config = self.plan_time.stable(
                    config, lambda moment: decoder.evaluate(moment.scope(module, names))
                )
        marked = mark_schema(providers.schema(address.provider).config, config)
        self.secrets.learn(marked)
        if node.decoder and isinstance(marked, Object):
            self.source_paths.add(marked, node)
        self.configured.configurations[address] = marked
        if node.ephemerals:
            self.context.leases.dependents.add(address.provider)
        if not tolerates_more_calls(address.provider):
            self.scheduler.parallelism.reset()
        with locating_errors(address, node.decoder):
            self.configured[address] = await self.scheduler.call(
                providers.blocking(address.provider),
                providers.configured,
                address.provider,
                plain(config),
            )

    def instances(self, node: Node, block: Repeated, module: ModuleScope) -> Expansion:
        if not is_repeated(block):
            return SINGLE
        key = "instances", node.id
        if key in module.results:
            found: Expansion = module.results[key][1]
            return found

        def compute(module: ModuleScope) -> Expansion:
            found = self.reading_for(node, expand, block, module.scope, module.earlier(key))
            is_timed = self.plan_time.reaches(node)
            return self.plan_time.stable_instances(found, block, module) if is_timed else found

        inputs = None if self.plan_time.reaches(node) else module.inputs_of(node.inputs, block)
        return module.cached(key, inputs, compute, _same_expansion)

    def expansion(self, node: Node, block: Repeated, module: ModuleScope) -> Expansion:
        """Returns a block's instances, and counts them against the limit."""
        found = self.instances(node, block, module)
        self.limits.instances(len(found), block.range)
        return found

    def arguments(self, instance: Instance) -> Object:
        """Evaluates an instance's block. The result has its marks."""
        node, module = instance.node, instance.module
        inputs = module.inputs_of(node.inputs, node.body.edition, instance.names)
        if self.plan_time.reached and self.plan_time.reaches(node):
            inputs = None
        key = instance.slot(Step.ARGUMENTS)
        config = module.cached(key, inputs, lambda _: self._evaluate_block(instance), identical)
        self.source_paths.add_arguments(instance, config)
        return config

    def _evaluate_block(self, instance: Instance) -> Object:
        node = instance.node
        self.limits.check()
        scope = instance.module.scope_with(instance.names)
        config = self.reading_for(node, node.body.decoder.evaluate, scope)
        if self.plan_time.reaches(node):
            place = instance.module, node.resource, instance.key.address.key, instance.names
            config = self.plan_time.stable(
                config, lambda moment: node.body.decoder.evaluate(moment.instance_scope(*place))
            )
        self.limits.value(config, node.resource.range)
        if has_ephemeral(config) and not node.is_ephemeral:
            _refuse_to_store(node, config)
        self.secrets.learn(config)
        return config

    def meta(self, node: ResourceNode | None) -> Value:
        if node is None or node.meta is None:
            return NULL
        return node.meta.evaluate(Scope(self.context.environment))

    def publish(
        self, node: ResourceNode, module: ModuleScope, values: Mapping[InstanceKey, Value]
    ) -> None:
        """Makes a resource's value visible to its module."""
        if not is_repeated(node.resource):
            module.symbols[node.subject] = block_value(node.resource, values)
            return
        inputs: list[object] = [
            node.resource.count is None,
            node.resource.for_each is None,
            *values,
        ]
        inputs += values.values()
        module.symbols[node.subject] = module.cached(
            node.subject, inputs, lambda _: block_value(node.resource, values), identical
        )

    def publish_stored(self, node: ResourceNode, stored: Iterable[tuple[ObjectKey, Value]]) -> None:
        """A block without objects is unknown, since they may not have been created yet."""
        by_module: dict[ModuleInstance, dict[InstanceKey, Value]] = {}
        for (address, deposed), value in stored:
            if not deposed:
                by_module.setdefault(address.module, {})[address.key] = value
        for module in self.modules[node.tree.path]:
            if module.address in by_module:
                self.publish(node, module, by_module[module.address])
            else:
                module.symbols[node.subject] = UNKNOWN

    def check_conditions(self, instance: Instance, result: Value | None = None) -> None:
        """Checks an instance's preconditions or, given its result, its postconditions."""
        lifecycle = instance.node.resource.lifecycle
        conditions = lifecycle.preconditions if result is None else lifecycle.postconditions
        if conditions:
            summary = f"Resource {'pre' if result is None else 'post'}condition failed"
            names = instance.names if result is None else {**instance.names, "self": result}
            scope = instance.module.scope_with(names)
            node, name = instance.node, str(instance.key.address)
            self.conditions.check(node, name, summary, conditions, scope, self.condition_severity)

    def module_at(self, address: ModuleInstance) -> ModuleScope | None:
        module = self.root
        for name, key in address:
            if key not in module.called[name]:
                return None
            module = module.called[name][key]
        return module

    def new_module_scope(
        self, tree: ModuleTree, address: ModuleInstance, parent: ModuleScope | None, names: Names
    ) -> ModuleScope:
        stack = self.context.stack
        symbols: dict[str, Value] = {
            "path.module": tree.directory,
            "path.root": ".",
            "path.cwd": sys.intern(str(stack.started_in or stack.directory)),
            "terraform.workspace": stack.workspace,
            "tofu.workspace": stack.workspace,
            "terraform.applying": self.applying,
            "tofu.applying": self.applying,
        }
        call_provider = partial(self._call_provider, tree)
        scope = Scope(self.context.environment, symbols, NO_NAMES, call_provider, address)
        previous = self.cache.results.get(address, {})
        return ModuleScope(address, parent, names, symbols, scope, previous)

    def _call_provider(
        self, tree: ModuleTree, name: str, function: str, arguments: Sequence[Value]
    ) -> Value:
        requirement = tree.module.requirements.get(name.partition("::")[0])
        if requirement is None:
            detail = f'Add "{name}" to this module\'s required_providers.'
            raise error("Unknown function provider", detail)
        provider = self.context.providers.unconfigured(requirement.address)
        return provider.call_function(function, arguments)

    def close(self) -> None:
        """Ends the walk's use. Its parts refer back to it, and would wait for a collection."""
        vars(self).clear()

    def drop_results(self) -> None:
        """Frees every value at once, since a plan may have failed for having too many."""
        self.cache.results.clear()
        self.cache.paths = PathIndex()
        for modules in self.modules.values():
            for module in modules:
                module.symbols.clear()
                module.results, module.previous = {}, {}

    def cache_results(self, whole: bool) -> None:
        """Keeps the results for the next walk. One that covered only a part adds to the cache."""
        results = self.cache.results
        if whole:
            results.clear()
        for modules in self.modules.values():
            for module in modules:
                results.setdefault(module.address, {}).update(module.results)
                # A module and its caller refer to each other. This frees both without a collection.
                module.called.clear()


def located(diagnostics: Sequence[Diagnostic], address: object, source: Source) -> list[Diagnostic]:
    """Gives each diagnostic the object that it is about, and a source range if it has none."""
    return [
        structs.replace(
            each.at(source.range_of(each.path) if isinstance(source, Decoder) else source),
            address=each.address or str(address),
        )
        for each in diagnostics
    ]


@contextmanager
def locating_errors(address: object, source: Source) -> Iterator[None]:
    try:
        yield
    except DiagnosticError as failure:
        raise DiagnosticError(*located(failure.diagnostics, address, source)) from None


def as_warnings(failure: DiagnosticError) -> list[Diagnostic]:
    return [structs.replace(each, severity=Severity.WARNING) for each in failure.diagnostics]


def _refuse_to_store(node: ResourceNode, config: Object) -> None:
    for path in marked_paths(config, HAS_EPHEMERAL):
        if not is_write_only(node.body.schema.block, path):
            detail = (
                "Only a write-only argument can take an ephemeral value, because all other "
                "arguments are stored in the state."
            )
            raise error(
                "Invalid use of an ephemeral value", detail, node.body.decoder.range_of(path)
            )


def _same_expansion(old: Expansion, new: Expansion) -> bool:
    """Also gives `new` the old names of each instance that has not changed."""
    assert isinstance(new, dict)
    if old is new:
        return True
    for key, names in new.items():
        before = old.get(key)
        if before is not None and all(identical(before[name], names[name]) for name in names):
            new[key] = before
    return old.keys() == new.keys() and all(new[key] is old[key] for key in new)
