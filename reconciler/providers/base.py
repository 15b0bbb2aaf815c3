"""The protocol that built-in and plugin providers both implement.

It is shaped like the plugin protocol. Values cross it without sensitivity marks, complete, and in
their schema's type. A failure is a DiagnosticError whose diagnostics may carry an attribute path;
the engine finds the source line. Calls to a blocking provider come from several threads at once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.diagnostics import AttributePath, Diagnostic, DiagnosticError, error
from reconciler.language.schema import BlockSchema
from reconciler.language.values import NULL, Null, Object, Value


class ResourceSchema(Struct, frozen=True, eq=False):
    block: BlockSchema
    version: int = 0


class ProviderSchema(Struct, frozen=True, eq=False):
    """The mappings may convert a type only when it is first asked for."""

    config: BlockSchema
    resources: Mapping[str, ResourceSchema]
    data_sources: Mapping[str, ResourceSchema]
    meta: BlockSchema | None = None
    ephemeral_resources: Mapping[str, ResourceSchema] = {}

    def types(self, mode: Mode) -> Mapping[str, ResourceSchema]:
        if mode is Mode.MANAGED:
            return self.resources
        return self.data_sources if mode is Mode.DATA else self.ephemeral_resources


class Identity(Struct, frozen=True):
    """A resource identity, as the state holds it."""

    version: int
    attributes: Mapping[str, Any]


class ProviderObject(Struct, frozen=True, eq=False):
    """An object as its provider knows it."""

    value: Object
    private: bytes = b""
    identity: Identity | None = None


class ReadRequest(Struct, frozen=True, eq=False):
    prior: ProviderObject
    configured: frozenset[str] = frozenset()
    """The arguments and nested block types that its block sets."""
    meta: Value = NULL


class ReadResult(Struct, frozen=True, eq=False):
    current: ProviderObject | None
    """None only if the object is certainly gone. The request's own `prior`, if nothing changed."""
    altered: bool = False
    """Reported as gone because it was changed, as `local_file` does."""
    diagnostics: Sequence[Diagnostic] = ()


class PlanRequest(Struct, frozen=True, eq=False):
    type: str
    prior: ProviderObject | None
    proposed: Object | Null
    """Null, like `config`, for a delete."""
    config: Object | Null
    meta: Value = NULL


class PlanResult(Struct, frozen=True, eq=False):
    planned: ProviderObject | None
    requires_replace: Sequence[AttributePath] = ()
    legacy_types: bool = False
    """The provider's SDK cannot keep the plan's promises exactly, so they are not enforced."""
    diagnostics: Sequence[Diagnostic] = ()


class ApplyRequest(Struct, frozen=True, eq=False):
    type: str
    prior: ProviderObject | None
    planned: ProviderObject | None
    config: Object | Null
    token: str = ""
    """Names one create. It is durable beforehand, and `find_created` gets it after a crash."""
    meta: Value = NULL


class ApplyResult(Struct, frozen=True, eq=False):
    current: ProviderObject | None
    """What exists now. Beside an error, that is a partial object or the prior one."""
    legacy_types: bool = False
    diagnostics: Sequence[Diagnostic] = ()


class OutcomeUnknownError(DiagnosticError):
    """Nobody can tell whether an operation took effect."""


class EphemeralObject(ABC):
    """An ephemeral resource that is open. Its calls come from any thread, one at a time."""

    renew_at: float | None = None
    """When it has to be renewed, in seconds since the epoch."""

    @abstractmethod
    def value(self) -> Object:
        """Raises if the provider's result is invalid. The object must be closed even then."""

    @abstractmethod
    def renew(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Provider(ABC):
    blocking: bool = True
    """Calls wait for a network or a process, so the engine makes them on other threads."""
    reads_in_batches: bool = False
    """`read` should get all objects of a type at once, and not one per call."""
    pure_plans: bool = False
    """`validate` and `plan` depend on their arguments alone, so their results can be reused."""

    @abstractmethod
    def validate(self, mode: Mode, type_name: str, config: Object) -> Sequence[Diagnostic]:
        """Validates a block. It is also called before configuration, and with unknown values."""

    def validate_configuration(self, config: Object) -> Sequence[Diagnostic]:
        """Validates a `provider` block, which may have unknown values, and contacts nothing."""
        return ()

    @abstractmethod
    def upgrade(self, type_name: str, version: int, attributes: Mapping[str, Any]) -> Object:
        """Converts stored attributes to a value of the current schema."""

    @abstractmethod
    def read(self, type_name: str, requests: Sequence[ReadRequest]) -> Sequence[ReadResult]: ...

    @abstractmethod
    def plan(self, request: PlanRequest) -> PlanResult: ...

    @abstractmethod
    def apply(self, request: ApplyRequest) -> ApplyResult:
        """Raises OutcomeUnknownError if the provider was lost in the middle."""

    @abstractmethod
    def read_data(self, type_name: str, config: Object, meta: Value, address: str = "") -> Object:
        """`address` is the instance's, by which another stack's state finds its key."""

    def open_ephemeral(self, type_name: str, config: Object) -> EphemeralObject:
        raise error("Invalid ephemeral resource", f'The provider cannot open "{type_name}".')

    def import_object(self, type_name: str, import_id: str | Object) -> ProviderObject:
        """Finds an object by its id or identity. The engine reads it next."""
        raise error("Import is not supported", f"Objects of type {type_name} cannot be imported.")

    def unsupported_arguments(self, type_name: str) -> Iterable[tuple[str, ...]]:
        """The names that lead to each argument which a built-in leaves to the plugin."""
        return ()

    def move(
        self,
        type_name: str,
        source: ProviderAddress,
        source_type: str,
        version: int,
        attributes: Mapping[str, Any],
        private: bytes,
    ) -> ProviderObject:
        """Takes over an object of another type, for a `moved` block."""
        raise error("Move is not supported", f"A {source_type} cannot become a {type_name}.")

    def find_created(self, type_name: str, token: str) -> ProviderObject | None:
        """Finds what an interrupted create made. None means that it is safe to create again."""
        raise OutcomeUnknownError(Diagnostic("The provider cannot look up an interrupted create"))

    def can_repeat_create(self, type_name: str, token: str) -> bool:
        """Whether a create with this token would return what an interrupted one has made."""
        return False

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        """Converts the arguments itself, and gives an unknown where they call for one."""
        raise error("Unknown provider function", f'The provider has no function "{name}".')
