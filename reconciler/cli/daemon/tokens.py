"""The commands for personal tokens."""

from __future__ import annotations

import click

from reconciler.cli.daemon.remote import Remote, daemon_command, daemon_view, segment
from reconciler.cli.output import remote_text
from reconciler.daemon.credentials import Revoked, TokenView
from reconciler.reports.lines import counted


@daemon_view
def tokens() -> None:
    """List your personal tokens. They are made on the daemon's Account page."""
    Remote().show("tokens", list[TokenView], remote_text.tokens_table)


@daemon_command
@click.argument("name", required=False)
@click.option("--user", metavar="EMAIL", help="End this person's sessions, tokens and approvals.")
def revoke(name: str | None, user: str | None) -> None:
    """Revoke your personal token NAME, or sign a person out everywhere."""
    if bool(name) == bool(user):
        raise click.UsageError("Give either the NAME of a token or --user.")
    remote = Remote()
    if name:
        remote.report(remote.post(f"tokens/{segment(name)}/revoke"), f"{name}: revoked.")
        return
    answer = remote.post("people/revoke", user=user)
    ended = remote.client.read(answer, Revoked)
    counts = counted(ended.sessions, "session"), counted(ended.tokens, "token")
    remote.report(answer, f"{user}: ended {' and '.join(counts)}.")
