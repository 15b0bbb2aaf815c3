"""Reads objects of one type in one region, all at once.

Only an answer that succeeded can say that an object is gone; every failure is raised.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from msgspec import Struct

from reconciler.language.plain import from_plain
from reconciler.language.values import Object
from reconciler.providers.aws.base import Observed, ResourceType
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.fields import Plain, flatten

NOT_FOUND_SECONDS = 8.0
"""How long a newly created object is looked for before it counts as gone."""


class Query(Struct, frozen=True):
    prior: Plain
    wanted: Collection[str] = ()
    young: bool = False


def read(kind: ResourceType, cloud: Cloud, queries: Sequence[Query]) -> list[Object | None]:
    found = kind.find(cloud, [query.prior["id"] for query in queries])
    doubted = {query.prior["id"] for query in queries if query.young}
    for attempt in cloud.attempts(NOT_FOUND_SECONDS):
        if attempt:
            found |= kind.find(cloud, doubted)
        if not (doubted := doubted - found.keys()):
            break
    alive = {name: each for name, each in found.items() if not kind.is_gone(each)}
    present = [(query, alive[query.prior["id"]]) for query in queries if query.prior["id"] in alive]
    values = iter(interpret(kind, cloud, present))
    return [next(values) if query.prior["id"] in alive else None for query in queries]


def interpret(
    kind: ResourceType, cloud: Cloud, found: Sequence[tuple[Query, Plain]]
) -> list[Object]:
    batch = [_observe(kind, cloud, query, described) for query, described in found]
    if batch:
        kind.complete(cloud, batch)
    return [as_object(kind, observed.values) for observed in batch]


def as_object(kind: ResourceType, values: Plain) -> Object:
    value = from_plain(values, kind.schema.block.type)
    assert isinstance(value, Object)
    return value


def _observe(kind: ResourceType, cloud: Cloud, query: Query, described: Plain) -> Observed:
    prior, wanted = query.prior, query.wanted
    values = {**prior, **flatten(kind.fields, described), "region": cloud.region}
    for name, field in kind.fields.items():
        if values[name] is None and field.nesting and name != "timeouts":
            values[name] = []
    if kind.aws_name:
        values["arn"] = cloud.arn(kind.aws_name, prior["id"], described.get("OwnerId"))
        tags = [tag for tag in described.get("Tags", ()) if tag["Key"] not in kind.foreign_tags]
        values |= cloud.tagging.observed(tags, prior)
        if prior["arn"] is None:
            # It has never been read: it is new, or is being imported.
            wanted = kind.fields
    return Observed(described, prior, wanted, values)
