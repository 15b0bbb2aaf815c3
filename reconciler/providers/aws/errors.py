"""The ways in which a call to AWS fails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.language.diagnostics import Diagnostic, DiagnosticError

_HINTS = {
    "UnauthorizedOperation": "Give the stack's credentials permission for that action.",
    "DependencyViolation": "Something outside this stack still uses the object. Remove that first.",
    "OperationNotPermitted": "If the instance is protected, turn that off in an earlier apply.",
    "RequestLimitExceeded": "The account is being throttled. Raise max_retries, or try later.",
}
_UNAVAILABLE = {
    "AccessDenied",
    "AccessDeniedException",
    "InvalidAction",
    "UnauthorizedOperation",
    "UnsupportedOperation",
}


class AwsError(DiagnosticError):
    def __init__(self, action: str, code: str, message: str) -> None:
        detail = f"{code}: {message}\n{_HINTS.get(code, '')}".rstrip()
        super().__init__(Diagnostic(f"The call to AWS's {action} failed", detail))
        self.code = code
        self.message = message

    @property
    def not_found(self) -> bool:
        return self.code.endswith("NotFound")

    @property
    def unavailable(self) -> bool:
        """A policy denies the action, or this partition does not have it."""
        return self.code in _UNAVAILABLE

    @property
    def in_use(self) -> bool:
        return self.code in ("DependencyViolation", "InvalidGroup.InUse")


class UnansweredError(AwsError):
    """The request may have been carried out all the same."""


@contextmanager
def if_available() -> Iterator[None]:
    """For a call that the real provider does without, and so a policy need not allow."""
    try:
        yield
    except AwsError as failure:
        if not failure.unavailable:
            raise
