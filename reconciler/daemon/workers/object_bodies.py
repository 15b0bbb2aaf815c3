"""What an object's page shows of it. It is stored in the clear, so every secret is masked here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from textwrap import dedent
from typing import TypeAlias

import msgspec

from reconciler.daemon.views import ObjectBody, TeardownStep
from reconciler.engine.planning.data_sources import stored_value
from reconciler.engine.secrets import Secrets, credentials_inside, is_credential_name
from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.values import Value, mark, rebuilt
from reconciler.providers.base import ProviderSchema
from reconciler.reports.diff import DiffRenderer
from reconciler.reports.lines import storable
from reconciler.state.model import NO_RECORD, ObjectKey, Snapshot, Teardown

Schemas: TypeAlias = Mapping[ProviderAddress, ProviderSchema]
_LONGEST_TEXT = 64 * 1024
_WHAT_RUNS = ("command", "inline", "script", "scripts", "source", "destination", "working_dir")
"""Other arguments, such as `environment` and `content`, often have credentials written out."""
_ENCRYPTED = "The state is encrypted, so its values are not stored for the pages."
_DATA_SOURCE = "What a data source has read is not shown, as it may hold unmarked secrets."
_OTHER_SCHEMA = (
    "Another version of its provider wrote this object, so its sensitive attributes cannot be "
    "identified."
)


def object_body(
    key: ObjectKey, snapshot: Snapshot, schemas: Schemas, secrets: Secrets
) -> bytes | None:
    """An object whose key is a secret gets none, since its id would give that away."""
    if secrets.redact_keys(str(key)) != str(key):
        return None
    record = snapshot.records.objects.get(key, NO_RECORD)
    attributes, why_hidden = _attributes(key, snapshot, schemas, secrets)
    teardown = record.teardown
    scripts = teardown.scripts if teardown else ()
    body = ObjectBody(
        attributes=attributes,
        why_hidden=why_hidden,
        teardown=tuple(_steps(teardown, snapshot.encrypted, secrets)) if teardown else (),
        teardown_files=tuple(secrets.redact(storable(script.path)) for script in scripts),
        prevent_destroy=record.prevent_destroy,
    )
    return msgspec.json.encode(body)


def _attributes(
    key: ObjectKey, snapshot: Snapshot, schemas: Schemas, secrets: Secrets
) -> tuple[tuple[str, ...], str]:
    """Gives the lines, or else the reason why there are none."""
    if snapshot.encrypted or key.address.mode is not Mode.MANAGED:
        return (), _ENCRYPTED if snapshot.encrypted else _DATA_SOURCE
    stored = snapshot.state.objects[key]
    provider = schemas.get(stored.provider.provider)
    schema = provider.resources.get(key.address.type) if provider else None
    fits = schema and schema.version == stored.schema_version
    if not (schema and fits) or (value := stored_value(stored, schema)) is None:
        return (), _OTHER_SCHEMA
    diff, value = DiffRenderer(secrets, whole=True), _without_credentials(value)
    diff.resource(schema.block, value, value)
    text = dedent("\n".join(line.text for line in diff.lines))
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}\n# The rest is left out. `reconciler state show` has it."
    return tuple(text.split("\n")), ""


def _without_credentials(value: Value, name: str = "") -> Value:
    """No plan shows what a create returns, so a provider may get away with not marking it."""
    if isinstance(value, list):
        return rebuilt(value, (_without_credentials(item, name) for item in value))
    if isinstance(value, dict):
        return rebuilt(value, {key: _without_credentials(item, key) for key, item in value.items()})
    if isinstance(value, str) and value:
        is_credential = is_credential_name(name) or any(credentials_inside(name, value))
        return mark(value) if is_credential else value
    return value


def _steps(teardown: Teardown, is_encrypted: bool, secrets: Secrets) -> Iterator[TeardownStep]:
    for step in teardown.provisioners:
        shown = [one for one in step.arguments if one[0] in _WHAT_RUNS and not is_encrypted]
        yield TeardownStep(step.type, tuple((name, secrets.redact(text)) for name, text in shown))
