"""Finds how long the login lasts that a provider makes when it is configured.

The plugin protocol does not tell, so this knows the providers that never renew their login and
whose configuration states its lifetime. For all others, a failed read shows that it has expired.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

from reconciler.language.values import Object

_LIFETIME_SETTINGS = {"vault": ("max_lease_ttl_seconds", "TERRAFORM_VAULT_MAX_TTL")}
"""The argument that gives the seconds, and the environment variable that gives its default."""


def login_seconds(provider_type: str, config: Object, environment: Mapping[str, str]) -> float:
    if provider_type in _LIFETIME_SETTINGS:
        argument, variable = _LIFETIME_SETTINGS[provider_type]
        for given in (config.get(argument), environment.get(variable)):
            with suppress(ValueError):
                if isinstance(given, int | str) and int(given) > 0:
                    return int(given)
    return math.inf
