"""Tells whether a provider looks for its objects where the last apply left them.

Under another account, region or server every object reads as gone. The plan would then drop live
objects from the state and create them again in the wrong place.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress

from reconciler.configuration.decoding import empty_object
from reconciler.engine.comparing import at_path
from reconciler.engine.graph.declaring import schema_of
from reconciler.engine.plan import DriftKind
from reconciler.engine.planning.draft import Draft
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.values import NULL
from reconciler.state.model import Baseline

_IDENTITY, _SKIP_IDENTITY = "aws_caller_identity", "skip_requesting_account_id"


def redirected(draft: Draft, old: Baseline, new: Baseline) -> frozenset[ProviderConfigAddress]:
    """The providers that miss an object, and have another configuration or account than before."""
    missing: dict[ProviderConfigAddress, set[ProviderConfigAddress]] = {}
    for key, found in draft.prior.outside.items():
        if found.kind is DriftKind.DELETED:
            missing.setdefault(found.provider, set()).add(draft.state_index.objects[key].provider)
    return frozenset(
        address
        for address, makers in missing.items()
        if _is_reconfigured(address, makers, old.providers, new.providers)
        or _is_other_account(draft, address, makers)
    )


def _is_reconfigured(
    address: ProviderConfigAddress,
    makers: Collection[ProviderConfigAddress],
    old: Mapping[str, str],
    new: Mapping[str, str],
) -> bool:
    now = new.get(str(address))
    # With no record of it, another provider block counts as another configuration.
    return any(old.get(str(m), now if m == address else None) != now for m in makers)


def _is_other_account(
    draft: Draft, address: ProviderConfigAddress, makers: Collection[ProviderConfigAddress]
) -> bool:
    """AWS takes the account from the credentials, and the state has it in the objects' ARNs."""
    config = draft.walk.configured.configurations[address]
    if address.provider.type != "aws" or at_path(config, (_SKIP_IDENTITY,)) is True:
        return False
    stored = (each for each in draft.state_index.objects.values() if each.provider in makers)
    arns = [str(each.attributes.get("arn", "")).split(":") for each in stored]
    accounts = {arn[4] for arn in arns if len(arn) > 5 and arn[4].isdigit()}
    if accounts:
        with suppress(DiagnosticError):  # The count of missing objects is then the only sign.
            schema = schema_of(draft.walk.context.providers, address.provider, Mode.DATA, _IDENTITY)
            identity = draft.walk.configured[address].read_data(
                _IDENTITY, empty_object(schema.block), NULL
            )
            return identity["account_id"] not in accounts
    return False
