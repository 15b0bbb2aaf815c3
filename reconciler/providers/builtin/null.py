"""`hashicorp/null`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import AttributePath, Diagnostic, warning
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING, map_of
from reconciler.language.values import Map, Null, Object, Unknown, Value, identical
from reconciler.providers.builtin.simple import (
    COMPUTED_STRING,
    UNKNOWN_STRING,
    SimpleDataSource,
    SimpleProvider,
    SimpleResource,
)
from reconciler.providers.request import ProviderRequest

_STRINGS = AttributeSchema(map_of(STRING), optional=True)
_NO_STRING = Null(STRING)


def _random_id() -> str:
    return str(int.from_bytes(os.urandom(8)) >> 1)


def _triggers_fire(before: Value, after: Value) -> bool:
    """A new key that holds null does not count: old releases dropped such keys from the state."""
    if isinstance(after, Unknown):
        return True
    old: Mapping[str, Value] = before if isinstance(before, Map) else {}
    new: Mapping[str, Value] = after if isinstance(after, Map) else {}
    return not old.keys() <= new.keys() or any(
        value != old.get(key, _NO_STRING) for key, value in new.items()
    )


class NullResource(SimpleResource):
    block = BlockSchema({"id": COMPUTED_STRING, "triggers": _STRINGS})

    def plan(
        self, prior: Object | None, proposed: Object, config: Object
    ) -> tuple[Object, Sequence[AttributePath]]:
        triggers = proposed["triggers"]
        if prior is None:
            return Object(id=UNKNOWN_STRING, triggers=triggers), ()
        if identical(prior["triggers"], triggers):
            return prior, ()
        return proposed, [("triggers",)] if _triggers_fire(prior["triggers"], triggers) else ()

    def write(self, planned: Object, stack: ProviderRequest) -> Object:
        return Object(planned, id=_random_id()) if isinstance(planned["id"], Unknown) else planned


def _read_data_source(config: Object, stack: ProviderRequest, address: str) -> Mapping[str, Value]:
    given = config["has_computed_default"]
    return {
        "id": "static",
        "outputs": config["inputs"],
        "random": _random_id(),
        "has_computed_default": "default" if isinstance(given, Null) else given,
    }


def _deprecated(config: Object) -> Sequence[Diagnostic]:
    return [warning("Deprecated", "Use locals or terraform_data in place of null_data_source.")]


class NullProvider(SimpleProvider):
    releases = ("3.3.1", "3.3.0", "3.2.4", "3.2.3", "3.2.2", "3.2.1", "3.2.0")
    resources: ClassVar = {"null_resource": NullResource()}
    data_sources: ClassVar = {
        "null_data_source": SimpleDataSource(
            BlockSchema(
                {
                    "has_computed_default": AttributeSchema(STRING, optional=True, computed=True),
                    "id": AttributeSchema(STRING, computed=True, deprecated=True),
                    "inputs": _STRINGS,
                    "outputs": AttributeSchema(map_of(STRING), computed=True),
                    "random": COMPUTED_STRING,
                }
            ),
            _read_data_source,
            _deprecated,
        )
    }
