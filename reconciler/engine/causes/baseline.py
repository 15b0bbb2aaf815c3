"""Digests what a plan was made from, so that a later plan can tell what has changed since.

The records keep digests and no text, so they stay small and give away nothing that the state does
not. What could be guessed from its digest, such as a variable's value, is digested with a key.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.inputs import given_variables
from reconciler.configuration.model import ModuleTree
from reconciler.engine.comparing import digest, json_text
from reconciler.engine.graph.graph import Graph
from reconciler.engine.graph.nodes import (
    CallNode,
    Node,
    OutputNode,
    ProviderNode,
    ResourceNode,
    VariableNode,
    expressions_of,
)
from reconciler.engine.planning.draft import Draft
from reconciler.engine.walk.provider_digests import provider_digests
from reconciler.language.addresses import ModulePath, ProviderConfigAddress
from reconciler.state.model import Baseline

_LOCK_FILE = ".terraform.lock.hcl"


class Declarations:
    """The digests of a graph's declarations. They are worked out once for each graph."""

    def __init__(self, graph: Graph, directory: Path, earlier: Declarations | None) -> None:
        self.graph = graph
        self.digests: dict[str, str] = {}
        self.packages: dict[str, tuple[str, str]] = {}
        """For each call of a module from outside the source: its name and its files' digest."""
        self._by_declaration: dict[object, str] = {}
        cached = earlier._by_declaration if earlier else {}
        folders, trees = graph.configuration.folders, graph.configuration.root.walk()
        local = {tree.path for tree in trees if _is_local(tree, directory, folders)}
        for node in graph.order:
            if node.tree.path not in local and not isinstance(node, ResourceNode | VariableNode):
                continue
            declaration = node.body if isinstance(node, ResourceNode) else node
            found = cached.get(declaration) or _digest_declaration(node, local)
            self.digests[node.id] = self._by_declaration[declaration] = found
            if isinstance(node, CallNode) and (*node.tree.path, node.call.name) not in local:
                files = [t.module.files for t in node.tree.children[node.call.name].walk()]
                name = f"{node.id} {digest(node.call.source, node.call.version)}"
                self.packages[node.id] = name, digest([[f.text for f in each] for each in files])


def _is_local(tree: ModuleTree, directory: Path, folders: frozenset[Path]) -> bool:
    folder = directory / tree.directory
    return not tree.path or folder in folders or folder.resolve() in folders


def _digest_declaration(node: Node, local: set[ModulePath]) -> str:
    """What is written inside a module from outside the source is left to its package's digest."""
    written_in = node.tree.path[:-1] if isinstance(node, VariableNode) else node.tree.path
    if written_in not in local:
        return digest()
    parts: list[object] = [
        each.text if isinstance(each, Decoder) else each.range.text for each in expressions_of(node)
    ]
    match node:
        case ResourceNode(resource=resource):
            lifecycle = resource.lifecycle
            parts += [str(resource.provider), lifecycle.ignore_all]
            parts += [path for path, _ in lifecycle.ignore_changes]
            parts += [trigger.range.text for trigger in lifecycle.replace_triggered_by]
        case VariableNode(variable=variable) if node.tree.path in local:
            parts += [variable.sensitive, str(variable.constraint and variable.constraint.type)]
            parts += [] if variable.default is None else [json_text(variable.default)]
        case CallNode(call=call):
            parts += [call.source, call.version, str(call.providers)]
        case OutputNode():
            parts.append(node.output.sensitive)
    return digest(*parts)


class Inputs:
    """What one plan was made from: its baseline, and who read which part of it."""

    def __init__(self, draft: Draft, declarations: Declarations) -> None:
        self.outside_names: dict[str, list[str]] = {}
        """By node: the names in `baseline.outside` that it reads itself."""
        self._context = context = draft.walk.context
        self._declarations, self._overridden = declarations, draft.options.variables
        self._source = dict(declarations.digests)
        self._named_files: dict[str, str] = {}
        self._outside: dict[str, str] = {}
        for node_id, (name, found) in declarations.packages.items():
            self._add_outside(node_id, name, found)
        self._add_variables()
        for node_id, paths in draft.walk.paths_read.items():
            self._add_files(node_id, paths)
        for node_id, named in draft.walk.source_paths.read_by_nodes().items():
            if found := context.source_files.digest(named):
                self._source[files_key(node_id)] = self._named_files[node_id] = digest(found)
        lock_file = self._content(context.stack.directory / _LOCK_FILE)
        for node_id in {str(address._replace(key=None)) for address in draft.walk.configured}:
            self._source[files_key(node_id)] = digest(
                lock_file, self._source.get(files_key(node_id))
            )
        reads_time = any("plantimestamp" in calls for calls in draft.walk.clock_calls.values())
        self.baseline = Baseline(
            source=self._source,
            outside=self._outside,
            providers=provider_digests(draft.walk),
            time=context.environment.plan_time if reads_time else None,
        )

    def of_providers(self, addresses: Iterable[ProviderConfigAddress]) -> dict[str, str]:
        """For each provider's block, a digest of it and of what it refers to, as that is written.

        Secrets, the environment and what providers return are left out. A token among them may
        be new at each run, and a preview has others than the stack.
        """
        found, graph, stack = {}, self._context.graph, self._context.stack
        for name in {str(address._replace(key=None)) for address in addresses}:
            if isinstance(node := graph.nodes.get(name), ProviderNode) and not node.is_empty:
                parts = sorted((each.id, self._as_written(each)) for each in _needed_by(node))
                found[name] = digest(parts, stack.workspace, key=stack.digest_key)
        return found

    def _as_written(self, node: Node) -> str:
        if isinstance(node, VariableNode) and not node.tree.path:
            name = node.variable.name
            shown = name in self._written_variables and json_text(self._context.variables[name])
            return digest(self._declarations.digests[node.id], shown)
        package = self._declarations.packages.get(node.id)
        return digest(self._source.get(node.id), self._named_files.get(node.id), package)

    @cached_property
    def _written_variables(self) -> set[str]:
        """Those that a file of the source, a plain setting or a flag gives their value."""
        stack, module = self._context.stack, self._context.graph.configuration.root.module
        plain = given_variables(module, stack.variable_sources) - stack.outside_variables(module)
        kept = {name for name, variable in module.variables.items() if not variable.ephemeral}
        return plain | kept.intersection(self._overridden)

    def _add_outside(self, node_id: str, name: str, found: str) -> None:
        self._outside[name] = found
        self.outside_names.setdefault(node_id, []).append(name)

    def _add_variables(self) -> None:
        stack, module = self._context.stack, self._context.graph.configuration.root.module
        if not module.variables:
            return
        outside = stack.outside_variables(module)
        for name, value in self._context.variables.items():
            if module.variables[name].ephemeral:
                continue  # It can change no object, and not even its digest may be stored.
            node_id, found = f"var.{name}", digest(json_text(value), key=stack.digest_key)
            if name not in outside:
                self._source[node_id] = digest(self._source[node_id], found)
            else:
                self._add_outside(node_id, node_id, found)

    def _add_files(self, node_id: str, paths: Iterable[Path]) -> None:
        """A function that lists a folder depends on the names in it, and not on their content."""
        stack, own = self._context.stack, []
        for path in sorted(paths):
            found = digest(sorted(os.listdir(path))) if path.is_dir() else self._content(path)
            if _is_in_source(path, self._context.graph, stack.source_root):
                own.append(found)
            else:
                name = f"file {digest(os.path.normpath(path))}"
                self._add_outside(node_id, name, digest(found, key=stack.digest_key))
        if own:
            self._source[node_id] = digest(self._source.get(node_id), own)

    def _content(self, path: Path) -> str:
        return self._context.cache.file_digests.of(path)


def _needed_by(node: Node) -> set[Node]:
    """The node, and all that it needs, however indirectly."""
    found, due = set[Node](), [node]
    while due:
        if (each := due.pop()) not in found:
            found.add(each)
            due += each.needs
    return found


def files_key(node_id: str) -> str:
    """The name in `baseline.source` of the files that a provider reads for a declaration."""
    return f"files {node_id}"


def _is_in_source(path: Path, graph: Graph, root: Path | None) -> bool:
    whole = Path(os.path.normpath(path))
    return any(whole.is_relative_to(top) for top in (root, *graph.configuration.folders) if top)
