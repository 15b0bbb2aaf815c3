"""`terraform` blocks. A module may have several, and they add up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from reconciler.configuration.blocks.arguments import Arguments
from reconciler.configuration.blocks.encryption import read_encryption
from reconciler.configuration.blocks.providers import read_requirements
from reconciler.configuration.model import BackendBlock, EncryptionBlock, ProviderRequirement
from reconciler.configuration.problems import Problems, unsupported
from reconciler.configuration.refusals import LEAVE_HOSTED_STATE
from reconciler.configuration.versions import Constraints, Version
from reconciler.language.body import Block
from reconciler.language.diagnostics import Diagnostic, Range
from reconciler.language.static import constant

COMPATIBLE_RELEASES = {"OpenTofu": (1, 11), "Terraform": (1, 15)}
"""A `required_version` is met if it allows some patch release of either."""

_PATCH_RELEASES = range(20)
_ARGUMENTS = ("required_version", "experiments", "language")
_LEFT_OUT = {
    "cloud": ("Cloud blocks", LEAVE_HOSTED_STATE),
    "state_store": ("State store blocks", "Keep the state in a backend."),
}
_BLOCKS = {
    "required_providers": 0,
    "backend": 1,
    "provider_meta": 1,
    "cloud": 0,
    "encryption": 0,
    "state_store": 1,
}


class Settings(Struct, frozen=True):
    unmet_version: Sequence[Diagnostic] | None
    """None without a `required_version`. Not an error yet, since an override may replace it."""
    requirements: Sequence[tuple[Range, Mapping[str, ProviderRequirement]]]
    backends: Sequence[BackendBlock]
    provider_meta: Sequence[Block]
    encryption: Sequence[EncryptionBlock]


def read_settings(block: Block, problems: Problems) -> Settings:
    arguments = Arguments.of(block, _ARGUMENTS, _BLOCKS, problems)
    for nested in arguments.blocks:
        if nested.type in _LEFT_OUT:
            features, instead = _LEFT_OUT[nested.type]
            problems.extend(unsupported(features, nested.range, instead).diagnostics)
    for experiment in arguments.items("experiments"):
        problems.extend(unsupported("Language experiments", experiment.range).diagnostics)
    arguments.keyword("language", ("TF2021",))
    for meta in arguments.every("provider_meta"):
        for attribute in meta.body.attributes().attributes.values():
            with problems:
                constant(attribute.expression)
    return Settings(
        _unmet_version(arguments),
        [(b.range, read_requirements(b, problems)) for b in arguments.every("required_providers")],
        [
            BackendBlock(range=b.range, type=b.labels[0], body=b.body)
            for b in arguments.every("backend")
        ],
        arguments.every("provider_meta"),
        [read_encryption(b.body, b.range, problems) for b in arguments.every("encryption")],
    )


def _unmet_version(arguments: Arguments) -> Sequence[Diagnostic] | None:
    attribute = arguments.attributes.get("required_version")
    if attribute is None:
        return None
    wanted = Constraints.parse(arguments.text(attribute.name), attribute.range, for_module=True)
    releases = COMPATIBLE_RELEASES.values()
    if any(
        wanted.allows(Version(*minor, patch)) for minor in releases for patch in _PATCH_RELEASES
    ):
        return ()
    offered = " and ".join(f"{name} {a}.{b}" for name, (a, b) in COMPATIBLE_RELEASES.items())
    detail = f'This is the language of {offered}, and "{wanted}" allows neither. Widen it.'
    return [Diagnostic("Unsupported required_version", detail, attribute.range)]
