"""Keeps a provider from being reused once a resource that its block depends on has changed.

Equal arguments do not prove that configuring again would give the same result: the resource may
have rebuilt the server at the same address, or replaced the credentials that a helper hands out.
"""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.engine.graph.nodes import Node, ProviderNode
from reconciler.language.addresses import ProviderAddress
from reconciler.providers.host import ProviderSet


class ProviderExpiry:
    def __init__(self, nodes: Iterable[Node], providers: ProviderSet) -> None:
        self._providers = providers
        self._dependent = [n for n in nodes if isinstance(n, ProviderNode) and n.upstream]
        self._changed: dict[ProviderAddress, set[str]] = {
            node.address.provider: set() for node in self._dependent
        }
        """For each provider, the blocks that were changed since it last expired."""

    def note_change(self, block: str) -> None:
        for blocks in self._changed.values():
            blocks.add(block)

    def before_configuring(self, node: ProviderNode) -> None:
        provider = node.address.provider
        if node.upstream and not node.upstream.isdisjoint(self._changed[provider]):
            self._providers.expire(provider)
            self._changed[provider].clear()

    def after_apply(self) -> None:
        """A provider that had nothing to do in this apply must not stay warm for the next run."""
        for node in self._dependent:
            self.before_configuring(node)
