"""Base classes for small providers that need no configuration and never wait for a network.

A resource type is one `SimpleResource` subclass, which overrides only what it does differently from
an object that exists in the state alone. A data source and a function are plain functions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from msgspec import Struct

from reconciler.language.addresses import Mode
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import (
    AttributePath,
    Diagnostic,
    DiagnosticError,
    error,
    suggest,
)
from reconciler.language.plain import decode_typed
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING, Type
from reconciler.language.values import Null, Object, Unknown, Value, has_unknown
from reconciler.providers.base import (
    ApplyRequest,
    ApplyResult,
    PlanRequest,
    PlanResult,
    Provider,
    ProviderObject,
    ProviderSchema,
    ReadRequest,
    ReadResult,
    ResourceSchema,
)
from reconciler.providers.builtin.catalog import Builtin
from reconciler.providers.request import ProviderRequest
from reconciler.providers.usage import ProviderUsage

REQUIRED_STRING = AttributeSchema(STRING, required=True)
OPTIONAL_STRING = AttributeSchema(STRING, optional=True)
COMPUTED_STRING = AttributeSchema(STRING, computed=True)
UNKNOWN_STRING = Unknown(STRING)


class SimpleResource:
    block: BlockSchema

    def validate(self, config: Object) -> Sequence[Diagnostic]:
        return ()

    def read(self, prior: ProviderObject, stack: ProviderRequest) -> ReadResult:
        return ReadResult(prior)

    def plan(
        self, prior: Object | None, proposed: Object, config: Object
    ) -> tuple[Object, Sequence[AttributePath]]:
        """The planned object, and the attributes whose change replaces it."""
        return proposed, ()

    def write(self, planned: Object, stack: ProviderRequest) -> Object:
        """Creates or updates. Doing it twice must do no harm."""
        return planned

    def delete(self, prior: Object, stack: ProviderRequest) -> Sequence[Diagnostic]:
        return ()


class SimpleDataSource(Struct, frozen=True):
    block: BlockSchema
    read: Callable[[Object, ProviderRequest, str], Mapping[str, Value]]
    """From the arguments and the instance's address to the computed attributes."""
    validate: Callable[[Object], Sequence[Diagnostic]] = lambda config: ()


class SimpleFunction(Struct, frozen=True):
    """A function of one argument, which is known and not null when `call` gets it."""

    parameter: Type
    result: Type
    call: Callable[[Any, ProviderRequest], Value]


class SimpleProvider(Builtin, Provider):
    blocking = False
    pure_plans = True
    reads_in_batches = True

    releases: ClassVar[Sequence[str]] = ()
    """The versions of the real provider that behave as this does."""
    plugin_only: ClassVar[frozenset[str]] = frozenset()
    """The real provider's types that this one lacks. The engine reports any other as a typo."""
    resources: ClassVar[Mapping[str, SimpleResource]] = {}
    data_sources: ClassVar[Mapping[str, SimpleDataSource]] = {}
    functions: ClassVar[Mapping[str, SimpleFunction]] = {}

    @classmethod
    def unsupported_reason(cls, usage: ProviderUsage) -> str:
        if reason := usage.unmet_by(cls.releases):
            return reason
        lacking = cls.plugin_only.intersection(resource.type for resource in usage.resources)
        return f"{min(lacking)} is not built in" if lacking else ""

    @property
    def schema(self) -> ProviderSchema:
        return self._schema()

    @classmethod
    @cache
    def _schema(cls) -> ProviderSchema:
        return ProviderSchema(
            BlockSchema(),
            {name: ResourceSchema(kind.block) for name, kind in cls.resources.items()},
            {name: ResourceSchema(kind.block) for name, kind in cls.data_sources.items()},
        )

    def unconfigured(self) -> Provider:
        return self

    def configured(self, config: Object) -> Provider:
        return self

    def validate(self, mode: Mode, type_name: str, config: Object) -> Sequence[Diagnostic]:
        if mode is Mode.DATA:
            return self.data_sources[type_name].validate(config)
        return self.resources[type_name].validate(config)

    def upgrade(self, type_name: str, version: int, attributes: Mapping[str, Any]) -> Object:
        if version != 0:
            raise error(
                "Object was written by a newer provider",
                f"This {type_name} has schema version {version}, and the built-in provider knows "
                'only version 0. Choose "plugin" for this provider in the stack\'s `providers` '
                "setting.",
            )
        block = self.resources[type_name].block
        try:
            value = decode_typed({n: attributes.get(n) for n in block.attributes}, block.type)
        except ConversionError as problem:
            raise error(f"Invalid {type_name} in the state", f"{problem}.") from None
        assert isinstance(value, Object)
        return value

    def read(self, type_name: str, requests: Sequence[ReadRequest]) -> Sequence[ReadResult]:
        read, stack = self.resources[type_name].read, self.request
        return [read(request.prior, stack) for request in requests]

    def plan(self, request: PlanRequest) -> PlanResult:
        if isinstance(request.proposed, Null) or isinstance(request.config, Null):
            return PlanResult(None)
        prior = request.prior.value if request.prior else None
        planned, replace = self.resources[request.type].plan(
            prior, request.proposed, request.config
        )
        return PlanResult(request.prior if planned is prior else ProviderObject(planned), replace)

    def apply(self, request: ApplyRequest) -> ApplyResult:
        kind = self.resources[request.type]
        try:
            if request.planned:
                return ApplyResult(ProviderObject(kind.write(request.planned.value, self.request)))
            assert request.prior
            return ApplyResult(None, diagnostics=kind.delete(request.prior.value, self.request))
        except DiagnosticError as failure:
            return ApplyResult(request.prior, diagnostics=failure.diagnostics)

    def read_data(self, type_name: str, config: Object, meta: Value, address: str = "") -> Object:
        return Object(
            {**config, **self.data_sources[type_name].read(config, self.request, address)}
        )

    def find_created(self, type_name: str, token: str) -> ProviderObject | None:
        return None

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        if name not in self.functions:
            detail = f'The provider has no function "{name}".{suggest(name, self.functions)}'
            raise error("Unknown provider function", detail)
        function = self.functions[name]
        if len(arguments) != 1:
            raise error("Wrong number of arguments", f'Function "{name}" takes one argument.')
        if isinstance(arguments[0], Null):
            raise error("Invalid function argument", f'The argument of "{name}" must not be null.')
        try:
            argument = convert(arguments[0], function.parameter)
        except ConversionError as problem:
            raise error("Invalid function argument", f'For "{name}": {problem}.') from None
        if has_unknown(argument):
            return Unknown(function.result)
        return function.call(argument, self.request)
