"""Personal tokens. One is made on the pages, since only a session may do that."""

from __future__ import annotations

from reconciler.daemon.credentials import Revoked, TokenView
from reconciler.web.api.routing import ApiRouter, Command
from reconciler.web.requests import Daemon

router = ApiRouter()


class PersonRevocation(Command, frozen=True):
    """Names a person as the audit trail does."""

    user: str


@router.view("/tokens")
def list_tokens(daemon: Daemon) -> list[TokenView]:
    """Lists the caller's personal tokens."""
    return daemon.tokens()


@router.command("/tokens/{name}/revoke")
def revoke_token(daemon: Daemon, name: str, sent: Command) -> list[TokenView]:
    """Revokes the caller's personal token of that name, and lists those that remain."""
    return daemon.revoke_token(name, sent.reason)


@router.command("/people/revoke")
def revoke_person(daemon: Daemon, sent: PersonRevocation) -> Revoked:
    """Ends a person's sessions, tokens and approvals. It needs the operator role on every stack."""
    return daemon.revoke_person(sent.user, sent.reason)
