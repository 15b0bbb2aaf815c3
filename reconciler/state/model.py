"""Terraform's state, and the records that we keep beside it.

Nothing here changes once built, and an unchanged object stays the same Python object from one
snapshot to the next. Work on an object, encoding included, is therefore done once.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from itertools import compress
from operator import is_not
from typing import Any, NamedTuple

from msgspec import Struct, structs

from reconciler.language.addresses import InstanceAddress, ProviderAddress, ProviderConfigAddress
from reconciler.language.diagnostics import Diagnostic
from reconciler.language.values import Value


class ObjectKey(NamedTuple):
    address: InstanceAddress
    deposed: str = ""
    """Empty for the current object."""

    def __str__(self) -> str:
        return f"{self.address} (deposed {self.deposed})" if self.deposed else str(self.address)


def rewritten(new: Mapping[ObjectKey, object], old: Mapping[ObjectKey, object]) -> list[ObjectKey]:
    """The keys of `new` for which `old` does not have the very same object or record."""
    if new is old:
        return []
    return list(compress(new, map(is_not, new.values(), map(old.get, new))))


def removed(new: Mapping[ObjectKey, object], old: Mapping[ObjectKey, object]) -> set[ObjectKey]:
    # Given whole dictionaries, a set uses the hashes that they have stored.
    return set(old).difference(new)


class StoredObject(Struct, frozen=True, kw_only=True):
    provider: ProviderConfigAddress
    attributes: Mapping[str, Any]
    """JSON data, with `int` and `Decimal` for numbers. Only the provider can give it types."""
    schema_version: int = 0
    tainted: bool = False
    sensitive_attributes: Any = ()
    """As JSON. `state.paths` converts it from and to attribute paths."""
    private: bytes = b""
    identity: Mapping[str, Any] | None = None
    identity_schema_version: int = 0
    dependencies: tuple[str, ...] = ()
    create_before_destroy: bool = False
    unknown_fields: Mapping[str, Any] = {}


class StoredOutput(Struct, frozen=True, eq=False):
    value: Value
    """Known, and without marks."""
    sensitive: bool = False
    deprecated: str = ""
    unknown_fields: Mapping[str, Any] = {}


class State(Struct, frozen=True, eq=False, kw_only=True):
    lineage: str = ""
    """Empty if no state has been written yet."""
    serial: int = 0
    objects: Mapping[ObjectKey, StoredObject] = {}
    outputs: Mapping[str, StoredOutput] = {}
    unknown_fields: Mapping[str, Any] = {}
    unknown_resource_fields: Mapping[InstanceAddress, Mapping[str, Any]] = {}
    """By the address of the resource, which has no key."""
    provider_hosts: Mapping[ProviderAddress, str] = {}
    """Which name of the public registry the file uses. Terraform reads back only its own."""


class RecordedProvisioner(Struct, frozen=True):
    type: str
    arguments: tuple[tuple[str, str], ...]
    """Each name with its expression, as source text in native syntax."""
    connection: tuple[tuple[str, str], ...] | None = None
    continue_on_failure: bool = False


class Script(Struct, frozen=True):
    path: str
    """Relative to the root module."""
    content: bytes
    mode: int


class Teardown(Struct, frozen=True):
    """The destroy-time provisioners of an object, as last applied."""

    provisioners: tuple[RecordedProvisioner, ...]
    module_directory: str
    origin: str
    """The file that declared them."""
    scripts: tuple[Script, ...] = ()


class Record(Struct, frozen=True, kw_only=True):
    """What Terraform's state has no place for. Most objects need none."""

    teardown: Teardown | None = None
    prevent_destroy: bool = False
    host_keys: tuple[tuple[str, str], ...] = ()
    replace_pending: bool = False
    """`replace_triggered_by` fired, and the replacement has not been made yet."""
    failed_creation: bool = False
    """Tainted because its provider's create failed or was interrupted."""
    provisioned: tuple[str, ...] | None = None
    """While its creation-time provisioners are unfinished: a digest of each that has succeeded.
    Format 1 did not tell this from a failed create, so its records are read with both set."""
    provisioned_from: tuple[tuple[str, str], ...] = ()
    """Digests of the configuration and the scripts with which they were last tried, by path."""
    revision: str = ""
    """Once its block is gone: the files that its teardown was last applied with."""
    torn_down: bool = False
    """Its teardown has run, and the delete that follows was cut short."""
    request: str = ""
    """The id of the last request that replaced it or ran its provisioners again."""


NO_RECORD = Record()


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Digests of what the last apply was planned from. Causes are told by comparing with them."""

    source: Mapping[str, str] = {}
    """By declaration: its expressions, and the source's files and variables that it read. The
    digest is empty while an apply that changed the declaration is unfinished."""
    outside: Mapping[str, str] = {}
    """By name: each variable, file and module that came from outside the source."""
    providers: Mapping[str, str] = {}
    """By address: each provider configuration, without its credentials."""
    time: datetime | None = None
    """What `plantimestamp()` gave."""
    causes: Mapping[str, str] = {}
    """By object: an unfinished apply's causes other than `commit`, and the drift it undoes."""
    trailers: tuple[str, ...] = ()
    """The ids of the latest trailers that were spent."""


NO_BASELINE = Baseline()


class KeptValues(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the clock and the random functions have given in one revision of a daemon's stack."""

    revision: str
    """The daemon's name for the revision."""
    settings: str
    """A digest of the stack's settings, which are part of the revision."""
    time: datetime
    """When the revision was first planned."""
    fingerprint: str = ""
    """A digest of the modules' folders, and of the inputs that the settings name."""
    inputs: Mapping[str, str] = {}
    """A digest of each other input, by its path from the root module."""
    values: Mapping[str, str] = {}
    """By the position of the call."""
    is_unrecorded: bool = False
    """The revision was applied without keeping its values, as release 0.1.0 did."""

    def with_values(self, values: Mapping[str, str]) -> KeptValues:
        return structs.replace(self, values={**self.values, **values})


class Records(Struct, frozen=True, eq=False, kw_only=True):
    objects: Mapping[ObjectKey, Record] = {}
    revision: str = ""
    """Names the files as they were when the teardowns were last applied."""
    writers: Mapping[str, str] = {}
    """By provider address: `builtin` while our own implementation wrote all of its objects."""
    baseline: Baseline = NO_BASELINE
    kept: KeptValues | None = None


class Operation(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"


class Intent(Struct, frozen=True):
    """An operation that is about to start."""

    key: ObjectKey
    operation: Operation
    provider: ProviderConfigAddress
    token: str = ""


class Snapshot(Struct, frozen=True, eq=False):
    """All that a backend and its journal hold at one moment."""

    state: State
    records: Records
    version: str
    """Differs whenever anything else here does. It holds across processes."""
    unsettled: tuple[Intent, ...] = ()
    """Creates that started in a run that died, and whose outcome nobody recorded."""
    recovered: bool = False
    """Includes results from a journal that are not in the backend yet."""
    warnings: tuple[Diagnostic, ...] = ()
    """Where those results clash with what someone else wrote since, and where records are kept."""
    backend: str = ""
    """The identity of the backend that it was read from."""
    encrypted: bool = False
    """Whether the stack encrypts its state."""
    outdated: bool = False
    """Whether only a fallback method could decrypt a part of it. An apply writes that again."""
