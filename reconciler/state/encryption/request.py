"""A `key_provider` or `method` block with its arguments evaluated."""

from __future__ import annotations

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.errors import StorageError


class EncryptionRequest(BackendRequest, frozen=True):
    """Its arguments are checked as a backend's are, and share their ways to authenticate."""

    address: str
    """Such as `key_provider.pbkdf2.main`."""
    alias: str = ""
    """The `encrypted_metadata_alias`."""

    def invalid(self, why: str) -> DiagnosticError:
        return error(f"Invalid settings for {self.address}", why, self.where)

    def refuse(self, *names: str) -> None:
        """For arguments that a backend has and OpenTofu's key provider lacks."""
        self.check(
            {f'The argument "{name}" is not supported.': name in self.settings for name in names}
        )

    def failed(self, cause: object) -> StorageError:
        """For a service or a program that did not do what was asked, and may do so next time."""
        detail = f"{str(cause).strip().rstrip('.')}."
        return StorageError(Diagnostic(f"Cannot use {self.address}", detail, self.where))
