"""Lists in the state the objects whose records are private, so that losing those is noticed.

Only a teardown and `prevent_destroy` count, since nothing else can replace them once the block is
gone. OpenTofu ignores the list and drops it when it writes. Our next write puts it back.
"""

from __future__ import annotations

from msgspec import structs

from reconciler.state.model import ObjectKey, Records, State

_FIELD = "reconciler_private_records"


def with_private_records(state: State, before: Records, after: Records, is_private: bool) -> State:
    """Returns the very same state if its list is right. A lost record stays on the list."""
    listed = _listed(state)
    if not (listed or is_private):
        return state
    unrecorded = state.objects.keys() - before.objects.keys() - after.objects.keys()
    names = set(listed).intersection(map(str, unrecorded))
    if is_private:
        names |= {
            str(k) for k, each in after.objects.items() if each.teardown or each.prevent_destroy
        }
    if names == set(listed):
        return state
    fields = {name: value for name, value in state.unknown_fields.items() if name != _FIELD}
    return structs.replace(
        state, unknown_fields=fields | ({_FIELD: sorted(names)} if names else {})
    )


def is_record_lost(state: State, records: Records, key: ObjectKey) -> bool:
    return key not in records.objects and str(key) in _listed(state)


def _listed(state: State) -> list[str]:
    found = state.unknown_fields.get(_FIELD)
    return list(map(str, found)) if isinstance(found, list) else []
