"""The table of built-in providers. Each is imported only when a stack uses it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import ClassVar

from reconciler.language.addresses import ProviderAddress
from reconciler.providers.request import Implementation, ProviderRequest
from reconciler.providers.usage import ProviderUsage

_BUILTINS = {
    ProviderAddress.implied("terraform"): ("builtin.terraform", "Terraform"),
    ProviderAddress.implied("null"): ("builtin.null", "NullProvider"),
    ProviderAddress.implied("local"): ("builtin.local", "Local"),
    ProviderAddress.implied("aws"): ("aws.builtin", "Aws"),
}


class Builtin(Implementation):
    """One object serves one stack, from run to run."""

    prefers_plugin: ClassVar[bool] = False
    """Whether the plugin serves instead if a lock file pins it, or if it wrote any object."""
    plugin_variables: ClassVar[Mapping[str, str]] = {}
    """Environment variables that only the plugin obeys, each with the value that turns it off."""

    def __init__(self, request: ProviderRequest) -> None:
        self.request = request
        """The request of the current run."""

    @classmethod
    @abstractmethod
    def unsupported_reason(cls, usage: ProviderUsage) -> str:
        """Why it cannot serve the stack, as a clause to follow "because". Empty if it can."""


def builtin_for(address: ProviderAddress) -> type[Builtin] | None:
    if address not in _BUILTINS:
        return None
    module, name = _BUILTINS[address]
    found: type[Builtin] = getattr(import_module(f"reconciler.providers.{module}"), name)
    return found
