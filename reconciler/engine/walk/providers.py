"""The providers that a walk has configured: one for each instance of a `provider` block."""

from __future__ import annotations

from reconciler.engine.graph.nodes import ProviderNode
from reconciler.engine.walk.instance import Instance
from reconciler.language.addresses import ProviderConfigAddress, key_text
from reconciler.language.convert import convert
from reconciler.language.diagnostics import error, suggest
from reconciler.language.types import STRING
from reconciler.language.values import Value
from reconciler.providers.base import Provider
from reconciler.state.model import ObjectKey


class ConfiguredProviders(dict[ProviderConfigAddress, Provider]):
    def __init__(self) -> None:
        super().__init__()
        self.configurations: dict[ProviderConfigAddress, Value] = {}
        """The arguments of each, with their marks."""

    def chosen(self, instance: Instance) -> ProviderConfigAddress:
        """Returns the provider that the configuration gives to an instance of a resource."""
        node, module, names = instance.node, instance.module, instance.names
        if node.provider_key is None:
            return node.provider.address
        expression, depth = node.provider_key.expression, node.provider_key.call_depth
        while depth and len(module.address) >= depth:
            assert module.parent is not None
            module, names = module.parent, module.names
        key = expression.evaluate(module.scope_with(names))
        if not isinstance(key, str | int):
            detail = (
                "A provider's instance key must be a string that is known while planning and is "
                "not sensitive."
            )
            raise error("Invalid provider instance key", detail, expression.range)
        text = str(convert(key, STRING))
        address = node.provider.address._replace(key=text)
        if address not in self:
            keys = [str(a.key) for a in self if a._replace(key=None) == node.provider.address]
            detail = f"The for_each of {node.provider} has no key {key_text(text)}."
            raise error(
                "Provider instance not present", detail + suggest(text, keys), expression.range
            )
        return address

    def of_stored(
        self, node: ProviderNode, key: ObjectKey, stored: ProviderConfigAddress
    ) -> ProviderConfigAddress:
        """Returns the provider of a stored object for which the configuration chooses none."""
        if node.for_each is None:
            return node.address
        address = node.address._replace(key=stored.key)
        if address not in self:
            detail = (
                f"{key} was made with {stored}, which the for_each of {node} does not have. "
                "Keep a provider's instance until all of its objects are destroyed."
            )
            raise error("Provider instance not present", detail, node.for_each.range)
        return address
