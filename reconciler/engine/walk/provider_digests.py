"""Digests each provider's configuration, which says where it looks for its objects."""

from __future__ import annotations

from reconciler.engine.comparing import digest
from reconciler.engine.secrets import is_credential_name
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import ProviderAddress
from reconciler.language.values import Null, Object, Sensitive, Value, has_unknown

UNCONFIGURED = digest(str([[], []]))
"""The digest of a provider that has no arguments and no environment variables."""
_VARIABLE_PREFIXES = {
    "azuread": "ARM_",
    "azurerm": "ARM_",
    "google-beta": "GOOGLE_",
    "helm": "KUBE",
    "kubectl": "KUBE",
    "kubernetes": "KUBE",
    "postgresql": "PG",
}
"""The providers whose environment variables do not start with their own name."""


def provider_digests(walk: Walk) -> dict[str, str]:
    """Leaves out a configuration that is not known yet."""
    return {
        str(address): digest(_configuration_of(address.provider, config, walk.context))
        for address, config in walk.configured.configurations.items()
        if not has_unknown(config)
    }


def _configuration_of(provider: ProviderAddress, config: Value, context: Context) -> str:
    """A provider's arguments and environment variables as text, without the credentials."""
    prefix = _VARIABLE_PREFIXES.get(provider.type, f"{provider.type.upper()}_")
    variables = {n: v for n, v in context.stack.environment.items() if n.startswith(prefix)}
    return context.cache.secrets.redact(str([_public(config), _public(Object(variables))]))


def _public(value: Value) -> object:
    """Unset arguments are left out too, since an upgrade of the provider adds more of them."""
    if isinstance(value, dict):
        shown = {
            name: _public(item) for name, item in value.items() if not is_credential_name(name)
        }
        return sorted((name, item) for name, item in shown.items() if item not in (None, []))
    if isinstance(value, list):
        return [_public(item) for item in value]
    return None if isinstance(value, Null | Sensitive) else value
