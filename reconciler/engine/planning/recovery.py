"""Creates that an interrupted run started, and whose outcome nobody recorded."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.state.model import Intent


class UnsettledError(DiagnosticError):
    """Objects may exist that are in no state, and only a person can tell.

    One diagnostic names them all and comes first, so that a limit on errors shown hides none.
    """

    def __init__(self, intents: Iterable[Intent], *others: Diagnostic) -> None:
        ordered = sorted(intents, key=lambda intent: intent.key.address.order)
        self.creates = {intent.token: str(intent.key.address) for intent in ordered}
        """The address of each create that the error names, by the create's token."""
        names = "".join(f"  {address}\n" for address in self.creates.values())
        detail = (
            "A run was interrupted while it created these objects, and the provider cannot tell "
            f"whether they exist:\n{names}Look for each object. If it exists, add an import block "
            "for it, or delete it. Then go on with `reconciler resume --accept STACK` for a "
            "daemon, or `reconciler apply --accept-unsettled` on the command line."
        )
        what = "a create" if len(ordered) == 1 else f"{len(ordered)} creates"
        super().__init__(Diagnostic(f"The outcome of {what} is unknown", detail), *others)
