"""Checks a provider's plan against the configuration, so that only what was written is applied.

An argument is planned as configured, or else as it was, which is how a provider says that the two
mean the same. Only a computed attribute that the configuration leaves out is the provider's to set.
"""

from __future__ import annotations

from collections.abc import Iterator

from reconciler.engine.comparing import at_path, differs
from reconciler.language.addresses import path_text
from reconciler.language.diagnostics import AttributePath, error
from reconciler.language.schema import BlockSchema, NestedSchema
from reconciler.language.values import Null, Object, Set, Unknown, Value, has_unknown


def check_plan(block: BlockSchema, prior: Value, config: Value, planned: Value) -> None:
    if paths := [path_text(path) for path in _violations(block, prior, config, planned, ())]:
        detail = (
            f"The provider planned a value for {', '.join(paths)} that differs from the "
            "configuration. This is a bug in the provider. Report it to the provider's authors, "
            "or use another version."
        )
        raise error("Provider produced an invalid plan", detail)


def _violations(
    block: BlockSchema, prior: Value, config: Value, planned: Value, path: AttributePath
) -> Iterator[AttributePath]:
    if not isinstance(config, Object) or not isinstance(planned, Object):
        if not _alike(config, planned):
            yield path
        return
    for name, new in planned.items():
        wanted, attribute = config[name], block.attributes.get(name)
        if new is wanted or (attribute and attribute.write_only):
            continue
        unset, old = isinstance(wanted, Null), at_path(prior, (name,))
        if (unset and attribute and attribute.computed) or _alike(wanted, new):
            continue
        if attribute and not unset and not isinstance(old, Null) and _alike(old, new):
            continue
        if name in block.children:
            yield from _nested(block.children[name], old, wanted, new, (*path, name))
        else:
            yield (*path, name)


def _nested(
    nested: NestedSchema, prior: Value, config: Value, planned: Value, path: AttributePath
) -> Iterator[AttributePath]:
    steps: list[str] | range
    if nested.is_single:
        yield from _violations(nested.block, prior, config, planned, path)
        return
    if isinstance(config, Set) and isinstance(planned, Set):
        # Nothing says which element of one set became which of the other.
        return
    if isinstance(config, dict) and isinstance(planned, dict) and config.keys() == planned.keys():
        steps = list(config)
    elif isinstance(config, list) and isinstance(planned, list) and len(config) == len(planned):
        steps = range(len(config))
    else:
        yield path
        return
    for step in steps:
        old, wanted, new = (at_path(side, (step,)) for side in (prior, config, planned))
        yield from _violations(nested.block, old, wanted, new, (*path, step))


def _alike(one: Value, other: Value) -> bool:
    """Unlike elsewhere, an unknown here equals an unknown."""
    if not has_unknown(one) or not has_unknown(other):
        return not has_unknown(one) and not differs(one, other)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return isinstance(one, Set) or (len(one) == len(other) and all(map(_alike, one, other)))
    return isinstance(one, Unknown) and isinstance(other, Unknown)
