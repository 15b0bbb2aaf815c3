"""Collects the paths of the source that a walk's arguments and provisioners name.

They are among the stack's inputs, since a provider or a command may read them. A word counts if
something exists at that path, or if it is written like a path, as its file may come later.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from msgspec import Struct, structs

from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.named_paths import ArgumentPaths, SourcePaths, as_written
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.instance import Instance
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.values import UNKNOWN, Object, Unknown, Value, has_ephemeral, has_sensitive
from reconciler.state.model import ObjectKey
from reconciler.system.file_names import is_ignored, is_log

_FILE_NAME = re.compile(r"[^:@$\s]*[^:@$\s/.]\.[A-Za-z]\w{0,9}")
_OUTPUT_ARGUMENTS = {
    "archive_file": "output_path",
    "local_file": "filename",
    "local_sensitive_file": "filename",
}
_PROVISIONERS = ""
"""Stands for all provisioners among the nodes. What they read changes no planned value."""


class _Candidates(Struct, frozen=True):
    """What one block's arguments name. It does not depend on the disk, so it can be cached."""

    certain: frozenset[str]
    possible: Mapping[str, list[str]]
    """Paths that count only if they exist, by their first step."""
    outputs: frozenset[str]


class SourcePathCollector:
    """Does nothing for a stack that has no source."""

    def __init__(self, context: Context) -> None:
        self._context, self._root = context, context.stack.source_root
        self._by_node: dict[str, list[_Candidates]] = {}
        self._by_instance: dict[ObjectKey, _Candidates] = {}

    def add_arguments(self, instance: Instance, config: Object) -> None:
        if self._root:
            node, key = instance.node, instance.key.address.key
            found = instance.module.cached(
                (node.body, key), [config], lambda _: self._of_block(instance, config)
            )
            self._by_node.setdefault(node.id, []).append(found)
            if found.possible and node.resource.mode is Mode.MANAGED:
                self._by_instance[instance.key] = found

    def add(self, config: Object, provider: Node | None = None) -> None:
        """Adds the arguments of a provider, or else those of a provisioner."""
        if self._root:
            found = self._candidates(config, may_read_module=provider is None)
            self._by_node.setdefault(provider.id if provider else _PROVISIONERS, []).append(found)

    def add_provisioners(self, instance: Instance, own: Value, revision: str) -> None:
        """Evaluates them as far as a plan can. The files that they read change with `revision`."""
        body, module = instance.node.body, instance.module
        if not (self._root and (body.at_create or body.at_destroy)):
            return
        decoders = [each for step in (*body.at_create, *body.at_destroy) for each in step.decoders]
        used = [module.symbols.get(r.subject) for each in decoders for r in each.references]
        found = module.cached(
            (body, instance.key.address.key, _PROVISIONERS),
            [own, instance.names, revision, *used] if revision else None,
            lambda _: list(self._of_provisioners(instance, own)),
        )
        self._by_node.setdefault(_PROVISIONERS, []).extend(found)

    @cached_property
    def found(self) -> SourcePaths:
        """To be read once the walk has ended."""
        every = [each for found in self._by_node.values() for each in found]
        outputs = frozenset().union(*[each.outputs for each in every])
        named = frozenset().union(*[each.certain for each in every], *self._existing.values())
        return SourcePaths(named - outputs, outputs)

    def read_by_nodes(self) -> Iterator[tuple[str, list[str]]]:
        """Yields each resource, data source and provider with the paths that it may read."""
        for node_id, paths in self._existing.items():
            if node_id != _PROVISIONERS and (read := paths - self.found.outputs):
                yield node_id, sorted(read)

    def read_by_providers_and_objects(self) -> tuple[set[str], set[str]]:
        """The paths that providers' arguments name, and those that managed resources' do."""
        by_providers, by_objects = set[str](), set[str]()
        for node_id, paths in self._existing.items():
            node = self._context.graph.nodes.get(node_id)
            if isinstance(node, ProviderNode):
                by_providers |= paths
            elif isinstance(node, ResourceNode) and node.resource.mode is Mode.MANAGED:
                by_objects |= paths.difference(*[each.outputs for each in self._by_node[node_id]])
        return by_providers, by_objects

    def instances_naming(self, paths: set[str]) -> Iterator[ObjectKey]:
        for key, found in self._by_instance.items():
            if any(not paths.isdisjoint(named) for named in found.possible.values()):
                yield key

    @cached_property
    def _existing(self) -> dict[str, set[str]]:
        directory, first_steps = str(self._context.stack.directory), {".", ".."}
        with suppress(OSError):
            first_steps.update(os.listdir(directory) if self._by_node else ())
        existing: dict[str, set[str]] = {}
        for node_id, found in self._by_node.items():
            for each in found:
                for step in first_steps.intersection(each.possible):
                    existing.setdefault(node_id, set()).update(each.possible[step])
        everything = set[str]().union(*existing.values())
        missing = {path for path in everything if not os.path.lexists(f"{directory}/{path}")}
        return {node_id: paths - missing for node_id, paths in existing.items()}

    def _of_block(self, instance: Instance, config: Object) -> _Candidates:
        block = instance.node.resource
        is_data, output = block.mode is Mode.DATA, _OUTPUT_ARGUMENTS.get(block.type, "")
        return self._candidates(config, is_data, "" if is_data and output == "filename" else output)

    def _of_provisioners(self, instance: Instance, own: Value) -> Iterator[_Candidates]:
        scope, body = instance.provisioner_scope(own, UNKNOWN), instance.node.body
        reading = structs.replace(scope.environment, paths_read=set(), clock_calls=set())
        scope = structs.replace(scope, environment=reading)
        for step in (*body.at_create, *body.at_destroy):
            with suppress(DiagnosticError):  # The apply reports it, if it still fails then.
                config = Object(step.decoder.evaluate(scope))
                for name, expression in step.decoder.expressions.items():
                    if isinstance(config[name], Unknown):
                        config[name] = as_written(expression, instance.node.tree.directory)
                yield self._candidates(config, may_read_module=True)
                for connection in step.connections:
                    connection.evaluate(scope)
        paths = ArgumentPaths(Object(), self._context.stack.directory, self._root)
        read = frozenset(filter(None, (paths.resolve(str(each)) for each in reading.paths_read)))
        yield _Candidates(read, {}, frozenset())

    def _candidates(self, config: Object, may_read_module: bool, output: str = "") -> _Candidates:
        """Inputs are shown and stored, so a word that may be part of a secret has to exist."""
        unmarked, directory = plain(config), self._context.stack.directory
        paths = ArgumentPaths(unmarked, directory, self._root)
        is_command = "command" in config or "program" in config
        outputs = paths.redirections() if is_command else set()
        if isinstance(target := unmarked.get(output), str):
            outputs.update(filter(None, [paths.resolve(target)]))
        if outputs and has_ephemeral(config):
            outputs = {path for path in outputs if self._context.cache.secrets.redact(path) == path}
        named = dict(self._named(paths, is_command, may_read_module))
        certain = {path for path, is_certain in named.items() if is_certain}
        if certain and has_sensitive(marked := self._context.cache.secrets.mark(config)):
            public = ArgumentPaths(marked, directory, self._root)
            certain.intersection_update(dict(self._named(public, is_command, may_read_module)))
        possible: dict[str, list[str]] = {}
        for path in named:
            possible.setdefault(path.partition("/")[0], []).append(path)
        return _Candidates(frozenset(certain), possible, frozenset(filter(self._counts, outputs)))

    def _named(
        self, paths: ArgumentPaths, is_command: bool, may_read_module: bool
    ) -> Iterable[tuple[str, bool]]:
        """Gives each path, and whether it is written like one."""
        whole, folders = set(paths.texts()), paths.folders() if is_command else [""]
        found: dict[str, bool] = {}
        for folder in folders:
            # A command may read anything in its folder, unless that holds other stacks too.
            if (path := paths.resolve(".", folder)) and not holds_module(path):
                found[path] = True
            for word in paths.words():
                is_clear = is_command or word in whole
                if not (is_clear or "." in word or "/" in word):
                    continue
                if (joined := paths.joined(word, folder)) is None:
                    continue
                path, before = os.path.normpath(joined), _folder_before_parent(joined)
                if before and not os.path.isdir(f"{self._context.stack.directory}/{before}"):
                    continue
                if path == "." and not (may_read_module and word in whole):
                    continue
                if is_clear or not holds_module(path):
                    is_path = _is_written_as_path(word, is_clear, is_command)
                    for each in {path, joined} if before else (path,):
                        found[each] = is_path or found.get(each, False)
        return [each for each in found.items() if self._counts(each[0])]

    def _counts(self, path: str) -> bool:
        """A state or a log is no input, and nor is anything outside the source."""
        if is_log(path) or any(map(is_ignored, path.split("/"))):
            return False
        if not path.startswith(".."):
            return True
        whole = os.path.normpath(f"{self._context.stack.directory}/{path}")
        return f"{whole}/".startswith(os.path.join(self._root or "", ""))


def holds_module(path: str) -> bool:
    """Whether the path is the root module's folder, or one above it."""
    return set(path.split("/")) <= {".", ".."}


def _folder_before_parent(path: str) -> str:
    """In `../a/../b`, it is `../a`. It has to exist, and may be a link."""
    found = re.match(r"(.*?[^/.][^/]*)/\.\.(/|$)", path)
    return found[1] if found else ""


def _is_written_as_path(word: str, is_clear: bool, is_command: bool) -> bool:
    if not is_command and ("*" in word or "?" in word):
        return False
    if word.startswith(("./", "../", "/")) or "/../" in word:
        return "$" not in word and (" " not in word or (is_clear and not is_command))
    return is_clear and _FILE_NAME.fullmatch(word) is not None
