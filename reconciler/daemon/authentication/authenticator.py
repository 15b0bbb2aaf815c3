"""Tells who presents a token or a session's secret, and opens and closes sessions.

Sessions and personal tokens are rows of the database, so all replicas know them, and one that is
ended is ended everywhere at once. Each use is also checked against the settings in force.
"""

from __future__ import annotations

import hmac
from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import sha256
from secrets import token_urlsafe
from typing import TYPE_CHECKING

import structlog
from msgspec.structs import replace

from reconciler.daemon.audit import AuditEntry, AuditOutcome
from reconciler.daemon.clock import Clock
from reconciler.daemon.credentials import TOKEN_PREFIX, Credential, CredentialKind, SignInError
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.audit import AuditTable
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.credentials import CredentialTable
from reconciler.daemon.rights import OWNER, Caller
from reconciler.daemon.settings.resolved import ResolvedSettings

if TYPE_CHECKING:
    from reconciler.daemon.authentication.oidc import OidcClient

_TOKEN_SESSION_SECONDS = 7 * 24 * 3600
_log = structlog.get_logger()


class Authenticator:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        resolved: Callable[[], ResolvedSettings],
        owner_token: str,
    ) -> None:
        self._clock, self._resolved, self._owner_token = clock, resolved, owner_token
        self._credentials, self._audit = CredentialTable(database), AuditTable(database)
        self._approvals = ApprovalTable(database)
        self._oidc: tuple[ResolvedSettings, OidcClient] | None = None

    @property
    def has_single_sign_on(self) -> bool:
        return self._resolved().settings.sign_in is not None

    def oidc(self) -> OidcClient:
        resolved, known = self._resolved(), self._oidc
        if (wanted := resolved.settings.sign_in) is None:
            raise SignInError("The daemon's settings have no sign_in.")
        if known is None or known[0] is not resolved:
            from reconciler.daemon.authentication.oidc import OidcClient

            secret = resolved.reveal(wanted.client_secret)
            known = self._oidc = resolved, OidcClient(wanted, secret, resolved.worker_environment)
        return known[1]

    def by_configured_token(self, token: str) -> Caller | None:
        """Knows the tokens of the settings and of the data directory, and never blocks."""
        given, tokens = token.encode(errors="replace"), self._configured_tokens().items()
        found = [who for known, who in tokens if hmac.compare_digest(known.encode(), given)]
        return found[0] if found else None

    def by_personal_token(self, token: str) -> Caller | None:
        found = self._credentials.find(_token_digest(token))
        if found is None or not self.is_live(found):
            return None
        return replace(found.caller, via=f"token {found.name}")

    def by_session(self, secret: str) -> Caller | None:
        found = self._credentials.find(self._session_digest(secret))
        if found is None or not self.is_live(found):
            return None
        if not found.token_digest:
            return found.caller
        tokens = self._configured_tokens().items()
        return next(
            (who for token, who in tokens if _keyed(secret, token) == found.token_digest), None
        )

    def open_session(self, caller: Caller, token: str = "") -> tuple[str, float]:
        """Returns its secret and the seconds that it lasts. `token` is the one that opened it."""
        secret, now = token_urlsafe(32), self._clock.now()
        seconds = self.lifetime(CredentialKind.SESSION, caller)
        session = Credential(
            kind=CredentialKind.SESSION,
            caller=caller,
            created=now,
            expires=now + timedelta(seconds=seconds),
            # The key is not stored, so a copy of the database is no help in guessing the token.
            token_digest=token and _keyed(secret, token),
        )
        self._record("sign-in", session)
        if caller.subject:
            self._credentials.update_person(caller)
            self._approvals.update_person(caller)
        self._credentials.add(self._session_digest(secret), session)
        return secret, seconds

    def close_session(self, secret: str) -> None:
        if session := self._credentials.find(self._session_digest(secret)):
            self._credentials.remove([session])
            self._record("sign-out", session)

    def issue_token(self, token: Credential) -> str:
        """Stores a personal token, and returns its secret."""
        secret = TOKEN_PREFIX + token_urlsafe(32)
        self._credentials.add(_token_digest(secret), token)
        return secret

    def lifetime(self, kind: CredentialKind, caller: Caller) -> float:
        """The most that the settings now allow. It is 0 for a person of another provider."""
        if caller.is_token:
            return _TOKEN_SESSION_SECONDS
        wanted = self._resolved().settings.sign_in
        if wanted is None or not caller.subject.startswith(wanted.subject_prefix):
            return 0.0
        return wanted.token_lifetime if kind is CredentialKind.TOKEN else wanted.session_lifetime

    def expiry(self, credential: Credential) -> datetime:
        allowed = timedelta(seconds=self.lifetime(credential.kind, credential.caller))
        return min(credential.expires, credential.created + allowed)

    def is_live(self, credential: Credential) -> bool:
        return max(credential.created, self._clock.now()) < self.expiry(credential)

    def derived_key(self, purpose: str) -> bytes:
        """Replicas share the owner's token, and so these keys."""
        return bytes.fromhex(_keyed(self._owner_token, purpose))

    def _configured_tokens(self) -> dict[str, Caller]:
        return {**self._resolved().tokens, self._owner_token: OWNER}

    def _session_digest(self, secret: str) -> str:
        """It depends on the owner's token, so that replacing that token ends all sessions."""
        return _keyed(self._owner_token, f"session {secret}")

    def _record(self, action: str, session: Credential) -> None:
        caller = session.caller
        entry = AuditEntry(
            time=self._clock.now(),
            who=caller.name,
            email=caller.email,
            via=caller.via or "token",
            action=action,
            details={"session": session.id},
            outcome=AuditOutcome.DONE,
        )
        self._audit.add(entry)
        _log.info(action, by=caller.name)


def _keyed(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(errors="replace"), "sha256").hex()


def _token_digest(token: str) -> str:
    """A personal token is 256 random bits, so a fast digest without salt protects it."""
    return sha256(b"token " + token.encode(errors="replace")).hexdigest()
