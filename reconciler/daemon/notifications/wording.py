"""Writes the text of a notification about a run.

Services cut a long text from its end. So the headline, the commit and the objects come before the
details, which may hold many lines of a provisioner's output.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from reconciler.daemon.views import DriftView, RevisionView, RunSummary
from reconciler.reports.lines import counted

_MOST_OBJECTS = 10
_MOST_NOTES = _MOST_AUTHORS = 5
_DESTROYING = ("delete", "replace")


class Change(Protocol):
    @property
    def address(self) -> str: ...
    @property
    def action(self) -> str: ...
    @property
    def cause(self) -> str: ...


def run_text(
    reason: str, run: RunSummary, commit: RevisionView | None, changes: Sequence[Change]
) -> str:
    """Lists deletes and replacements first, each change with its cause."""
    headline, _, details = reason.partition("\n")
    writes = [change for change in changes if change.action != "read"]
    writes.sort(key=lambda change: change.action not in _DESTROYING)
    objects = [
        f"- {change.action} {change.address}{change.cause and f' (cause: {change.cause})'}"
        for change in writes[:_MOST_OBJECTS]
    ]
    if rest := Counter(change.cause or "unknown" for change in writes[_MOST_OBJECTS:]):
        objects.append(f"- and {rest.total()} more (cause: {', '.join(sorted(rest))})")
    people = [
        _earlier_commits(run) if commit else "",
        run.requester and f"Asked for by {run.requester}.",
        run.approver and f"Approved by {run.approver}.",
    ]
    return _joined(
        headline,
        _commit_line(commit),
        *people,
        *objects,
        *run.notes[:_MOST_NOTES],
        details.strip("\n"),
    )


def drift_text(drifted: Sequence[DriftView], commit: RevisionView | None) -> str:
    more = len(drifted) - _MOST_OBJECTS
    return _joined(
        *map(str, drifted[:_MOST_OBJECTS]),
        f"{more} more changed outside." if more > 0 else "",
        _commit_line(commit),
    )


def _commit_line(commit: RevisionView | None) -> str:
    if commit is None:
        return ""
    name = _author(commit)
    author, subject = name and f" by {name}", commit.subject[:100]
    return f"The stack's last commit is {commit.id[:7]}{author}{subject and f': {subject}'}"


def _earlier_commits(run: RunSummary) -> str:
    """The last commit of a push need not be the one that made the change."""
    if not (earlier := run.commits[1:]):
        return ""
    names = list(dict.fromkeys(map(_author, earlier)))
    authors = ", ".join(names[:_MOST_AUTHORS]) + " and others" * (len(names) > _MOST_AUTHORS)
    return f"The run also includes {counted(len(earlier), 'other commit')}, by {authors}."


def _author(commit: RevisionView) -> str:
    return commit.author.partition(" <")[0]


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))
