"""What a plan asks of the services behind its providers, for the daemon's budget of reads."""

from __future__ import annotations

import re
from collections.abc import Iterable

from msgspec import Struct

from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import Diagnostic

_LOCAL_TYPES = frozenset(
    {"archive", "assert", "cloudinit", "ct", "external", "ignition", "local", "null", "random"}
    | {"template", "terraform", "time", "tls"}
)
_RETRYING_TYPES = frozenset({"aws", "kubernetes"})
"""Their services throttle what is too much, and they repeat a throttled call, even a write."""
_THROTTLING = (
    r"(?i)\bthrottl(ed\b|ing)|(Request|EC2)Throttled|too ?many ?requests|\bSlowDown\b"
    r"|(rate|request) ?limit(ed\b| ?exceeded)|\brate exceeded|RESOURCE_EXHAUSTED"
    r"|\b(status|code|http|error)\W{0,3}429\b"
)


class Traffic(Struct, frozen=True):
    calls: int | None = None
    """The requests that were sent, if the provider can count them. A plugin cannot."""
    throttled: bool = False


def is_remote(provider: ProviderAddress) -> bool:
    return provider.type not in _LOCAL_TYPES


def tolerates_more_calls(provider: ProviderAddress) -> bool:
    """Whether too many calls at a time only get slower. A database would refuse connections."""
    return provider.type in _RETRYING_TYPES | _LOCAL_TYPES - {"external"}


def reports_throttling(diagnostics: Iterable[Diagnostic]) -> bool:
    """The plugin protocol has no error codes, so this goes by the words that services use."""
    return any(re.search(_THROTTLING, f"{one.summary} {one.detail}") for one in diagnostics)
