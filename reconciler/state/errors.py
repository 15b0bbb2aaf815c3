"""The state's errors. The type of each tells the caller whether to wait, retry or stop."""

from __future__ import annotations

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.state.locks import LockInfo


class LockedError(DiagnosticError):
    """Someone else holds the lock. Wait."""

    def __init__(self, where: str, holder: LockInfo | None) -> None:
        who = "a holder that did not name itself" if holder is None else holder.describe()
        super().__init__(
            Diagnostic(
                "The state is locked",
                f"{where} is locked by {who}. Wait for that run to end, or use --lock-timeout. If "
                "its process has died, release the lock with `reconciler force-unlock ID`.",
            )
        )
        self.where = where
        self.holder = holder

    def __reduce__(self) -> tuple[object, ...]:
        return LockedError, (self.where, self.holder)


class StaleError(DiagnosticError):
    """The state is no longer the one planned on. Plan again."""


class StorageError(DiagnosticError):
    """The backend or the journal cannot be reached or written. Try again."""


class AccessDeniedError(StorageError):
    """The backend answered, and does not allow the call."""

    @property
    def reason(self) -> str:
        (cause,) = self.diagnostics
        return f"{cause.summary}: {cause.detail}"


class DecryptionError(DiagnosticError):
    """No configured method can read what is stored. It is left unchanged until that is fixed."""

    @staticmethod
    def of(summary: str, detail: str) -> DecryptionError:
        return DecryptionError(Diagnostic(summary, detail))


class LostLockError(DiagnosticError):
    """The lock was taken away, or someone wrote in spite of it. Write nothing more."""


def lost_lock(where: str, why: str) -> LostLockError:
    return LostLockError(Diagnostic("The lock on the state was lost", f"{where}: {why}."))


def storage_error(
    what: str, cause: object, kind: type[StorageError] = StorageError
) -> StorageError:
    reason = cause.strerror or cause if isinstance(cause, OSError) else cause
    return kind(Diagnostic(f"Cannot {what}", f"{str(reason).strip().rstrip('.')}."))


def records_exist(denial: AccessDeniedError) -> StorageError:
    (cause,) = denial.diagnostics
    detail = (
        f"{cause.detail} The state's records are stored there. Give these credentials the same "
        "access to the records as to the state."
    )
    return StorageError(Diagnostic(cause.summary, detail))
