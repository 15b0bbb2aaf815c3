"""Keeps a stack's provider configuration, so that its objects can be reached without its folder.

Without its `provider` blocks, a provider would look in its default account and region, find
nothing, and the objects would be forgotten. So each apply of a stack that configures a provider
keeps a private copy of the configuration and the variables.
"""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from reconciler.configuration.frozen import freeze
from reconciler.configuration.loader import Loader
from reconciler.configuration.model import Configuration, Module, ModuleTree
from reconciler.engine.graph.nodes import ProviderNode
from reconciler.engine.stack import Stack
from reconciler.engine.walk.context import Context
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import error
from reconciler.language.plain import decode_typed, dumps, encode_typed, loads
from reconciler.language.types import DYNAMIC
from reconciler.language.values import NULL, Value
from reconciler.state import files
from reconciler.state.encryption.codec import Codec
from reconciler.state.encryption.files import write_if_changed

_VERSION = 1
NO_CONFIGURATION = Configuration(ModuleTree((), ".", Module(), {}), frozenset())


class _Copy(Struct):
    version: int
    configuration: bytes
    variables: bytes
    needed: list[str]


class LastConfiguration:
    def __init__(self, stack: Stack, loader: Loader, codec: Codec) -> None:
        self._path = stack.last_configuration_path
        self._loader, self._codec = loader, codec

    def save(self, context: Context) -> None:
        graph = context.graph
        providers = [n for n in graph.order if isinstance(n, ProviderNode) and not n.tree.path]
        with files.reporting(f"write {self._path}"):
            if not any(node.decoder for node in providers):
                self._path.unlink(missing_ok=True)
                return
            needed = sorted(node.id for node in graph.closure(providers))
            declared = graph.configuration.root.module.variables
            variables = {
                name: encode_typed(NULL if declared[name].ephemeral else value, DYNAMIC)
                for name, value in context.variables.items()
                if f"var.{name}" in needed
            }
            copy = _Copy(_VERSION, freeze(graph.configuration), dumps(variables), needed)
            write_if_changed(self._path, msgspec.msgpack.encode(copy), self._codec)

    def load(self) -> tuple[Configuration, Mapping[str, Value]]:
        """A configuration with no resources and no folders, and the values of its variables."""
        if not self._path.exists():
            return NO_CONFIGURATION, {}
        copy = self._read()
        old = self._loader.thaw(copy.configuration).root.module
        module = Module(
            providers=old.providers,
            requirements=old.requirements,
            variables={n: v for n, v in old.variables.items() if f"var.{n}" in copy.needed},
            locals={n: v for n, v in old.locals.items() if f"local.{n}" in copy.needed},
            resources={
                n: v
                for n, v in old.resources.items()
                if v.mode is not Mode.MANAGED and n in copy.needed
            },
        )
        variables = {n: decode_typed(each, DYNAMIC) for n, each in loads(copy.variables).items()}
        return Configuration(ModuleTree((), ".", module, {}), frozenset()), variables

    def _read(self) -> _Copy:
        what = f"the copy of the last configuration in {self._path}"
        data = self._codec.decrypt(self._path.read_bytes(), what).data
        try:
            copy = msgspec.msgpack.decode(data, type=_Copy)
        except msgspec.DecodeError:
            copy = None
        if copy is None or copy.version != _VERSION:
            detail = (
                f"{self._path} is damaged or from a newer release. Put the stack's folder back, "
                "so that its `provider` blocks can be read."
            )
            raise error("Cannot tell how the stack's providers were configured", detail)
        return copy
