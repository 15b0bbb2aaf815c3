"""Creates that a dead run started and never recorded the outcome of."""

from __future__ import annotations

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.providers.base import OutcomeUnknownError, Provider, ProviderObject
from reconciler.state.model import Intent


class UnsettledError(DiagnosticError):
    """An object may exist that is in no state. Only a person can tell."""


def unsettled(intent: Intent) -> Diagnostic:
    address = intent.key.address
    detail = (
        f"A run was cut off while creating {address}, and its provider cannot tell whether the "
        "object was made. Look for it. If it exists, add an import block for it, or delete it. "
        "Then go on with `reconciler resume --accept STACK` for a daemon, or "
        "`reconciler apply --accept-unsettled` on the command line."
    )
    return Diagnostic(SUMMARY, detail, address=str(address))


SUMMARY = "The outcome of a create is unknown"


def find(intent: Intent, provider: Provider) -> ProviderObject | None:
    """The object that the create made, or None if it can simply be done again."""
    try:
        return provider.find_created(intent.key.address.type, intent.token)
    except OutcomeUnknownError:
        raise DiagnosticError(unsettled(intent)) from None
