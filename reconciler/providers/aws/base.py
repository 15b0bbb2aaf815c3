"""The base classes of AWS resource types and data sources.

A resource type declares its fields and says how AWS lists, creates, changes and deletes it.
Batches, tags, waiting, identities and interrupted creates are the same for all.
"""

from __future__ import annotations

import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.schema import Nesting
from reconciler.language.values import Object
from reconciler.providers.aws.checks import duration
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.fields import (
    STRING_SET,
    Fields,
    Plain,
    blocks,
    chosen,
    computed,
    optional,
    required,
    schema_of,
)
from reconciler.providers.aws.notes import Notes
from reconciler.providers.aws.planning import ObjectPlan
from reconciler.providers.aws.tags import MARKER, TAGGED
from reconciler.providers.base import ResourceSchema

MINUTE = 60.0
SUFFIX_LENGTH = 26
REGIONAL: Fields = {"id": computed(), "region": chosen(covered=False)}
FILTERED: Fields = {
    **REGIONAL,
    "filter": blocks({"name": required(), "values": required(STRING_SET)}),
    "timeouts": blocks({"read": optional(check=duration)}, Nesting.SINGLE, covered=False),
}


class Observed(Struct, eq=False):
    """An object that AWS has just described."""

    described: Plain
    prior: Plain
    wanted: Collection[str]
    """The attributes that cost a call of their own and are needed."""
    values: Plain
    """The prior attributes, overlaid with those that have a source. The type adds the rest."""


class Update(Struct, frozen=True):
    id: str
    before: Plain
    after: Plain
    """The planned attributes, with None for each that the plan did not know."""
    names: Collection[str]
    """The attributes that have to change."""
    timeout: float
    stops: Notes
    """Takes a note under the object's id before the object is stopped."""


class Create(Struct, frozen=True):
    """The request to create one object."""

    values: Plain
    token: str
    tags: list[Plain] | None
    """The request's `TagSpecifications`."""


class ResourceType(ABC):
    own_fields: ClassVar[Fields]
    listing: ClassVar[Describe]
    version: ClassVar[int] = 0
    timeouts: ClassVar[Mapping[str, float]] = {}
    """The default of each timeout that a `timeouts` block can set."""
    aws_name: ClassVar[str] = ""
    """The type's name in ARNs and tag specifications, or empty if it has neither."""
    tag_target: ClassVar[str] = "id"
    foreign_tags: ClassVar[Collection[str]] = ()
    """Keys that AWS's own services put on such an object, and depend on."""
    settles: ClassVar[Collection[str]] = ()
    """Attributes that an update may disturb, and that come back to what they were."""
    has_identity: ClassVar[bool] = True
    needs_marker: ClassVar[bool] = True
    """Whether a tag has to hold the create's token, because AWS takes no client token."""

    @cached_property
    def fields(self) -> Fields:
        fields = {**REGIONAL, **({"arn": computed(), **TAGGED} if self.aws_name else {})}
        if self.timeouts:
            limits = dict.fromkeys(self.timeouts, optional(check=duration))
            fields["timeouts"] = blocks(limits, Nesting.SINGLE)
        return {**fields, **self.own_fields}

    @cached_property
    def schema(self) -> ResourceSchema:
        return ResourceSchema(schema_of(self.fields), self.version)

    def validate(self, config: Object) -> Iterable[Diagnostic]:
        return ()

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:  # noqa: B027
        """Amends the plan that follows from the fields."""

    def find(self, cloud: Cloud, ids: Collection[str]) -> dict[str, Plain]:
        """Describes the objects with these ids, and leaves out those that AWS does not know."""
        how = self.listing
        return {each[how.id_key]: each for each in cloud.ec2.find(how, ids)}

    def wait_for(self, cloud: Cloud, object_id: str, timeout: float, new: bool = False) -> Plain:
        """Waits until an object that should exist is visible, and returns its description."""
        for _ in cloud.attempts(timeout):
            described = self.find(cloud, [object_id]).get(object_id)
            if described and (not new or self.is_ready(described)):
                return described
        raise error("Timed out", f"Waited {timeout:.0f} s for {object_id} to be ready.")

    def find_created(self, cloud: Cloud, token: str) -> str | None:
        how = self.listing
        for each in cloud.ec2.listing(how.operation, how.key, [(f"tag:{MARKER}", [token])]):
            if {"Key": MARKER, "Value": token} in each.get("Tags", ()):
                return str(each[how.id_key])
        return None

    def resolve(self, cloud: Cloud, import_id: str) -> str:
        """The id that an import id stands for."""
        return import_id

    def is_gone(self, described: Plain) -> bool:
        return False

    def is_stopped(self, value: Object) -> bool:
        return False

    def is_ready(self, described: Plain) -> bool:
        """Whether the object has finished being created. Raises if it never will."""
        return bool(described.get("State") != "pending")

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:  # noqa: B027
        """Adds the attributes that have no source, for all objects at once."""

    @abstractmethod
    def create(self, cloud: Cloud, request: Create) -> str:
        """Makes the one call that creates the object. `update` then sets the rest."""

    def update(self, cloud: Cloud, change: Update) -> str | None:
        """Changes all but tags. Returns the object's new id, if it gets one."""
        return None

    @abstractmethod
    def delete(self, cloud: Cloud, prior: Plain) -> None:
        """Deletes the object. It is retried for as long as something depends on the object."""


class DataSource(Struct, frozen=True, eq=False):
    fields: Fields
    read: Callable[[Cloud, Plain], Plain]
    validate: Callable[[Object], Iterable[Diagnostic]] = lambda config: ()


def filters_of(config: Plain) -> list[tuple[str, Sequence[str]]]:
    """A data source's `filter` blocks and `tags`."""
    given = (config.get("tags") or {}).items()
    tags = [(f"tag:{key}", [value]) for key, value in given if value is not None]
    return tags + [(each["name"], each["values"]) for each in config["filter"]]


def generated_name(prefix: str | None) -> str:
    """Generates a name in the real provider's form, from which the prefix can be recovered."""
    stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
    return f"{prefix or 'terraform-'}{stamp}{secrets.randbelow(10**4):04}{secrets.token_hex(4)}"


def prefix_of(name: str) -> str:
    generated = re.search(r"\d{18}[0-9a-f]{8}\Z", name)
    return name[:-SUFFIX_LENGTH] if generated else ""
