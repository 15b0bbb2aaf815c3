"""One pass over a graph: its module instances, its providers, and what each resource is given."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec import structs

from reconciler.configuration.decoding import Decoder, empty_object
from reconciler.configuration.model import ModuleTree, Repeated
from reconciler.engine.comparing import at_path
from reconciler.engine.graph.nodes import (
    Node,
    ProviderNode,
    ResourceNode,
)
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import is_write_only, mark_schema
from reconciler.engine.scheduler import Scheduler
from reconciler.engine.walk.conditions import Conditions, Subject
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
from reconciler.engine.walk.providers import ConfiguredProviders
from reconciler.engine.walk.scopes import ModuleScope, interned
from reconciler.engine.walk.size_limits import SizeLimits
from reconciler.language.addresses import (
    InstanceAddress,
    InstanceKey,
    ModuleInstance,
    ModulePath,
)
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range, Severity, error
from reconciler.language.scope import Scope
from reconciler.language.values import (
    NULL,
    UNKNOWN,
    Object,
    Value,
    has_ephemeral,
    identical,
    sensitive_paths,
)


class Walk:
    condition_severity = Severity.ERROR

    def __init__(self, context: Context) -> None:
        self.context = context
        self.graph = context.graph
        self.secrets = context.cache.secrets
        self.scheduler = Scheduler(context.stack.parallelism, context.stopping)
        self.conditions = Conditions(self.scheduler.diagnostics)
        self.configured = ConfiguredProviders()
        self.outputs: dict[str, Value] = {}
        self.paths_read: dict[str, set[Path]] = {}
        """By node: the files and folders that its functions read."""
        self.limits = SizeLimits()
        tree = self.graph.configuration.root
        self.root = self.new_module_scope(tree, (), None, NO_NAMES)
        self.modules: dict[ModulePath, list[ModuleScope]] = {(): [self.root]}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.scheduler.diagnostics

    @contextmanager
    def reading_for(self, node: Node) -> Iterator[None]:
        """Notes the files that are read meanwhile as the node's. Nothing in it may be awaited."""
        environment = self.context.environment
        everything, environment.paths_read = environment.paths_read, set()
        try:
            yield
        finally:
            if environment.paths_read:
                self.paths_read.setdefault(node.id, set()).update(environment.paths_read)
                everything.update(environment.paths_read)
            environment.paths_read = everything

    async def configure(self, node: ProviderNode) -> None:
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
            config = node.decoder.evaluate(modules[0].scope_with(names))
        marked = mark_schema(providers.schema(address.provider).config, config)
        self.secrets.learn(marked)
        self.configured.configurations[address] = marked
        try:
            self.configured[address] = await self.scheduler.call(
                providers.blocking(address.provider),
                providers.configured,
                address.provider,
                plain(config),
            )
        except DiagnosticError as failure:
            raise DiagnosticError(*located(failure.diagnostics, address, node.decoder)) from None

    def instances(self, node: Node, block: Repeated, module: ModuleScope) -> Expansion:
        if not is_repeated(block):
            return SINGLE
        key = "instances", node.id
        if key in module.results:
            found: Expansion = module.results[key][1]
            return found
        causes = module.causes(node.inputs, block)
        found = module.recall(key, causes)
        if found is None:
            with self.reading_for(node):
                found = module.keep(key, causes, expand(block, module.scope), _same_expansion)
        return found

    def expansion(self, node: Node, block: Repeated, module: ModuleScope) -> Expansion:
        """A block's instances, counted against the limit."""
        found = self.instances(node, block, module)
        self.limits.instances(len(found), block.range)
        return found

    def arguments(
        self, node: ResourceNode, module: ModuleScope, key: InstanceKey, names: Names
    ) -> Object:
        """An instance's evaluated block, with its marks."""
        causes = module.causes(node.inputs, node.body, names)
        config: Object | None = module.recall((node.subject, key), causes)
        if config is None:
            self.limits.check()
            with self.reading_for(node):
                config = node.body.decoder.evaluate(module.scope_with(names))
            self.limits.value(config, node.resource.range)
            if has_ephemeral(config):
                _refuse_to_store(node, config)
            self.secrets.learn(config)
            config = module.keep((node.subject, key), causes, config, identical)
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
        causes = [node.resource, *map(interned, values), *values.values()]
        value = module.recall(node.subject, causes)
        if value is None:
            value = module.keep(node.subject, causes, block_value(node.resource, values), identical)
        module.symbols[node.subject] = value

    def publish_stored(
        self, node: ResourceNode, module: ModuleScope, values: Mapping[InstanceKey, Value] | None
    ) -> None:
        """For a walk that does not plan, and so cannot tell no instances from none made yet."""
        if values:
            self.publish(node, module, values)
        else:
            module.symbols[node.subject] = UNKNOWN

    def check_conditions(
        self,
        node: ResourceNode,
        module: ModuleScope,
        address: InstanceAddress,
        names: Names,
        result: Value | None = None,
    ) -> None:
        """Checks an instance's preconditions or, given its result, its postconditions."""
        lifecycle = node.resource.lifecycle
        conditions = lifecycle.preconditions if result is None else lifecycle.postconditions
        if conditions:
            summary = f"Resource {'pre' if result is None else 'post'}condition failed"
            scope = module.scope_with(names if result is None else {**names, "self": result})
            subject = Subject("resource", node.id, str(address))
            self.conditions.check(subject, summary, conditions, scope, self.condition_severity)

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
        }
        call_provider = partial(self._call_provider, tree)
        scope = Scope(self.context.environment, symbols, NO_NAMES, call_provider)
        old = self.context.cache.results.get(address, {})
        return ModuleScope(address, parent, names, symbols, scope, old)

    def _call_provider(
        self, tree: ModuleTree, name: str, function: str, arguments: Sequence[Value]
    ) -> Value:
        requirement = tree.module.requirements.get(name.partition("::")[0])
        if requirement is None:
            detail = f'Add "{name}" to this module\'s required_providers.'
            raise error("Unknown function provider", detail)
        provider = self.context.providers.unconfigured(requirement.address)
        return provider.call_function(function, arguments)

    def drop_results(self) -> None:
        """Lets go of every value at once, since a plan may have failed for having too many."""
        self.context.cache.results.clear()
        for modules in self.modules.values():
            for module in modules:
                module.symbols.clear()
                module.results, module.old = {}, {}

    def cache_results(self, whole: bool) -> None:
        """Hands this walk's results to the next. One that saw only a part adds to what is there."""
        results = self.context.cache.results
        if whole:
            results.clear()
        for modules in self.modules.values():
            for module in modules:
                results.setdefault(module.address, {}).update(module.results)
                # Frames and their callers refer to each other; this frees them without a collector.
                module.called.clear()


def located(
    diagnostics: Sequence[Diagnostic], address: object, source: Decoder | Range | None
) -> list[Diagnostic]:
    """The diagnostics with the object that they are about, and its source where they have none."""
    return [
        structs.replace(
            each.at(source.range_of(each.path) if isinstance(source, Decoder) else source),
            address=each.address or str(address),
        )
        for each in diagnostics
    ]


def as_warnings(failure: DiagnosticError) -> list[Diagnostic]:
    return [structs.replace(each, severity=Severity.WARNING) for each in failure.diagnostics]


def _refuse_to_store(node: ResourceNode, config: Object) -> None:
    for path in sensitive_paths(config):
        if has_ephemeral(at_path(config, path)) and not is_write_only(node.body.schema.block, path):
            detail = "Only a write-only argument can take one, as all others go into the state."
            raise error(
                "Invalid use of an ephemeral value", detail, node.body.decoder.range_of(path)
            )


def _same_expansion(old: Expansion, new: Expansion) -> bool:
    """Also gives `new` the old names of each instance that has not changed."""
    assert isinstance(new, dict)
    for key, names in new.items():
        before = old.get(key)
        if before is not None and all(identical(before[name], names[name]) for name in names):
            new[key] = before
    return old.keys() == new.keys() and all(new[key] is old[key] for key in new)
