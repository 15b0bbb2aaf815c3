"""Compares a JSON plan of ours with one of OpenTofu's."""

import json
from decimal import Decimal

# These say when and by what a plan was made, or only one of the two programs writes them.
IGNORED = {
    *[(name,) for name in ("timestamp", "applyable", "complete")],
    ("terraform_version",),
    ("prior_state", "terraform_version"),
    # OpenTofu puts outputs that it has only planned among those of the prior state.
    ("prior_state", "values", "outputs"),
}
# OpenTofu writes these lists in no particular order.
UNORDERED = {"replace_paths", "references", "problems", "depends_on", "relevant_attributes"}
ABSENT = "(absent)"


def comparable(data, name=""):
    """Lists of things with addresses become maps, so that one missing item is one difference."""
    if isinstance(data, dict):
        return {key: comparable(item, key) for key, item in data.items()}
    if not isinstance(data, list):
        return data
    if data and all(isinstance(item, dict) and "address" in item for item in data):
        keyed = {_address(item): comparable(item) for item in data}
        if len(keyed) == len(data):
            return keyed
    if name in UNORDERED:
        return dict.fromkeys((json.dumps(item, sort_keys=True, default=str) for item in data), True)
    return [comparable(item) for item in data]


def _address(item):
    address = item["address"]
    text = address.get("to_display") if isinstance(address, dict) else address
    return f"{text} {item.get('deposed', item.get('deposed_key', ''))}".strip()


def differences(theirs, ours, path=()):
    # OpenTofu leaves some marks out of `planned_values`. `resource_changes` has them all.
    if path in IGNORED or (path[:1] == ("planned_values",) and "sensitive_values" in path):
        return
    if path == ("prior_state",) and ours == ABSENT and not theirs["values"]["root_module"]:
        return
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted({*theirs, *ours}):
            yield from differences(theirs.get(key, ABSENT), ours.get(key, ABSENT), (*path, key))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, (*path, str(index)))
    elif theirs != ours or isinstance(theirs, bool) != isinstance(ours, bool):
        yield path, theirs, ours


def compare_texts(theirs, ours):
    plans = [comparable(json.loads(text, parse_float=Decimal)) for text in (theirs, ours)]
    return list(differences(*plans))
