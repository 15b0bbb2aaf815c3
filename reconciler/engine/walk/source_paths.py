"""Collects the paths of the source that a walk's arguments and provisioners name.

They are among the stack's inputs, since a provider or a command may read them. A word counts if
something exists at that path, or if it is written like a path, as its file may come later.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import TypeAlias

from msgspec import structs

from reconciler.engine.graph.linking import is_pure
from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.named_paths import ArgumentPaths, SourcePaths, as_written
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.instance import Instance, Step
from reconciler.engine.walk.path_index import Candidates, PathIndex
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.values import (
    UNKNOWN,
    Object,
    Tuple,
    Unknown,
    Value,
    has_ephemeral,
    has_sensitive,
    identical,
)
from reconciler.state.model import ObjectKey
from reconciler.system.file_names import is_ignored, is_log

_FILE_NAME = r"[^:@$\s]*[^:@$\s/.]\.[A-Za-z]\w{0,9}"
_EXPANSION = r"\$\w+|\$\{\w+\}|\{[^{}/]*(?:,|\.\.)[^{}/]*\}"
"""A shell's variable or alternatives. An interpolation is left for the apply to evaluate."""
_OUTPUT_ARGUMENTS = {
    "archive_file": "output_path",
    "local_file": "filename",
    "local_sensitive_file": "filename",
}
_PROVISIONERS = ""
"""Stands for all provisioners among the nodes. What they read changes no planned value."""

Arguments: TypeAlias = tuple[ObjectKey | None, Value]
"""The arguments of an instance with its key, or else those of its provisioners."""


class SourcePathCollector:
    """Does nothing for a stack that has no source."""

    def __init__(self, context: Context) -> None:
        self._context, self._root = context, context.stack.source_root
        self._kept = context.cache.paths
        self._blocks: dict[int, Arguments] = {}
        """By the identity of the value."""
        self._others = PathIndex()
        self._provisioner_inputs: dict[ResourceNode, tuple[str, list[str], bool]] = {}
        self._readers: dict[str, set[str]] = {}
        """By each named path that exists: the nodes that name it."""
        self._outputs: frozenset[str] = frozenset()

    def add_arguments(self, instance: Instance, config: Object) -> None:
        if self._root:
            self._blocks[id(config)] = instance.key, config

    def added(self, value: Value) -> tuple[int, Arguments]:
        """Gives arguments that were added, in the form that `add_again` takes in a later walk."""
        return id(value), self._blocks[id(value)]

    def add_again(self, found: Iterable[tuple[int, Arguments]]) -> None:
        self._blocks.update(found)

    def add(self, config: Object, provider: Node | None = None) -> None:
        """Adds the arguments of a provider, or else those of a provisioner."""
        if self._root:
            node_id = provider.id if provider else _PROVISIONERS
            self._others.count([self._candidates(node_id, config, provider is None)], 1)

    def add_provisioners(self, instance: Instance, own: Value, revision: str) -> None:
        """Evaluates them as far as a plan can. The files that they read change with `revision`."""
        module = instance.module
        if shared := self.provisioner_inputs(instance.node, module, revision):
            found = module.cached(
                instance.slot(Step.PROVISIONERS),
                [own, instance.names, *shared],
                lambda _: _evaluate_provisioners(instance, own),
                identical,
            )
            self._blocks[id(found)] = None, found

    def provisioner_inputs(
        self, node: ResourceNode, module: ModuleScope, revision: str
    ) -> Sequence[object]:
        """What decides the provisioners' arguments, besides the instance. Empty if it has none."""
        if not (self._root and (node.body.at_create or node.body.at_destroy)):
            return ()
        if node not in self._provisioner_inputs:
            self._provisioner_inputs[node] = _provisioner_inputs(node)
        text, subjects, pure = self._provisioner_inputs[node]
        return [text, pure or revision or object(), *map(module.symbols.get, subjects)]

    def collect(self, whole: bool) -> SourcePaths:
        """To be called once the walk has ended. Only a whole walk updates the kept index."""
        if not self._root:
            return SourcePaths()
        self._kept.drop_outdated(self._context.cache.secrets.count)
        indexes = self._kept if whole else PathIndex(), self._others
        indexes[0].update(self._blocks, self._search)
        directory, first_steps = self._context.stack.directory, {".", ".."}
        with suppress(OSError):
            first_steps.update(os.listdir(directory))
        outputs = self._outputs = frozenset().union(*[index.outputs for index in indexes])
        for index in indexes:
            for path, node_id in index.existing(directory, first_steps):
                self._readers.setdefault(path, set()).add(node_id)
        named = frozenset(self._readers).union(*[index.certain for index in indexes])
        commanded = (path for path, nodes in self._readers.items() if _PROVISIONERS in nodes)
        in_commands = frozenset(filterfalse(_holds_module, commanded))
        return SourcePaths(named - outputs, outputs, in_commands)

    def read_by_nodes(self) -> dict[str, list[str]]:
        """By resource, data source and provider: the collected paths that it may read.

        A folder that holds the root module is left out, as it says nothing about what is read.
        """
        found: dict[str, list[str]] = {}
        for path in sorted(filterfalse(_holds_module, self._readers.keys() - self._outputs)):
            for node_id in self._readers[path] - {_PROVISIONERS}:
                found.setdefault(node_id, []).append(path)
        return found

    def read_by_providers_and_objects(self) -> tuple[set[str], set[str]]:
        """The paths that providers' arguments name, and those that managed resources' do."""
        by_providers, by_objects = set[str](), set[str]()
        for path, node_ids in self._readers.items():
            for node in map(self._context.graph.nodes.get, node_ids):
                if isinstance(node, ProviderNode):
                    by_providers.add(path)
                elif isinstance(node, ResourceNode) and node.resource.mode is Mode.MANAGED:
                    by_objects.add(path)
        return by_providers, by_objects

    def instances_naming(self, paths: set[str]) -> Iterator[ObjectKey]:
        for identity, (key, _) in self._blocks.items():
            is_managed = key and key.address.mode is Mode.MANAGED
            named = self._kept.blocks[identity][1]
            if key and is_managed and not paths.isdisjoint(named[0].possible):
                yield key

    def _search(self, block: Arguments) -> tuple[Value, Sequence[Candidates]]:
        key, config = block
        if known := self._kept.blocks.get(id(config)):
            return known
        if key is None:
            assert isinstance(config, Tuple)
            return config, [self._of_provisioner(each) for each in config]
        assert isinstance(config, Object)
        address = key.address
        is_data, output = address.mode is Mode.DATA, _OUTPUT_ARGUMENTS.get(address.type, "")
        output = "" if is_data and output == "filename" else output
        return config, [self._candidates(sys.intern(address.block), config, is_data, output)]

    def _of_provisioner(self, found: Value) -> Candidates:
        if isinstance(found, Object):
            return self._candidates(_PROVISIONERS, found, may_read_module=True)
        path = ArgumentPaths(Object(), self._context.stack.directory, self._root).resolve(
            str(found)
        )
        return Candidates(_PROVISIONERS, [path] if path else [])

    def _candidates(
        self, node_id: str, config: Object, may_read_module: bool, output: str = ""
    ) -> Candidates:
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
        return Candidates(
            node_id, [*certain], [*named.keys() - outputs], [*filter(self._counts, outputs)]
        )

    def _named(
        self, paths: ArgumentPaths, is_command: bool, may_read_module: bool
    ) -> Iterable[tuple[str, bool]]:
        """Gives each path, and whether it is written like one."""
        whole, folders = set(paths.texts()), paths.folders() if is_command else [""]
        words = paths.words()
        if is_command:
            words |= {
                re.sub(_EXPANSION, "*", word) for word in words - whole if word.startswith("../")
            }
        found: dict[str, bool] = {}
        for folder in folders:
            # A command may read anything in its folder, unless that holds other stacks too.
            if (path := paths.resolve(".", folder)) and not _holds_module(path):
                found[path] = True
            for word in words:
                is_clear = is_command or word in whole
                if not (is_clear or "." in word or "/" in word):
                    continue
                if (joined := paths.joined(word, folder)) is None:
                    continue
                path, before = os.path.normpath(joined), _folder_before_parent(joined)
                if before and not self._kept.is_folder(f"{self._context.stack.directory}/{before}"):
                    continue
                if path == "." and not (may_read_module and word in whole):
                    continue
                if is_clear or not _holds_module(path):
                    is_path = _is_written_as_path(word, word in whole, is_command)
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


def _provisioner_inputs(node: ResourceNode) -> tuple[str, list[str], bool]:
    """Their text, which outlasts edits of the file; their symbols; and whether those decide all."""
    steps = (*node.body.at_create, *node.body.at_destroy)
    decoders = [decoder for step in steps for decoder in step.decoders]
    return (
        sys.intern(repr([(node.tree.directory, step.recorded) for step in steps])),
        [reference.subject for decoder in decoders for reference in decoder.references],
        all(is_pure(decoder.calls) for decoder in decoders),
    )


def _evaluate_provisioners(instance: Instance, own: Value) -> Value:
    """Gives the arguments of each provisioner, and then each path that their functions read."""
    scope, body, found = instance.provisioner_scope(own, UNKNOWN), instance.node.body, Tuple()
    reading = structs.replace(scope.environment, paths_read=set(), clock_calls=set())
    scope = structs.replace(scope, environment=reading)
    for step in (*body.at_create, *body.at_destroy):
        with suppress(DiagnosticError):  # The apply reports it, if it still fails then.
            config = Object(step.decoder.evaluate(scope))
            for name, expression in step.decoder.expressions.items():
                if isinstance(config[name], Unknown):
                    config[name] = as_written(expression, instance.node.tree.directory)
            found.append(config)
            for connection in step.connections:
                connection.evaluate(scope)
    found += sorted(map(str, reading.paths_read))
    return found


def _holds_module(path: str) -> bool:
    """Whether the path is the root module's folder, or one above it."""
    return set(path.split("/")) <= {".", ".."}


def _folder_before_parent(path: str) -> str:
    """In `../a/../b`, it is `../a`. It has to exist, and may be a link."""
    found = "/.." in path and re.match(r"(.*?[^/.][^/]*)/\.\.(/|$)", path)
    return found[1] if found else ""


def _is_written_as_path(word: str, is_whole: bool, is_command: bool) -> bool:
    """A path with a space is a whole argument, or a quoted part of a command."""
    if not is_command and ("*" in word or "?" in word):
        return False
    if word.startswith(("./", "../", "/")) or "/../" in word:
        return set("${\\").isdisjoint(word) and (" " not in word or is_whole != is_command)
    return (is_whole or is_command) and re.fullmatch(_FILE_NAME, word) is not None
