"""Provisioner blocks, read against their schemas and ready to be evaluated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import ProvisionerBlock, When
from reconciler.language.body import Body
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, checked, error, suggest
from reconciler.language.schema import BlockSchema
from reconciler.language.scope import Scope
from reconciler.language.static import native_source
from reconciler.language.values import Null, Object, has_unknown, unmark_deep
from reconciler.provisioners.base import Provisioner
from reconciler.provisioners.catalog import PROVISIONER_NAMES, provisioner
from reconciler.provisioners.connection import CONNECTION_SCHEMA, validate_connection
from reconciler.state.model import RecordedProvisioner


class ProvisionerStep(Struct, frozen=True, eq=False):
    block: ProvisionerBlock
    provisioner: Provisioner
    decoder: Decoder
    connections: Sequence[Decoder]
    """The resource's block, then the provisioner's own, which overrides it."""
    recorded: RecordedProvisioner

    @property
    def decoders(self) -> Sequence[Decoder]:
        return [self.decoder, *self.connections]

    def evaluate(self, scope: Scope) -> tuple[Object, Object | None]:
        """The checked arguments and connection, with their marks."""
        config = self.decoder.evaluate(scope)
        problems = list(_located(self.provisioner.validate(plain(config)), [self.decoder]))
        connection = None
        if self.provisioner.needs_connection:
            connection = Object()
            for decoder in self.connections:
                for name, value in decoder.evaluate(scope).items():
                    if name not in connection or not isinstance(value, Null):
                        connection[name] = value
            if connection:
                problems += _located(validate_connection(plain(connection)), self.connections)
        checked(problems)
        return config, connection or None

    def require_known(self, config: Object, connection: Object | None) -> None:
        """Provisioners take an absent argument's default, so an unknown must never reach them."""
        problems: list[Diagnostic] = []
        for values, decoders in (
            (config, [self.decoder]),
            (connection or Object(), self.connections),
        ):
            unknown = [
                Diagnostic(
                    "Provisioner argument is not known",
                    f'The value of "{name}" is still unknown when the provisioner is due to run.',
                    path=(name,),
                )
                for name, value in values.items()
                if has_unknown(value)
            ]
            problems += _located(unknown, decoders)
        if problems:
            raise DiagnosticError(*problems)


def plain(value: Object) -> Object:
    unmarked = unmark_deep(value)
    assert isinstance(unmarked, Object)
    return unmarked


def read_steps(
    blocks: Sequence[ProvisionerBlock], connection: Body | None, when: When
) -> Sequence[ProvisionerStep]:
    return [_read(block, connection) for block in blocks if block.when is when]


def _read(block: ProvisionerBlock, shared: Body | None) -> ProvisionerStep:
    if block.type not in PROVISIONER_NAMES:
        detail = f'There is no provisioner "{block.type}".{suggest(block.type, PROVISIONER_NAMES)}'
        raise error("Unknown provisioner", detail, block.range)
    found = provisioner(block.type)
    bodies = [body for body in (shared, block.connection) if body is not None]
    connection = {k: v for body in bodies for k, v in _sources(body, CONNECTION_SCHEMA)}
    return ProvisionerStep(
        block,
        found,
        Decoder(block.body, found.schema, block.range),
        [Decoder(body, CONNECTION_SCHEMA) for body in bodies],
        RecordedProvisioner(
            block.type,
            _sources(block.body, found.schema),
            tuple(sorted(connection.items())) if bodies and found.needs_connection else None,
            block.continue_on_failure,
        ),
    )


def _sources(body: Body, schema: BlockSchema) -> tuple[tuple[str, str], ...]:
    found = body.content(schema.attributes, {}).attributes
    return tuple([(name, native_source(found[name].expression)) for name in sorted(found)])


def _located(problems: Sequence[Diagnostic], decoders: Sequence[Decoder]) -> Iterator[Diagnostic]:
    for problem in problems:
        setting = [d for d in decoders if problem.path and problem.path[0] in d.names]
        yield problem.at((setting or decoders)[-1].range_of(problem.path))
