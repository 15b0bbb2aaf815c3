"""Terraform's JSON representation of a state, as `show --json` prints it."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.engine.plan import Change
from reconciler.language.values import Null
from reconciler.reports.json_values import (
    TERRAFORM_VERSION,
    Json,
    filled,
    object_json,
    output_json,
    values_json,
)
from reconciler.reports.state_text import untyped_value
from reconciler.state.model import State

FORMAT_VERSION = "1.0"


def state_json(state: State, typed: Iterable[Change]) -> Json:
    """`typed` gives the objects their types and marks. A targeted plan has only some of them."""
    if not (state.objects or state.outputs):
        return {"format_version": FORMAT_VERSION}
    values = {c.key: c.before for c in typed if not isinstance(c.before, Null)}
    objects = []
    for key in sorted(state.objects, key=lambda key: (key.address.order, key.deposed)):
        stored = state.objects[key]
        value = values[key] if key in values else untyped_value(stored)
        item = object_json(key.address, stored.provider, stored.schema_version, value)
        item |= filled(
            depends_on=list(stored.dependencies), tainted=stored.tainted, deposed_key=key.deposed
        )
        objects.append((key.address.module, item))
    return {
        "format_version": FORMAT_VERSION,
        "terraform_version": TERRAFORM_VERSION,
        "values": values_json(objects, outputs_json(state)),
    }


def outputs_json(state: State) -> Json:
    return {
        name: output_json(output.value, output.sensitive) | filled(deprecated=output.deprecated)
        for name, output in sorted(state.outputs.items())
    }
