"""Decides whether a built-in or the plugin serves a provider, for a whole stack at once."""

from __future__ import annotations

from msgspec import Struct

from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.diagnostics import error, suggest
from reconciler.providers.builtin.catalog import Builtin, builtin_for
from reconciler.providers.install.lock_file import LockFile
from reconciler.providers.request import ProviderRequest
from reconciler.providers.usage import ProviderUsage

BUILTIN, PLUGIN = "builtin", "plugin"
_TERRAFORM = ProviderAddress.implied("terraform")


class ProviderChoice(Struct, frozen=True):
    builtin: type[Builtin] | None
    reason: str = ""
    """A clause to follow "because". Empty where there was nothing to choose."""


def choose(usage: ProviderUsage, request: ProviderRequest, lock_file: LockFile) -> ProviderChoice:
    address = usage.address
    builtin = builtin_for(address)
    forced = _forced(address, request)
    if address[:2] == _TERRAFORM[:2] and (builtin is None or forced == PLUGIN):
        detail = f"{address} has no plugin, and the only provider in its namespace is {_TERRAFORM}."
        raise error("Provider is not available", detail, usage.where)
    if forced == PLUGIN:
        return ProviderChoice(None, "the settings ask for it")
    unsupported_reason = (
        _unsupported_reason(builtin, usage, request) if builtin else "there is none"
    )
    if forced == BUILTIN:
        if unsupported_reason:
            raise error(
                f"The built-in provider cannot serve {address}",
                f"The settings ask for the built-in provider, but {unsupported_reason}. "
                "Remove that setting to use the plugin.",
                usage.where,
            )
        return ProviderChoice(builtin, "the settings ask for it")
    if builtin is None:
        return ProviderChoice(None)
    if not unsupported_reason and builtin.prefers_plugin:
        if lock_file.entry(address):
            unsupported_reason = "the lock file pins it"
        elif usage.stored_types and request.writers.get(str(address)) != BUILTIN:
            unsupported_reason = "the plugin wrote objects in the state"
    return (
        ProviderChoice(None, unsupported_reason) if unsupported_reason else ProviderChoice(builtin)
    )


def _unsupported_reason(
    builtin: type[Builtin], usage: ProviderUsage, request: ProviderRequest
) -> str:
    ephemeral = [each.type for each in usage.resources if each.mode is Mode.EPHEMERAL]
    if ephemeral and usage.address != _TERRAFORM:
        return f"the ephemeral resource {min(ephemeral)} is not built in"
    for name, inactive in builtin.plugin_variables.items():
        if request.environment.get(name, "") not in ("", inactive):
            return f"the variable {name} is not built in"
    return builtin.unsupported_reason(usage)


def _forced(address: ProviderAddress, request: ProviderRequest) -> str:
    """Returns the choice of the most specific setting that names this provider."""
    by_length: dict[int, str] = {}
    for name, choice in request.choices.items():
        if choice not in (BUILTIN, PLUGIN):
            raise error(
                f'Invalid choice for the provider "{name}"',
                f'It must be "{BUILTIN}" or "{PLUGIN}".{suggest(choice, (BUILTIN, PLUGIN))}',
            )
        parts = name.split("/")
        if len(parts) <= 3 and ProviderAddress.of(*address[: -len(parts)], *parts) == address:
            by_length[len(parts)] = choice
    return by_length[max(by_length)] if by_length else ""
