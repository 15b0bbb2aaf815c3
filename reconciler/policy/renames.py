"""Finds objects that a plan would tear down and make again under another name.

An object is compared by its arguments and its destroy-time provisioners, less what is not known
yet. Candidates are indexed by which parts those are, so no two objects are compared directly.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

from reconciler.engine.plan import DISPOSABLE_TYPES, Action, Change
from reconciler.language.diagnostics import AttributePath
from reconciler.language.values import Null, Set, Unknown, Value, has_unknown, unmark
from reconciler.state.model import Teardown

_Unknowns = frozenset[AttributePath]
_KEYED = re.compile(r"each\.(key|value)|count\.index")
_SHAPES = 64
"""Patterns of unknown parts that are tried for one type. It keeps the search linear."""


def find_renames(
    deleted: Sequence[Change], pending: Sequence[Change]
) -> list[tuple[Change, Change]]:
    types = {change.address.type for change in deleted}
    shapes: dict[str, dict[_Unknowns, None]] = {name: {} for name in types}
    created: dict[Hashable, dict[Hashable, list[Change]]] = {}
    for new in reversed(pending):
        if new.action is Action.CREATE and new.address.type in types:
            leaves = list(_arguments(new, new.after, frozenset()))
            unknown = frozenset(path for path, leaf in leaves if isinstance(leaf, Unknown))
            if len(shapes[new.address.type]) < _SHAPES:
                shapes[new.address.type][unknown] = None
            alike = created.setdefault(_fingerprint(new, new.after, new.teardown, unknown), {})
            alike.setdefault(new.address.key, []).append(new)
    pairs = []
    for old in deleted:
        teardown = old.record.teardown if old.record else None
        for unknown in () if old.key.deposed else shapes[old.address.type]:
            fingerprint = _fingerprint(old, old.before, teardown, unknown)
            alike = created.get(fingerprint, {})
            if alike and fingerprint is not None:
                key = old.address.key if old.address.key in alike else next(reversed(alike))
                if not _runs_by_key(old, new := alike[key].pop()):
                    pairs.append((old, new))
                if not alike[key]:
                    del alike[key]
                break
    return pairs


def _runs_by_key(old: Change, new: Change) -> bool:
    """Whether they are instances of one block whose provisioners depend on the key."""
    same_block = old.address.block == new.address.block
    return same_block and any(_KEYED.search(one.source) for one in new.provisioners)


def _fingerprint(
    change: Change, value: Value, teardown: Teardown | None, unknown: _Unknowns
) -> Hashable:
    """Returns None for a disposable object that has nothing to be recognized by."""
    arguments = frozenset(_arguments(change, value, unknown))
    provisioners = teardown.provisioners if teardown else ()
    if not arguments and not provisioners and change.address.type in DISPOSABLE_TYPES:
        return None
    # The same expression is another command under another key.
    key = change.address.key if _KEYED.search(repr(provisioners)) else None
    provider = change.provider.provider, change.provider.alias
    return change.address.type, provider, unknown, arguments, provisioners, key


def _arguments(
    change: Change, value: Value, skip: _Unknowns
) -> Iterator[tuple[AttributePath, Hashable]]:
    whole, schemas = unmark(value), change.schema.block.attributes
    for name, item in whole.items() if isinstance(whole, dict) else ():
        schema = schemas.get(name)
        if schema is None or schema.required or schema.optional:
            yield from _leaves(item, (name,), skip)


def _leaves(
    value: Value, path: AttributePath, skip: _Unknowns
) -> Iterator[tuple[AttributePath, Hashable]]:
    """Leaves out nulls and zero values, which providers turn into one another."""
    value = unmark(value)
    if path in skip:
        return
    if isinstance(value, Set) and has_unknown(value):
        yield path, Unknown()  # Its order is not settled.
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, step), skip)
    elif value and not isinstance(value, Null):
        yield path, value
