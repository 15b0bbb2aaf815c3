"""Counts the approvals of a plan against a stack's `policy.approvals`.

All approvals are stored as they were given, and counted anew each time they matter, because time,
the grants and the plan's authors can all change afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from datetime import datetime, timedelta

from msgspec import Struct

from reconciler.daemon.rights import Caller
from reconciler.daemon.views import ApprovalView
from reconciler.policy.model import ApprovalRule
from reconciler.reports.lines import counted, printable
from reconciler.sources.base import Author


class Approval(Struct, frozen=True, kw_only=True):
    by: Caller
    time: datetime
    comment: str = ""
    origin: str = ""
    """Where it was given, if not on the stack's own plan, such as `pull request 12`."""


class Tally(Struct, frozen=True, kw_only=True):
    approvals: tuple[ApprovalView, ...] = ()
    """The newest of each person, including those that do not count."""
    missing: int = 1
    """How many more the plan needs."""
    expires_at: datetime | None = None
    """When the first of those that count stops counting."""
    explanation: str = ""
    """What the plan needs and has, if the stack has a rule or no approval of it counts."""

    @property
    def counted(self) -> tuple[ApprovalView, ...]:
        return tuple(one for one in self.approvals if not one.not_counted)

    @property
    def approvers(self) -> str:
        return ", ".join(one.who for one in self.counted)


def tally(
    rule: ApprovalRule | None,
    approvals: Sequence[Approval],
    authors: Sequence[Author] | None,
    now: datetime,
    operators: Set[str],
) -> Tally:
    """`authors` is None if they cannot be told. Only `not_author` looks at them."""
    terms, views = rule or ApprovalRule(), []
    lifetime = timedelta(seconds=terms.expires_after)
    for own in _by_person(approvals):
        entitled = [one for one in own if one.by.identities & operators]
        newest = max(entitled or own, key=lambda one: one.time)
        # A preview checked its committers. Later ones have only merged the plan that it showed.
        writers = authors and [one for one in authors if not (newest.origin and one.is_committer)]
        why = objection(terms, newest.by, writers) if entitled else _NO_OPERATOR
        if not why and lifetime and now >= newest.time + lifetime:
            why = f"It expired at {newest.time + lifetime:%Y-%m-%d %H:%M:%S} UTC."
        views.append(ApprovalView(newest.by.name, newest.time, newest.comment, newest.origin, why))
    times = [view.time for view in views if not view.not_counted]
    return Tally(
        approvals=tuple(views),
        missing=max(0, terms.count - len(times)),
        expires_at=min(times) + lifetime if times and lifetime else None,
        explanation=_explanation(terms, views, authors) if rule or (views and not times) else "",
    )


def objection(rule: ApprovalRule, caller: Caller, authors: Sequence[Author] | None) -> str:
    """Says why this caller's approval cannot count, if it cannot."""
    if not caller.email:
        if caller.is_token and (rule.not_author or (rule.count > 1 and rule.people_sign_in)):
            return (
                f'The token "{caller.name}" has no `email` in the settings, so its owner is '
                "unknown. Give it one, or approve through single sign-on."
            )
        if rule.not_author:
            return f"{caller.name} has no verified e-mail address to compare with the authors'."
    if not rule.not_author:
        return ""
    if authors is None:
        return _NO_AUTHORS
    own, unmatched = _mailbox(caller.email), ""
    aliases = {_mailbox(alias): _mailbox(person) for alias, person in rule.aliases.items()}
    known = {*aliases.values(), *map(_mailbox, rule.addresses)}
    for author in authors:
        address = aliases.get(written := _mailbox(author.email), written)
        if own in (address, written) or author.name.casefold() == caller.name.casefold():
            if not author.commit:
                return f"{caller.name} has asked for this change."
            role = "the committer" if author.is_committer else "an author"
            return f"{caller.name} is {role} of the commit {author.commit[:12]}."
        is_comparable = address in known or _domain(address) == _domain(own)
        if author.commit and not is_comparable:
            role = "committer" if author.is_committer else "author"
            unmatched = printable(f"{role} {author.name} <{author.email}> of {author.commit[:12]}")
    return unmatched and (
        f"The {unmatched} may be the same person as {caller.name}. Add the author's "
        "address to `author_aliases` in the settings."
    )


_NO_OPERATOR = "Its giver is no longer an operator of this stack."
_NO_AUTHORS = "The authors of this change are unknown, since there is no git history for it."


def _by_person(approvals: Sequence[Approval]) -> list[list[Approval]]:
    """Two approvals are one person's if they share a name, an address or the provider's id."""
    people: list[tuple[set[str], list[Approval]]] = []
    for approval in approvals:
        by = approval.by
        marks = {_mailbox(by.name), _mailbox(by.email), by.subject and f"id {by.subject}"} - {""}
        own = [approval]
        for known, earlier in [person for person in people if person[0] & marks]:
            people.remove((known, earlier))
            marks, own = marks | known, own + earlier
        people.append((marks, own))
    return [own for _, own in people]


def _explanation(
    rule: ApprovalRule, views: Sequence[ApprovalView], authors: Sequence[Author] | None
) -> str:
    whose = " from different people" * (rule.count > 1)
    others = ", and no author of its commits may give one" * rule.not_author
    lines = [f"It needs {counted(rule.count, 'approval')}{whose}{others}."]
    if rule.not_author and authors is None:
        return f"{lines[0]} {_NO_AUTHORS}"
    if names := [view.who for view in views if not view.not_counted]:
        lines.append(f"Approved so far by {', '.join(names)}.")
    lines += [
        f"The approval by {view.who} does not count. {view.not_counted}"
        for view in views
        if view.not_counted
    ]
    return "\n".join(lines)


def _mailbox(address: str) -> str:
    """Mail to `Ana+ci@example.com` reaches `ana@example.com`. At a forge, `12+ana@` is a user."""
    return re.sub(r"^(\D[^+@]*)\+[^@]*@", r"\1@", address.strip().casefold())


def _domain(address: str) -> str:
    return address.partition("@")[2]
