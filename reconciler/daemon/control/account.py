"""A person's own tokens, and ending the sessions and tokens of someone who has left."""

from __future__ import annotations

from datetime import timedelta

from reconciler.daemon.control.base import OWN_ACCOUNT, WHOLE_DAEMON, ControlBase, Scope
from reconciler.daemon.control.errors import ForbiddenError, NotFoundError, RefusedError
from reconciler.daemon.credentials import (
    VIA_SESSION,
    Credential,
    CredentialKind,
    Revoked,
    TokenView,
)
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.credentials import CredentialTable
from reconciler.daemon.settings.values import (
    NAME_RULE,
    duration_text,
    is_name,
    parse_positive_duration,
)

_MOST_TOKENS = 20
_LONGEST_TEXT = 200


class AccountCommands(ControlBase):
    def tokens(self) -> list[TokenView]:
        """Lists the caller's personal tokens that have not expired."""
        expiry = self._daemon.authenticator.expiry
        return [TokenView(one.id, one.name, one.created, expiry(one)) for one in self._own_tokens()]

    def longest_token_lifetime(self) -> str:
        return duration_text(self._daemon.authenticator.lifetime(CredentialKind.TOKEN, self.caller))

    def create_token(self, name: str, lifetime: str) -> str:
        """Returns the token, which cannot be read again. `lifetime` is a duration such as `8h`."""
        details = {"name": name[:_LONGEST_TEXT], "lifetime": lifetime[:_LONGEST_TEXT]}
        with self._command("create-token", OWN_ACCOUNT, "", **details):
            if self.caller.via != VIA_SESSION:  # Or else a token could outlive its expiry.
                raise ForbiddenError("Only a person who has used single sign-on can make a token.")
            names = [token.name for token in self._own_tokens()]
            if not is_name(name):
                raise RefusedError(NAME_RULE)
            if name in names:
                raise RefusedError(f'You have a token "{name}". Revoke it, or choose another name.')
            if len(names) >= _MOST_TOKENS:
                raise RefusedError(f"You have {_MOST_TOKENS} tokens. Revoke one first.")
            now = self._services.clock.now()
            token = Credential(
                kind=CredentialKind.TOKEN,
                caller=self.caller,
                name=name,
                created=now,
                expires=now + self._allowed_lifetime(lifetime),
            )
            return self._daemon.authenticator.issue_token(token)

    def revoke_token(self, name: str, reason: str = "") -> list[TokenView]:
        """Returns the caller's tokens that remain."""
        with self._command("revoke-token", OWN_ACCOUNT, reason, name=name[:_LONGEST_TEXT]):
            if self.caller.is_token:
                raise ForbiddenError("A token of the settings has no personal tokens to revoke.")
            if not (found := [token for token in self._own_tokens() if token.name == name]):
                raise NotFoundError(f'You have no token "{name}".')
            CredentialTable(self._services.database).remove(found)
        return self.tokens()

    def revoke_person(self, user: str, reason: str = "") -> Revoked:
        """Ends a person's sessions, tokens and approvals. It does not keep them from signing in."""
        # The entry names no stack, since every team may read those that name all stacks.
        with self._command("revoke-person", Scope(), reason, user=user[:_LONGEST_TEXT]):
            self.require_operator(WHOLE_DAEMON)
            table, identity = CredentialTable(self._services.database), f"user:{user.lower()}"
            found = [one for one in table.of_all_people() if identity in one.caller.identities]
            table.remove(found)
            approved = ApprovalTable(self._services.database).withdraw_person(identity)
            if not (found or approved):
                raise RefusedError(f'Nobody called "{user}" has a session, a token or an approval.')
            for stack in sorted(approved):
                self._daemon.follow_command(stack)
        kinds = [one.kind for one in found if self._daemon.authenticator.is_live(one)]
        return Revoked(kinds.count(CredentialKind.SESSION), kinds.count(CredentialKind.TOKEN))

    def _own_tokens(self) -> list[Credential]:
        own = CredentialTable(self._services.database).of_person(self.caller.subject)
        is_live = self._daemon.authenticator.is_live
        return [one for one in own if one.kind is CredentialKind.TOKEN and is_live(one)]

    def _allowed_lifetime(self, text: str) -> timedelta:
        try:
            seconds = parse_positive_duration(text)
        except ValueError as problem:
            raise RefusedError(str(problem)) from None
        if seconds > self._daemon.authenticator.lifetime(CredentialKind.TOKEN, self.caller):
            raise RefusedError(f"A token can last {self.longest_token_lifetime()} at most.")
        return timedelta(seconds=seconds)
