"""`provider` and `required_providers` blocks."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from reconciler.configuration.blocks.arguments import (
    Arguments,
    attributes_of,
    check_name,
    constant_of,
)
from reconciler.configuration.blocks.traversals import provider_name
from reconciler.configuration.model import ProviderConfig, ProviderName, ProviderRequirement
from reconciler.configuration.problems import Problems
from reconciler.configuration.versions import Constraints
from reconciler.language.addresses import DEFAULT_REGISTRY, ProviderAddress
from reconciler.language.body import Attribute, Block, Content, Expression
from reconciler.language.diagnostics import Range, error, suggest
from reconciler.language.static import as_keyword, as_pairs
from reconciler.language.types import STRING

_PART = r"[^\W_]+(?:-[^\W_]+)*"
_NAMESPACE = r"\w[\w-]*"
_SOURCE = rf"(?:(?:(\w[\w.-]*(?::\d+)?)/)?({_NAMESPACE})/)?({_PART})"
_RESERVED = ("count", "depends_on", "source", "lifecycle", "locals")
_ARGUMENTS = ("alias", "version", "for_each", "count", "depends_on", "source")
_BLOCKS = {"_": 0, "lifecycle": 0, "locals": 0}
_REQUIREMENT_KEYS = ("source", "version", "configuration_aliases")


def read_provider(block: Block, problems: Problems) -> ProviderConfig:
    _check_local_name(block.labels[0], block.range, problems)
    arguments, body = Arguments.split(block, _ARGUMENTS, _BLOCKS, problems)
    arguments.refuse_reserved(_RESERVED)
    for_each = arguments.expression("for_each")
    if alias := arguments.text("alias"):
        check_name(alias, "provider alias", block.range, problems)
    elif for_each:
        detail = (
            "The default configuration of a provider cannot have several instances. Add an alias "
            "to this block."
        )
        problems.error('Alias required when using "for_each"', detail, block.range)
    if written := arguments.expression("version"):
        summary = "Version constraints inside provider configuration blocks are deprecated"
        problems.warn(summary, "Move the version constraint to required_providers.", written.range)
    settings = body.attributes()
    return ProviderConfig(
        range=block.range,
        name=ProviderName(block.labels[0], alias),
        body=body,
        version=_version(arguments),
        for_each=for_each,
        empty=not (settings.attributes or settings.problems or written or for_each),
    )


def provider_label(block: Block) -> str:
    """What tells one provider block from another. Mistakes are left to `read_provider`."""
    alias = Arguments(block.body.split(("alias",), {})[0], block.range, Problems()).text("alias")
    return str(ProviderName(block.labels[0], alias))


def read_requirements(block: Block, problems: Problems) -> Mapping[str, ProviderRequirement]:
    requirements = {}
    for name, entry in attributes_of(block.body, problems).items():
        _check_local_name(name, entry.range, problems)
        with problems:
            fields = Arguments(Content(_fields(entry), (), ()), entry.range, problems)
            source = fields.text("source")
            requirements[name] = ProviderRequirement(
                range=entry.range,
                address=_address(source, entry.range) if source else ProviderAddress.implied(name),
                version=_version(fields),
                configuration_aliases=_aliases(
                    name, fields.items("configuration_aliases"), problems
                ),
            )
    return requirements


def _fields(entry: Attribute) -> Mapping[str, Attribute]:
    """An entry is an object, or in the form of Terraform 0.12 just the version."""
    pairs = as_pairs(entry.expression)
    if pairs is None:
        return {"version": entry}
    fields = {}
    for key, value in pairs:
        name = as_keyword(key) or str(constant_of(key, STRING, "key"))
        if name not in _REQUIREMENT_KEYS:
            detail = (
                "An entry of required_providers takes only "
                f"{', '.join(_REQUIREMENT_KEYS)}.{suggest(name, _REQUIREMENT_KEYS)}"
            )
            raise error("Invalid required_providers object", detail, key.range)
        fields[name] = Attribute(name, value, key.range)
    return fields


def _version(arguments: Arguments) -> str:
    if text := arguments.text("version"):
        with arguments.problems:
            Constraints.parse(text, arguments.attributes["version"].range)
    return text


def _address(source: str, where: Range) -> ProviderAddress:
    match = re.fullmatch(_SOURCE, source)
    if match is None:
        detail = f'"{source}" is not [HOST/]NAMESPACE/TYPE, as in "hashicorp/aws".'
        raise error("Invalid provider source", detail, where)
    host, namespace, type_name = match.groups()
    if type_name.startswith("terraform-"):
        short = type_name.removeprefix("terraform-").removeprefix("provider-")
        detail = f'Write the type without its prefix. Did you mean "{short}"?'
        raise error("Invalid provider source", detail, where)
    if namespace is None:
        return ProviderAddress.implied(type_name.lower())
    return ProviderAddress.of(host or DEFAULT_REGISTRY, namespace, type_name)


def _aliases(name: str, items: Sequence[Expression], problems: Problems) -> Sequence[str]:
    aliases = []
    for item in items:
        declared = provider_name(item, problems)
        if declared.name != name:
            detail = f"Aliases of this provider start with its name: {name}.{declared.alias}."
            problems.error("Invalid configuration_aliases value", detail, item.range)
        elif declared.alias:
            aliases.append(declared.alias)
    return aliases


def _check_local_name(name: str, where: Range, problems: Problems) -> None:
    if not re.fullmatch(_PART, name) or name != name.lower():
        detail = f'"{name}" may hold only lower-case letters, digits, and dashes between them.'
        problems.error("Invalid provider local name", detail, where)
