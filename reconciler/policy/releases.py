"""The keys by which a destroy is remembered as held, or as released, from one plan to the next.

A delete and a replacement of one object have the same keys. An address may contain a secret, so
each key is a keyed digest.
"""

from __future__ import annotations

import hmac
from collections.abc import Iterable

from reconciler.engine.comparing import at_path
from reconciler.engine.plan import Change, Plan
from reconciler.language.addresses import Mode
from reconciler.language.values import unmark
from reconciler.policy.globs import Globs, names_of


def destroys(plan: Plan) -> list[Change]:
    return [c for c in plan.pending if c.action.destroys and c.address.mode is Mode.MANAGED]


def hold_keys(change: Change, key: bytes) -> list[str]:
    """Returns a key for the object's address, and one for the address that it is moved from."""
    addresses = filter(None, [change.address, change.moved_from])
    return [_digest(key, str(address), change.key.deposed) for address in addresses]


def release_keys(change: Change, key: bytes) -> list[str]:
    """These keys name the very object, so a release does not pass to the one that replaces it."""
    identity = unmark(at_path(change.before, ("id",)))
    return [_digest(key, name, str(identity)) for name in hold_keys(change, key)]


def matching(changes: Iterable[Change], glob: str) -> list[Change]:
    globs = Globs([glob])
    return [change for change in changes if globs.match(names_of(change.address))]


def _digest(key: bytes, *parts: str) -> str:
    return hmac.digest(key, ascii(parts).encode(), "sha256").hex()[:16]
