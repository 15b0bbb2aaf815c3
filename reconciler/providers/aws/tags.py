"""`tags` and `tags_all`: what a block asks for, and what the object has with the defaults."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

from reconciler.language.types import STRING
from reconciler.language.values import Map, Unknown, Value, has_unknown
from reconciler.providers.aws.fields import STRING_MAP, Fields, Plain, chosen, optional

if TYPE_CHECKING:
    from reconciler.providers.aws.client import Api

Tags: TypeAlias = Mapping[str, str]

MARKER = "reconciler:creating"
"""The tag that holds the token of a create until the create has finished."""
TAGGED: Fields = {"tags": optional(STRING_MAP), "tags_all": chosen(STRING_MAP, covered=False)}


class Tagging(Struct, frozen=True):
    """A provider block's `default_tags` and `ignore_tags`."""

    defaults: Tags = {}
    defaults_known: bool = True
    ignored_keys: frozenset[str] = frozenset()
    ignored_prefixes: tuple[str, ...] = ()

    def ignores(self, key: str) -> bool:
        reserved = key == MARKER or key.startswith("aws:")
        return reserved or key in self.ignored_keys or key.startswith(self.ignored_prefixes)

    def visible(self, described: Iterable[Plain] | None) -> dict[str, str]:
        found = {tag["Key"]: tag.get("Value", "") for tag in described or ()}
        return {key: value for key, value in found.items() if not self.ignores(key)}

    def planned_all(self, tags: Value) -> Value:
        if has_unknown(tags) or not self.defaults_known:
            return Unknown(STRING_MAP)
        merged = {**self.defaults, **(tags if isinstance(tags, Map) else {})}
        return Map(STRING, {key: value for key, value in merged.items() if not self.ignores(key)})

    def observed(self, described: Iterable[Plain] | None, prior: Plain) -> Plain:
        """A tag that came from the defaults stays out of `tags` after those have changed.

        Otherwise a commit that edits `default_tags` would look like drift on every object.
        """
        found, own, had = self.visible(described), prior.get("tags"), prior.get("tags_all") or {}
        tags = {key: value for key, value in (own or {}).items() if self.ignores(key)}
        for key, value in found.items():
            if key in (own or ()) or value not in (self.defaults.get(key), had.get(key)):
                tags[key] = value
        return {"tags": tags if tags or own is not None else None, "tags_all": found}


def listed(tags: Tags) -> list[Plain]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def specified(resource_type: str, tags: Tags) -> list[Plain]:
    return [{"ResourceType": resource_type, "Tags": listed(tags)}] if tags else []


def retag(ec2: Api, ids: Sequence[str], before: Tags, after: Tags) -> None:
    """Updates tags. It removes before it adds, since an object may be at its limit of tags."""
    if removed := [{"Key": key} for key in before if key not in after]:
        ec2.call("delete_tags", Resources=ids, Tags=removed)
    if changed := {key: value for key, value in after.items() if before.get(key) != value}:
        ec2.call("create_tags", Resources=ids, Tags=listed(changed))
