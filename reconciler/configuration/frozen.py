"""A configuration inside a saved plan: the text of its files, and which module calls which."""

from __future__ import annotations

from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.configuration.folder import Folder
from reconciler.configuration.model import Configuration, Module, ModuleTree
from reconciler.configuration.problems import Problems
from reconciler.configuration.protection import with_protection
from reconciler.language.addresses import ModulePath
from reconciler.language.diagnostics import SourceFile, error
from reconciler.language.parsing import ParseCache

_VERSION = 1
_WAY_OUT = "Make the plan again."


class _Header(Struct):
    version: int


class _Node(Struct, omit_defaults=True):
    directory: str
    children: dict[str, _Node]
    protected: tuple[str, ...] = ()


class _Frozen(_Header):
    root: _Node
    files: dict[str, list[SourceFile]]
    """By folder."""


def freeze(configuration: Configuration) -> bytes:
    def node(tree: ModuleTree) -> _Node:
        children = {name: node(child) for name, child in tree.children.items()}
        return _Node(tree.directory, children, tuple(sorted(tree.protected)))

    files = {tree.directory: list(tree.module.files) for tree in configuration.root.walk()}
    return msgspec.json.encode(_Frozen(_VERSION, node(configuration.root), files))


def thaw(data: bytes, directory: Path, parser: ParseCache) -> Configuration:
    modules: dict[str, Module] = {}

    def tree(path: ModulePath, node: _Node) -> ModuleTree:
        module = with_protection(modules[node.directory], node.protected)
        children = {name: tree((*path, name), node.children[name]) for name in module.calls}
        return ModuleTree(path, node.directory, module, children, frozenset(node.protected))

    problems = Problems()
    try:
        if msgspec.json.decode(data, type=_Header).version > _VERSION:
            raise error("The saved plan is from a newer release", _WAY_OUT)
        stored = msgspec.json.decode(data, type=_Frozen)
        for folder, sources in stored.files.items():
            reading = Folder(parser).read(sources)
            modules[folder] = reading.module
            problems.extend(reading.diagnostics)
        warnings = problems.settle()
        root = tree((), stored.root)
    except (ValueError, msgspec.DecodeError, KeyError, RecursionError):
        raise error("The configuration in the saved plan is damaged", _WAY_OUT) from None
    return Configuration(root, frozenset([directory / folder for folder in modules]), warnings)
