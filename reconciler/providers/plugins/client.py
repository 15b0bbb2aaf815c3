"""Implements the provider protocol with calls to a plugin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, has_errors, suggest
from reconciler.language.plain import dumps, from_plain, to_plain
from reconciler.language.schema import BlockSchema
from reconciler.language.types import Type, object_of
from reconciler.language.values import NULL, Null, Object, Unknown, Value, has_unknown, identical
from reconciler.providers.base import (
    ApplyRequest,
    ApplyResult,
    EphemeralObject,
    Identity,
    OutcomeUnknownError,
    PlanRequest,
    PlanResult,
    Provider,
    ProviderObject,
    ReadRequest,
    ReadResult,
)
from reconciler.providers.plugins import messages, wire
from reconciler.providers.plugins import protocol_pb2 as pb
from reconciler.providers.plugins.ephemeral import PluginEphemeralObject
from reconciler.providers.plugins.messages import CLIENT_CAPABILITIES, Fields, Response, Rpc
from reconciler.providers.plugins.plugin import Binding, PluginProcesses
from reconciler.providers.plugins.pool import PooledProcess
from reconciler.providers.plugins.responses import (
    Checked,
    checked,
    diagnostics_of,
    invalid_answer,
    known_object,
    object_from,
    path_of,
    value_of,
)
from reconciler.providers.plugins.schemas import parse_type
from reconciler.providers.traffic import reports_throttling

_WithObject = pb.ReadResponse | pb.PlanResponse | pb.ApplyResponse | pb.MoveResponse | pb.Imported
_OperationResponse = (
    pb.UpgradeResponse
    | pb.UpgradeIdentityResponse
    | pb.ReadResponse
    | pb.PlanResponse
    | pb.ApplyResponse
    | pb.ImportResponse
    | pb.MoveResponse
    | pb.ReadDataResponse
    | pb.OpenResponse
)
_VALIDATIONS = {
    Mode.MANAGED: messages.VALIDATE_RESOURCE,
    Mode.DATA: messages.VALIDATE_DATA,
    Mode.EPHEMERAL: messages.VALIDATE_EPHEMERAL,
}


def _sent(value: Value | ProviderObject | None, type_: Type) -> pb.DynamicValue:
    given = value.value if isinstance(value, ProviderObject) else NULL if value is None else value
    return pb.DynamicValue(msgpack=wire.encode(given, type_))


def _errors_in(response: object) -> list[Diagnostic]:
    said = diagnostics_of(response) if isinstance(response, _OperationResponse) else ()
    return [diagnostic for diagnostic in said if diagnostic.is_error]


class Plugin(PluginProcesses):
    def unconfigured(self) -> Provider:
        return PluginClient(self, None)

    def configured(self, config: Object) -> Provider:
        return PluginClient(self, self.bind(config))


class PluginClient(Provider):
    def __init__(self, plugin: PluginProcesses, binding: Binding | None) -> None:
        self._plugin = plugin
        self._binding = binding

    def validate(self, mode: Mode, type_name: str, config: Object) -> Sequence[Diagnostic]:
        call, block = _VALIDATIONS[mode], self._plugin.schema.types(mode)[type_name].block
        sent = _sent(config, block.type)
        return diagnostics_of(
            self._call(call, type_name=type_name, config=sent, client=CLIENT_CAPABILITIES)
        )

    def validate_configuration(self, config: Object) -> Sequence[Diagnostic]:
        sent = _sent(config, self._plugin.schema.config.type)
        return diagnostics_of(self._call(messages.VALIDATE_PROVIDER, config=sent))

    def upgrade(self, type_name: str, version: int, attributes: Mapping[str, Any]) -> Object:
        schema = self._plugin.schema.resources[type_name]
        if version > schema.version:
            raise error(
                "Object was written by a newer provider",
                f"This {type_name} has schema version {version}, and release "
                f"{self._plugin.package.version} knows only {schema.version}. Use a newer release.",
            )
        raw = {"json": dumps(attributes)}
        response = self._call(messages.UPGRADE_STATE, type_name=type_name, version=version, raw=raw)
        return known_object(checked(response).state, schema.block)

    def read(self, type_name: str, requests: Sequence[ReadRequest]) -> Sequence[ReadResult]:
        results = []
        for request in requests:
            pooled = self._pooled()
            result = self._read(type_name, request)
            is_read = not has_errors(result.diagnostics)
            if is_read and pooled.writes.may_be_stale(type_name, request.prior, result.current):
                self._plugin.pooled(self._binding, replacing=pooled)
                result = self._read(type_name, request)
            results.append(result)
        return results

    def _read(self, type_name: str, request: ReadRequest) -> ReadResult:
        prior = request.prior
        state = _sent(prior, self._block(type_name).type)
        _, response = self._query(
            messages.READ,
            type_name=type_name,
            state=state,
            private=prior.private,
            meta=self._meta(request.meta),
            client=CLIENT_CAPABILITIES,
            identity=self._sent_identity(type_name, prior),
        )
        diagnostics = diagnostics_of(response)
        if has_errors(diagnostics):
            return ReadResult(prior, diagnostics=diagnostics)
        if not response.state.msgpack and not response.state.json:
            raise invalid_answer(
                "The provider said neither that the object exists nor that it is gone."
            )
        current = self._provider_object(type_name, response)
        if current and has_unknown(current.value):
            raise invalid_answer("The provider read an object with unknown values.")
        if current and identical(current.value, prior.value):
            same = (current.private, current.identity) == (prior.private, prior.identity)
            current = (
                prior if same else ProviderObject(prior.value, current.private, current.identity)
            )
        return ReadResult(current, diagnostics=diagnostics)

    def plan(self, request: PlanRequest) -> PlanResult:
        deleting = isinstance(request.proposed, Null)
        if deleting and not self._plugin.schemas.encoded.plans_deletes:
            return PlanResult(None)
        type_ = self._block(request.type).type
        _, response = self._query(
            messages.PLAN,
            type_name=request.type,
            prior=_sent(request.prior, type_),
            proposed=_sent(request.proposed, type_),
            config=_sent(request.config, type_),
            private=request.prior.private if request.prior else b"",
            meta=self._meta(request.meta),
            client=CLIENT_CAPABILITIES,
            identity=self._sent_identity(request.type, request.prior),
        )
        planned = self._provider_object(request.type, checked(response))
        if deleting != (planned is None):
            raise invalid_answer(
                f"The provider planned to {'keep' if deleting else 'delete'} the object."
            )
        paths = [path_of(path) for path in response.requires_replace]
        return PlanResult(planned, paths, response.legacy_types, diagnostics_of(response))

    def apply(self, request: ApplyRequest) -> ApplyResult:
        type_ = self._block(request.type).type
        # A delete still needs the private data, which holds its timeout.
        carried = request.planned or request.prior
        try:
            pooled = self._pooled()
            if not pooled.process.alive:
                raise error(
                    "Provider failed",
                    "The provider's process had ended before this change could start.",
                )
            identity = self._sent_identity(request.type, request.planned)
        except DiagnosticError as failure:
            return ApplyResult(request.prior, diagnostics=failure.diagnostics)
        try:
            response = self._call(
                messages.APPLY,
                type_name=request.type,
                prior=_sent(request.prior, type_),
                planned=_sent(request.planned, type_),
                config=_sent(request.config, type_),
                private=carried.private if carried else b"",
                meta=self._meta(request.meta),
                identity=identity,
            )
            current = self._provider_object(request.type, response)
        except DiagnosticError as failure:
            raise OutcomeUnknownError(*failure.diagnostics) from None
        diagnostics = diagnostics_of(response)
        if current is None and has_errors(diagnostics):
            current = request.prior
        pooled.writes.add(request.type, request.prior, current)
        return ApplyResult(current, response.legacy_types, diagnostics)

    def read_data(self, type_name: str, config: Object, meta: Value, address: str = "") -> Object:
        block = self._plugin.schema.data_sources[type_name].block
        _, response = self._query(
            messages.READ_DATA,
            type_name=type_name,
            config=_sent(config, block.type),
            meta=self._meta(meta),
            client=CLIENT_CAPABILITIES,
        )
        # As in OpenTofu, null for no blocks stays null here, and an output can show that.
        return known_object(self._keep_warnings(response).state, block, normalize=False)

    def open_ephemeral(self, type_name: str, config: Object) -> EphemeralObject:
        block = self._plugin.schema.ephemeral_resources[type_name].block
        sent = _sent(config, block.type)
        pooled, response = self._query(
            messages.OPEN, type_name=type_name, config=sent, client=CLIENT_CAPABILITIES
        )
        opened = self._keep_warnings(response)
        return PluginEphemeralObject(pooled, type_name, block, opened, self._plugin.warnings)

    def import_object(self, type_name: str, import_id: str | Object) -> ProviderObject:
        if isinstance(import_id, str):
            by: dict[str, Any] = {"id": import_id}
        else:
            by = {"identity": {"identity_data": self._import_identity(type_name, import_id)}}
        _, response = self._query(
            messages.IMPORT, type_name=type_name, client=CLIENT_CAPABILITIES, **by
        )
        found = [
            item for item in self._keep_warnings(response).objects if item.type_name == type_name
        ]
        remote = self._provider_object(type_name, found[0]) if len(found) == 1 else None
        if remote is None:
            detail = f"The provider found {len(found)} objects of type {type_name} for that id."
            raise error("Cannot import the object", detail)
        return remote

    def _import_identity(self, type_name: str, given: Object) -> pb.DynamicValue:
        schema = self._plugin.schemas.identities.get(type_name)
        if schema is None:
            raise error("Import by identity is not supported", f"Give the id of the {type_name}.")
        names = schema.type.attributes
        for name in given.keys() - names:
            raise error("Invalid identity", f'It has no attribute "{name}".{suggest(name, names)}')
        try:
            value = convert(given, object_of(names, names.keys() - schema.required))
        except ConversionError as problem:
            raise error("Invalid identity", f"For {type_name}: {problem}.") from None
        return _sent(value, schema.type)

    def move(
        self,
        type_name: str,
        source: ProviderAddress,
        source_type: str,
        version: int,
        attributes: Mapping[str, Any],
        private: bytes,
    ) -> ProviderObject:
        if not self._plugin.schemas.encoded.moves:
            return super().move(type_name, source, source_type, version, attributes, private)
        response = self._call(
            messages.MOVE,
            source_provider=str(source),
            source_type=source_type,
            version=version,
            raw={"json": dumps(attributes)},
            type_name=type_name,
            private=private,
        )
        moved = self._provider_object(type_name, self._keep_warnings(response))
        if moved is None:
            raise invalid_answer("The provider returned no object for a move.")
        return moved

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        functions = self._plugin.schemas.functions
        if name not in functions:
            detail = f'The provider has no function "{name}".{suggest(name, functions)}'
            raise error("Unknown provider function", detail)
        signature = functions[name]
        parameters = list(signature.parameters)
        if is_variadic := signature.HasField("variadic"):
            parameters += [signature.variadic] * (len(arguments) - len(parameters))
        if len(arguments) != len(parameters):
            count = f"{'at least ' if is_variadic else ''}{len(signature.parameters)}"
            raise error("Wrong number of arguments", f'Function "{name}" takes {count}.')
        pairs = [(_argument(a, p), p) for a, p in zip(arguments, parameters, strict=True)]
        result = parse_type(signature.result.type)
        if any(has_unknown(value) and not p.allow_unknown for value, p in pairs):
            return Unknown(result)
        sent = [_sent(value, parse_type(parameter.type)) for value, parameter in pairs]
        response = self._call(messages.CALL_FUNCTION, name=name, arguments=sent)
        if response.HasField("error"):
            text = response.error.text.decode(errors="replace")
            raise error("Error in function call", f'Call to function "{name}" failed: {text}')
        return value_of(response.result, result)

    def _pooled(self) -> PooledProcess:
        return self._plugin.pooled(self._binding)

    def _call(
        self, rpc: Rpc[Fields, Response], /, *args: Fields.args, **fields: Fields.kwargs
    ) -> Response:
        return self._call_in(self._pooled(), rpc, *args, **fields)

    def _query(
        self, rpc: Rpc[Fields, Response], /, *args: Fields.args, **fields: Fields.kwargs
    ) -> tuple[PooledProcess, Response]:
        """Makes a call that any plan may make, and that is therefore safe to repeat.

        If it fails in a warm process, whose login may have expired, a new one is asked once.
        Returns the process that answered too.
        """
        pooled = self._pooled()
        try:
            response = self._call_in(pooled, rpc, *args, **fields)
            if not (_errors_in(response) and self._plugin.may_try_afresh(pooled)):
                return pooled, response
        except DiagnosticError:
            if not self._plugin.may_try_afresh(pooled):
                raise
        pooled = self._plugin.pooled(self._binding, replacing=pooled)
        return pooled, self._call_in(pooled, rpc, *args, **fields)

    def _call_in(
        self,
        pooled: PooledProcess,
        rpc: Rpc[Fields, Response],
        /,
        *args: Fields.args,
        **fields: Fields.kwargs,
    ) -> Response:
        """After any error but a mistake in the configuration, the next run gets a new process.

        Errors carry no code, and one of them may mean that the credentials have expired.
        """
        try:
            response = pooled.process.call(rpc, *args, **fields)
        except BaseException:
            pooled.retired = True
            raise
        if errors := _errors_in(response):
            pooled.retired = True
            if reports_throttling(errors):
                self._plugin.throttled = True
        return response

    def _keep_warnings(self, response: Checked) -> Checked:
        self._plugin.warnings.extend(diagnostics_of(checked(response)))
        return response

    def _block(self, type_name: str) -> BlockSchema:
        return self._plugin.schema.resources[type_name].block

    def _meta(self, meta: Value) -> pb.DynamicValue | None:
        block = self._plugin.schema.meta
        return None if block is None else _sent(meta, block.type)

    def _provider_object(self, type_name: str, response: _WithObject) -> ProviderObject | None:
        value = object_from(response.state, self._block(type_name))
        if value is None:
            return None
        identity = None
        if schema := self._plugin.schemas.identities.get(type_name):
            found = value_of(response.identity.identity_data, schema.type)
            if isinstance(found, Object) and not has_unknown(found):
                identity = Identity(schema.version, to_plain(found))
        return ProviderObject(value, response.private, identity)

    def _sent_identity(
        self, type_name: str, remote: ProviderObject | None
    ) -> pb.IdentityData | None:
        schema = self._plugin.schemas.identities.get(type_name)
        if schema is None or remote is None or remote.identity is None:
            return None
        stored = remote.identity
        if stored.version != schema.version:
            raw = {"json": dumps(stored.attributes)}
            response = self._call(
                messages.UPGRADE_IDENTITY, type_name=type_name, version=stored.version, raw=raw
            )
            return checked(response).identity
        try:
            return pb.IdentityData(
                identity_data=_sent(from_plain(stored.attributes, schema.type), schema.type)
            )
        except ConversionError as problem:
            raise error("Invalid identity in the state", f"{problem}.") from None


def _argument(value: Value, parameter: pb.Function.Parameter) -> Value:
    problem = "it must not be null"
    if parameter.allow_null or not isinstance(value, Null):
        try:
            return convert(value, parse_type(parameter.type))
        except ConversionError as failure:
            problem = str(failure)
    raise error("Invalid function argument", f'Invalid value for "{parameter.name}": {problem}.')
