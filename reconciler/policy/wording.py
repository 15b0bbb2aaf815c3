"""The text of a hold: why it is held, for which objects, and how to release it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence

from reconciler.engine.plan import Change
from reconciler.language.addresses import InstanceAddress
from reconciler.policy.model import Decision, Finding, PolicyContext
from reconciler.reports.lines import printable

_LISTED = 20


def listing(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "".join([f"\n  {printable(line)}" for line in (*lines[:_LISTED], *more)])


def about(
    origin: str, why: str, changes: Sequence[Change], remedy: str = "", *, deny: bool = False
) -> Finding:
    return Finding(
        origin,
        Decision.DENY if deny else Decision.HOLD,
        why + listing([f"{_verb(change)} {change.key}{_cause(change)}" for change in changes]),
        remedy,
        tuple([str(change.address) for change in changes]),
    )


def _cause(change: Change) -> str:
    return f" (cause: {change.cause})" if change.cause else ""


def _verb(change: Change) -> str:
    if change.action.replaces:
        return "replace"
    idle = "import" if change.importing is not None else "move"
    return idle if change.action.value == "no-op" else change.action.value


def approval(context: PolicyContext, plan_id: str) -> str:
    return f"To apply this plan, run: reconciler approve {shlex.quote(context.stack)} {plan_id}"


def trailers(stack: str, addresses: Iterable[InstanceAddress]) -> str:
    """Names every held address, since a plan waits for all. Many are named by their blocks."""
    unique = list(dict.fromkeys(addresses))
    globs = [printable(str(address)) for address in unique]
    if len(globs) > _LISTED:
        globs = list(dict.fromkeys(address.block for address in unique))
    if len(globs) > _LISTED:
        globs = list(dict.fromkeys(a.block.rpartition(".")[0] + ".*" for a in unique))
    lines = "".join([f"\n  Reconciler-Allow-Destroy: {printable(stack)}:{glob}" for glob in globs])
    return f"Or push a commit, which may be empty, whose message ends with:{lines}"


def moved_blocks(pairs: Sequence[tuple[Change, Change]]) -> str:
    moves: dict[tuple[InstanceAddress, InstanceAddress], None] = {}
    for old, new in pairs:
        source, target = old.address, new.address
        if old.block_gone and source.key == target.key and len(pairs) > 1:
            source, target = source._replace(key=None), target._replace(key=None)
        moves[source, target] = None
    blocks = [
        f"\n  moved {{\n    from = {source}\n    to   = {target}\n  }}"
        for source, target in list(moves)[:_LISTED]
    ]
    more = f"\n  and {len(moves) - _LISTED} more" if len(moves) > _LISTED else ""
    return f"To keep what exists, add to the root module:{''.join(blocks)}{more}"
