"""`terraform.io/builtin/terraform`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import AttributePath, Diagnostic, error
from reconciler.language.plain import from_plain
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import DYNAMIC, STRING, Kind
from reconciler.language.values import NULL, Null, Object, Unknown, Value, identical, type_of
from reconciler.providers.base import ProviderObject
from reconciler.providers.builtin.simple import (
    COMPUTED_STRING,
    OPTIONAL_STRING,
    REQUIRED_STRING,
    SimpleDataSource,
    SimpleFunction,
    SimpleProvider,
    SimpleResource,
)
from reconciler.providers.builtin.tfvars import decode_tfvars, encode_expr, encode_tfvars
from reconciler.providers.request import ProviderRequest

_ANY = AttributeSchema(DYNAMIC, optional=True)
_COMPUTED_ANY = AttributeSchema(DYNAMIC, computed=True)
_NEW_ID = Unknown(STRING, not_null=True)


def _uuid() -> str:
    text = os.urandom(16).hex()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


class Data(SimpleResource):
    block = BlockSchema(
        {"id": COMPUTED_STRING, "input": _ANY, "output": _COMPUTED_ANY, "triggers_replace": _ANY}
    )

    def plan(
        self, prior: Object | None, proposed: Object, config: Object
    ) -> tuple[Object, Sequence[AttributePath]]:
        given = proposed["input"]
        if prior is None or not identical(prior["triggers_replace"], proposed["triggers_replace"]):
            output = given if isinstance(given, Null) else Unknown(type_of(given))
            replace = () if prior is None else [("triggers_replace",)]
            return Object(proposed, id=_NEW_ID, output=output), replace
        if identical(prior["input"], given):
            return prior, ()
        return Object(proposed, output=Unknown(type_of(given))), ()

    def write(self, planned: Object, stack: ProviderRequest) -> Object:
        known = _uuid() if isinstance(planned["id"], Unknown) else planned["id"]
        return Object(planned, id=known, output=planned["input"])


def _validate_remote_state(config: Object) -> Sequence[Diagnostic]:
    summaries = {"config": "Invalid backend configuration", "defaults": "Invalid default values"}
    return [
        Diagnostic(summary, f'"{name}" must be an object.', path=(name,))
        for name, summary in summaries.items()
        if type_of(config[name]).kind not in (Kind.DYNAMIC, Kind.OBJECT, Kind.MAP)
    ]


def _read_remote_state(config: Object, stack: ProviderRequest, address: str) -> Mapping[str, Value]:
    if stack.read_remote_state is None:
        raise error(
            "Remote state is not available", "This command does not read other stacks' states."
        )
    settings, workspace, defaults = config["config"], config["workspace"], config["defaults"]
    outputs = stack.read_remote_state(
        address.replace("data.terraform_remote_state.", "", 1).removeprefix("module."),
        str(config["backend"]),
        Object(settings if isinstance(settings, dict) else {}),
        workspace if isinstance(workspace, str) else "default",
    )
    if outputs is None:
        detail = "That backend has no state for the workspace. Apply the other stack first."
        raise error("Unable to find remote state", detail, path=("workspace",))
    return {"outputs": Object({**(defaults if isinstance(defaults, dict) else {}), **outputs})}


class Terraform(SimpleProvider):
    resources: ClassVar = {"terraform_data": Data()}
    data_sources: ClassVar = {
        "terraform_remote_state": SimpleDataSource(
            BlockSchema(
                {
                    "backend": REQUIRED_STRING,
                    "config": _ANY,
                    "defaults": _ANY,
                    "outputs": _COMPUTED_ANY,
                    "workspace": OPTIONAL_STRING,
                }
            ),
            _read_remote_state,
            _validate_remote_state,
        )
    }
    functions: ClassVar = {
        "decode_tfvars": SimpleFunction(STRING, DYNAMIC, lambda text, _: decode_tfvars(text)),
        "encode_expr": SimpleFunction(DYNAMIC, STRING, lambda value, _: encode_expr(value)),
        "encode_tfvars": SimpleFunction(DYNAMIC, STRING, lambda value, _: encode_tfvars(value)),
    }

    def import_object(self, type_name: str, import_id: str | Object) -> ProviderObject:
        if not isinstance(import_id, str):
            raise error(
                "Import is not supported",
                f"A {type_name} cannot be imported by identity. Give its id instead.",
            )
        return ProviderObject(Object(id=import_id, input=NULL, output=NULL, triggers_replace=NULL))

    def move(
        self,
        type_name: str,
        source: ProviderAddress,
        source_type: str,
        version: int,
        attributes: Mapping[str, Any],
        private: bytes,
    ) -> ProviderObject:
        if source_type != "null_resource":
            return super().move(type_name, source, source_type, version, attributes, private)
        stored = attributes.get("triggers")
        triggers: Value = NULL
        if isinstance(stored, dict):
            triggers = Object({key: from_plain(text, STRING) for key, text in stored.items()})
        kept = from_plain(attributes.get("id"), STRING)
        return ProviderObject(
            Object(id=kept, input=NULL, output=NULL, triggers_replace=triggers), private
        )
