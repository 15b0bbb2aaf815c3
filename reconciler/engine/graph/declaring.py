"""Makes a node of each declaration, and finds the provider configuration of each resource."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import ModuleCall, ModuleTree, ProviderName, Resource, When
from reconciler.engine.graph.nodes import (
    CallNode,
    CheckNode,
    ImportNode,
    LocalNode,
    ModuleNode,
    Node,
    OutputNode,
    ProviderKey,
    ProviderNode,
    ResourceBody,
    ResourceNode,
    VariableNode,
)
from reconciler.engine.graph.provisioners import read_steps
from reconciler.language.addresses import (
    Mode,
    ModulePath,
    ProviderAddress,
    ProviderConfigAddress,
    module_prefix,
)
from reconciler.language.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Range,
    SourceFile,
    error,
    suggest,
)
from reconciler.language.parsing import parse_file
from reconciler.language.schema import BlockSchema
from reconciler.providers.base import ResourceSchema
from reconciler.providers.host import ProviderSet

Bodies: TypeAlias = Mapping[Resource, ResourceBody]
_Resolved: TypeAlias = tuple[ProviderNode, ProviderKey | None]
_KINDS = {
    Mode.MANAGED: "a resource type",
    Mode.DATA: "a data source",
    Mode.EPHEMERAL: "an ephemeral resource",
}
_NO_ARGUMENTS = BlockSchema()


def call_id(path: ModulePath) -> str:
    return f"{module_prefix(path)[:-1]} (instances)"


def schema_of(
    providers: ProviderSet,
    provider: ProviderAddress,
    mode: Mode,
    type_name: str,
    where: Range | None = None,
) -> ResourceSchema:
    schema = providers.schema(provider)
    types, kind = schema.types(mode), _KINDS[mode].partition(" ")[2]
    if type_name in types:
        return types[type_name]
    others = " and ".join(_KINDS[each] for each in Mode if type_name in schema.types(each))
    near = f" It has {others} of that name." if others else ""
    detail = f'The provider {provider} has no {kind} "{type_name}".'
    raise error(f"Invalid {kind}", detail + (near or suggest(type_name, types)), where)


def _not_present(name: ProviderName, where: Range) -> DiagnosticError:
    detail = f'No provider block defines "{name}", and no caller passes it in.'
    return error("Provider configuration not present", detail, where)


class Declarer:
    def __init__(
        self, root: ModuleTree, providers: ProviderSet, cached: Bodies, without_arguments: bool
    ) -> None:
        self._without_arguments = without_arguments
        self.nodes: dict[str, Node] = {}
        self.bodies: dict[Resource, ResourceBody] = {}
        self.problems: list[Diagnostic] = []
        self._providers = providers
        self._cached = cached
        self._trees = {tree.path: tree for tree in root.walk()}
        self._configs: dict[ProviderConfigAddress, ProviderNode] = {}
        self._resolved: dict[tuple[ModulePath, ProviderName], _Resolved] = {}
        for tree in self._trees.values():
            self._declare_providers(tree)
            self._declare_values(tree)
            self._declare_resources(tree)

    def stored_provider(self, address: ProviderConfigAddress) -> ProviderNode | None:
        address = address._replace(key=None)
        if address in self._configs:
            return self._configs[address]
        settings = self._providers.schema(address.provider).config
        if (address.alias or address.module) and (settings.attributes or settings.blocks):
            return None
        # Any configuration of a provider that takes no settings is as good as another.
        return self._default(address.provider)

    def _add(self, node: Node) -> None:
        self.nodes[node.id] = node

    def _caller(self, tree: ModuleTree) -> tuple[ModuleTree, ModuleCall]:
        parent = self._trees[tree.path[:-1]]
        return parent, parent.module.calls[tree.path[-1]]

    def _declare_values(self, tree: ModuleTree) -> None:
        module, prefix = tree.module, module_prefix(tree.path)
        arguments = self._caller(tree)[1].arguments if tree.path else {}
        for name, variable in module.variables.items():
            given = arguments[name].expression if name in arguments else None
            key = f"var.{name}"
            self._add(
                VariableNode(
                    id=prefix + key, tree=tree, subject=key, variable=variable, argument=given
                )
            )
        for name, local in module.locals.items():
            key = f"local.{name}"
            self._add(LocalNode(id=prefix + key, tree=tree, subject=key, local=local))
        for name, output in module.outputs.items():
            key = f"output.{name}"
            self._add(OutputNode(id=prefix + key, tree=tree, subject=key, output=output))
        for name, call in module.calls.items():
            key = f"module.{name}"
            self._add(CallNode(id=call_id((*tree.path, name)), tree=tree, call=call))
            self._add(ModuleNode(id=prefix + key, tree=tree, subject=key, call=call))
        for name, check in module.checks.items():
            self._add(CheckNode(id=f"{prefix}check.{name}", tree=tree, check=check))
        for number, block in enumerate(module.imports, 1):
            self._add(ImportNode(id=f"{prefix}import {number}", tree=tree, block=block))

    def _declare_providers(self, tree: ModuleTree) -> None:
        passed = self._caller(tree)[1].providers if tree.path else {}
        for name, config in tree.module.providers.items():
            if config.empty and name in passed:
                continue  # It only says that the caller passes one. Otherwise it inherits nothing.
            provider = tree.module.provider_address(name.name)
            address = ProviderConfigAddress(provider, name.alias, tree.path)
            node = ProviderNode(
                id=str(address),
                tree=tree,
                address=address,
                for_each=config.for_each,
                is_empty=config.empty,
            )
            try:
                settings = self._providers.schema(provider).config
                node.decoder = Decoder(config.body, settings, config.range)
            except DiagnosticError as failure:
                node.problems = failure.diagnostics
            self._add_provider(node)
        if not tree.path:
            self._declare_expected_aliases(tree)

    def _declare_expected_aliases(self, root: ModuleTree) -> None:
        """A module that expects these from a caller can be validated by itself, but not planned."""
        for name, requirement in root.module.requirements.items():
            for alias in requirement.configuration_aliases:
                address = ProviderConfigAddress(requirement.address, alias)
                if address not in self._configs:
                    missing = _not_present(ProviderName(name, alias), requirement.range)
                    node = ProviderNode(id=str(address), tree=root, address=address)
                    node.problems = missing.diagnostics
                    self._add_provider(node)

    def _add_provider(self, node: ProviderNode) -> None:
        self._configs[node.address] = node
        self._add(node)

    def _declare_resources(self, tree: ModuleTree) -> None:
        prefix = module_prefix(tree.path)
        for subject, resource in tree.module.resources.items():
            try:
                provider, key = self._resolve(tree, resource.provider, resource.range)
                node = ResourceNode(
                    id=prefix + subject,
                    tree=tree,
                    subject=subject,
                    resource=resource,
                    body=self._read(resource, provider.address.provider),
                    provider=provider,
                    provider_key=ProviderKey(resource.provider_key)
                    if resource.provider_key
                    else key,
                    meta=self._meta(tree, resource, provider.address.provider),
                )
                self._add(node)
            except DiagnosticError as failure:
                self.problems += failure.diagnostics

    def _read(self, resource: Resource, provider: ProviderAddress) -> ResourceBody:
        schema = schema_of(self._providers, provider, resource.mode, resource.type, resource.range)
        if self._without_arguments and resource.mode is Mode.MANAGED:
            nothing = Decoder(parse_file(SourceFile("", "")), _NO_ARGUMENTS, resource.range)
            return ResourceBody(schema, nothing, (), (), object())
        body = self.bodies.get(resource) or self._cached.get(resource)
        if body is None or body.schema is not schema:
            decoder = Decoder(resource.body, schema.block, resource.range)
            steps = [read_steps(resource.provisioners, resource.connection, when) for when in When]
            edition = self._edition(resource, schema, decoder)
            body = ResourceBody(schema, decoder, steps[0], steps[1], edition)
        self.bodies[resource] = body
        return body

    def _edition(self, resource: Resource, schema: ResourceSchema, decoder: Decoder) -> object:
        if found := self._cached and self._earlier.get(_place(resource)):
            old, body = found
            is_same = body.schema is schema and _ignored(old) == _ignored(resource)
            if is_same and body.decoder.source == decoder.source:
                return body.edition
        return object()

    @cached_property
    def _earlier(self) -> dict[object, tuple[Resource, ResourceBody]]:
        return {_place(resource): (resource, body) for resource, body in self._cached.items()}

    def _meta(
        self, tree: ModuleTree, resource: Resource, provider: ProviderAddress
    ) -> Decoder | None:
        body = tree.module.provider_meta.get(resource.provider.name)
        if body is None:
            return None
        schema = self._providers.schema(provider).meta
        if schema is None:
            raise error(
                "Unsupported provider_meta",
                f"The provider {provider} does not accept a provider_meta block. Remove the block.",
                body.range,
            )
        return Decoder(body, schema)

    def _resolve(self, tree: ModuleTree, name: ProviderName, where: Range) -> _Resolved:
        key = tree.path, name
        if key not in self._resolved:
            provider = tree.module.provider_address(name.name)
            found = self._inherited(tree, provider, name.alias)
            if found is None:
                raise _not_present(name, where)
            self._resolved[key] = found
        return self._resolved[key]

    def _inherited(
        self, tree: ModuleTree, provider: ProviderAddress, alias: str
    ) -> _Resolved | None:
        own = self._configs.get(ProviderConfigAddress(provider, alias, tree.path))
        if own is not None:
            return own, None
        if not tree.path:
            return None if alias else (self._default(provider), None)
        parent, call = self._caller(tree)
        for inner, outer in call.providers.items():
            if (tree.module.provider_address(inner.name), inner.alias) == (provider, alias):
                source = parent.module.provider_address(outer.name)
                found = self._inherited(parent, source, outer.alias)
                if found and inner in call.provider_keys:
                    return found[0], ProviderKey(call.provider_keys[inner], len(tree.path))
                return found
        return None if alias else self._inherited(parent, provider, "")

    def _default(self, provider: ProviderAddress) -> ProviderNode:
        address = ProviderConfigAddress(provider)
        if address not in self._configs:
            self._add_provider(ProviderNode(id=str(address), tree=self._trees[()], address=address))
        return self._configs[address]


def _place(resource: Resource) -> object:
    return resource.range.file.name, resource.mode, resource.type, resource.name


def _ignored(resource: Resource) -> object:
    return resource.lifecycle.ignore_all, [path for path, _ in resource.lifecycle.ignore_changes]
