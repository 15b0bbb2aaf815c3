"""Implements the provider protocol for the AWS types in the catalog."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from reconciler.language.addresses import Mode
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.language.plain import from_plain, to_plain
from reconciler.language.values import Null, Object, Value, identical
from reconciler.providers.aws import functions, references
from reconciler.providers.aws.base import ResourceType
from reconciler.providers.aws.catalog import DATA_SOURCES, RESOURCES, SCHEMA
from reconciler.providers.aws.checks import problems
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.coverage import uncovered_paths
from reconciler.providers.aws.creations import Creations
from reconciler.providers.aws.notes import Notes
from reconciler.providers.aws.planning import ObjectPlan
from reconciler.providers.aws.private import Private
from reconciler.providers.aws.reading import Query, as_object, read
from reconciler.providers.aws.settings import REGION
from reconciler.providers.aws.writing import ObjectWriter, timeout_of
from reconciler.providers.base import (
    ApplyRequest,
    ApplyResult,
    Identity,
    OutcomeUnknownError,
    PlanRequest,
    PlanResult,
    Provider,
    ProviderObject,
    ReadRequest,
    ReadResult,
)


class AwsProvider(Provider):
    reads_in_batches = True
    pure_plans = True

    def __init__(self, cloud: Cloud | None, creations: Notes, stops: Notes) -> None:
        self._configured = cloud
        self._creations = Creations(creations)
        self._stops = stops

    @property
    def cloud(self) -> Cloud:
        assert self._configured is not None, "only validation and functions need no configuration"
        return self._configured

    def validate(self, mode: Mode, type_name: str, config: Object) -> Sequence[Diagnostic]:
        kind = DATA_SOURCES[type_name] if mode is Mode.DATA else RESOURCES[type_name]
        # A type's own checks may take its fields to be sound.
        return list(problems(kind.fields, config)) or list(kind.validate(config))

    def unsupported_arguments(self, type_name: str) -> Iterable[tuple[str, ...]]:
        return uncovered_paths(RESOURCES[type_name].fields)

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        return functions.call(name, arguments)

    def upgrade(self, type_name: str, version: int, attributes: Mapping[str, Any]) -> Object:
        kind = RESOURCES[type_name]
        if version != kind.version:
            raise error(
                "Object was written by another version of the provider",
                f"This {type_name} has schema version {version}, and the built-in provider knows "
                f'only version {kind.version}. Choose "plugin" for this provider in the stack\'s '
                "`providers` setting.",
            )
        try:
            if isinstance(attributes.get("id"), str):
                return as_object(kind, dict(attributes))
            detail = "It has no id."
        except ConversionError as problem:
            detail = f"{problem}."
        raise error(f"Invalid {type_name} in the state", detail)

    def read(self, type_name: str, requests: Sequence[ReadRequest]) -> Sequence[ReadResult]:
        kind, mentioned = RESOURCES[type_name], self.cloud.cache.mentioned
        by_region: dict[str, list[ReadRequest]] = {}
        for request in requests:
            by_region.setdefault(self._region_of(request.prior.value), []).append(request)
        results: dict[ReadRequest, ProviderObject | None] = {}
        noted = self._stops.names()
        for region, batch in by_region.items():
            cloud = structs.replace(self.cloud, region=region)
            queries = [
                Query(
                    to_plain(request.prior.value),
                    request.configured | mentioned.intersection(kind.fields),
                    _private_of(request.prior).is_young,
                )
                for request in batch
            ]
            for request, value in zip(batch, read(kind, cloud, queries), strict=True):
                results[request] = self._refreshed(kind, request.prior, value, noted)
        return [ReadResult(results[request]) for request in requests]

    def plan(self, request: PlanRequest) -> PlanResult:
        if isinstance(request.config, Null):
            return PlanResult(None)
        kind, cloud, prior = RESOURCES[request.type], self.cloud, request.prior
        draft = ObjectPlan(
            kind.fields, prior.value if prior else None, request.config, _private_of(prior)
        )
        if prior and self._region_of(prior.value) != cloud.region:
            draft.replace.append(("region",))
        draft.put("region", cloud.region)
        if kind.aws_name:
            draft.put("tags_all", cloud.tagging.planned_all(draft.planned["tags"]))
        if not draft.replace:
            kind.plan(cloud, draft)
        value = Object(draft.planned)
        planned = structs.replace(prior, value=value) if prior else ProviderObject(value)
        return PlanResult(planned, draft.replace, legacy_types=True, diagnostics=draft.warnings)

    def apply(self, request: ApplyRequest) -> ApplyResult:
        kind, prior, planned = RESOURCES[request.type], request.prior, request.planned
        region = self._region_of(prior.value) if prior else self.cloud.region
        cloud = structs.replace(self.cloud, region=region)
        write = ObjectWriter(kind, cloud, prior.value if prior else None, self._stops)
        private = _private_of(prior)
        failures: Sequence[Diagnostic] = ()
        try:
            if planned is None:
                write.delete(young=private.is_young)
            elif prior is None:
                write.create(planned.value, request.token, self._creations)
            else:
                write.update(planned.value)
        except OutcomeUnknownError:
            raise
        except DiagnosticError as failure:
            failures = failure.diagnostics
        if prior is None:
            given = references.arguments_of(kind.fields, planned.value if planned else Null())
            private = Private(created_at=int(time.time()), created_with=given)
        elif (object_id := str(prior.value["id"])) in self._stops.names() or private.owes_start:
            self._stops.settle(object_id)
            private = structs.replace(private, owes_start=bool(failures))
        current = self._remote(kind, write.current, private)
        return ApplyResult(current, legacy_types=True, diagnostics=[*write.warnings, *failures])

    def read_data(self, type_name: str, config: Object, meta: Value, address: str = "") -> Object:
        source, given = DATA_SOURCES[type_name], to_plain(config)
        given |= {name: f.default for name, f in source.fields.items() if given[name] is None}
        values = {**given, "region": self.cloud.region, **source.read(self.cloud, given)}
        value = from_plain(values, SCHEMA.data_sources[type_name].block.type)
        assert isinstance(value, Object)
        return value

    def import_object(self, type_name: str, import_id: str | Object) -> ProviderObject:
        kind = RESOURCES[type_name]
        if isinstance(import_id, str):
            regional = re.fullmatch(f"(.+)@({REGION})", import_id)
            name, region = regional.groups() if regional else (import_id, self.cloud.region)
            object_id = kind.resolve(structs.replace(self.cloud, region=region), name)
        else:
            object_id, region = self._identified(type_name, to_plain(import_id))
        return ProviderObject(self._stub(kind, object_id, region))

    def find_created(self, type_name: str, token: str) -> ProviderObject | None:
        kind = RESOURCES[type_name]
        if object_id := self._creations.find(kind, self.cloud, token):
            stub = to_plain(self._stub(kind, object_id, self.cloud.region))
            (value,) = read(kind, self.cloud, [Query(stub, young=True)])
            return self._remote(kind, value, Private(created_at=int(time.time())))
        return None

    def can_repeat_create(self, type_name: str, token: str) -> bool:
        kind = RESOURCES[type_name]
        if kind.needs_marker or not kind.aws_name:
            return False
        # AWS would answer with the object even if someone has deleted it since.
        object_id = kind.find_created(self.cloud, token)
        described = object_id and kind.find(self.cloud, [object_id]).get(object_id)
        return not (described and kind.is_gone(described))

    def _identified(self, type_name: str, identity: Mapping[str, Any]) -> tuple[str, str]:
        given = {name: value for name, value in identity.items() if value is not None}
        well_formed = given.keys() <= {"id", "region", "account_id"} and "id" in given
        if not RESOURCES[type_name].has_identity:
            detail = f"An {type_name} cannot be imported by identity. Give its id instead."
        elif not well_formed or not all(isinstance(value, str) for value in given.values()):
            detail = (
                'The identity must have the string "id", and may have "region" and "account_id".'
            )
        elif given.get("account_id", self.cloud.account) != self.cloud.account:
            detail = "The identity's account_id is not that of the provider's credentials."
        else:
            return given["id"], given.get("region", self.cloud.region)
        raise error("Invalid identity", detail)

    def _stub(self, kind: ResourceType, object_id: str, region: str) -> Object:
        defaults = {name: field.default for name, field in kind.fields.items()}
        return as_object(kind, {**defaults, "id": object_id, "region": region})

    def _region_of(self, value: Object) -> str:
        """An object stays where it was made when the provider's region changes."""
        region = value["region"]
        return region if isinstance(region, str) and region else self.cloud.region

    def _refreshed(
        self, kind: ResourceType, prior: ProviderObject, value: Object | None, noted: set[str]
    ) -> ProviderObject | None:
        """`noted` has the ids of the objects that an update stopped in a run that then died."""
        private, object_id = _private_of(prior), str(prior.value["id"])
        is_stopped = value is not None and kind.is_stopped(value)
        if object_id in noted and not is_stopped:
            self._stops.settle(object_id)
        owes_start = is_stopped and (private.owes_start or object_id in noted)
        if value is not None and identical(value, prior.value) and owes_start == private.owes_start:
            return prior
        return self._remote(kind, value, structs.replace(private, owes_start=owes_start))

    def _remote(
        self, kind: ResourceType, value: Object | None, private: Private
    ) -> ProviderObject | None:
        if value is None:
            return None
        given = {"timeouts": to_plain(value.get("timeouts", Null()))}
        limits = {action: int(timeout_of(kind, given, action) * 1e9) for action in kind.timeouts}
        data = structs.replace(
            private, nanoseconds=limits, schema_version=str(kind.version)
        ).encode()
        if not (kind.has_identity and self.cloud.account):
            return ProviderObject(value, data)
        identity = {"account_id": self.cloud.account, "id": value["id"], "region": value["region"]}
        return ProviderObject(value, data, Identity(0, identity))


def _private_of(prior: ProviderObject | None) -> Private:
    return Private.decode(prior.private) if prior else Private()
