"""`terraform` and `language` blocks. A module may have several, and they add up."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from reconciler.configuration.blocks.arguments import Arguments
from reconciler.configuration.blocks.encryption import read_encryption
from reconciler.configuration.blocks.providers import read_requirements
from reconciler.configuration.model import BackendBlock, EncryptionBlock, ProviderRequirement
from reconciler.configuration.problems import Problems
from reconciler.configuration.refusals import LEAVE_HOSTED_STATE
from reconciler.configuration.versions import Constraints, Version
from reconciler.language.body import Block
from reconciler.language.diagnostics import Diagnostic, Range
from reconciler.language.static import constant

_NEWEST_MINOR = {"OpenTofu": 13, "Terraform": 17}
"""Whatever 1.x releases up to these have added to the language is supported, or refused by name."""
_PATCH_RELEASES = range(30)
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


class TerraformSettings(Struct, frozen=True):
    unmet_version: Sequence[Diagnostic] | None
    """None without a `required_version`. Not an error yet, since an override may replace it."""
    requirements: Sequence[tuple[Range, Mapping[str, ProviderRequirement]]]
    backends: Sequence[BackendBlock]
    provider_meta: Sequence[Block]
    encryption: Sequence[EncryptionBlock]


def read_settings(block: Block, problems: Problems) -> TerraformSettings:
    arguments = Arguments.of(block, _ARGUMENTS, _BLOCKS, problems)
    for nested in arguments.blocks:
        if nested.type in _LEFT_OUT:
            features, instead = _LEFT_OUT[nested.type]
            problems.unsupported(features, nested.range, instead)
    _refuse_experiments(arguments)
    arguments.keyword("language", ("TF2021",))
    for meta in arguments.every("provider_meta"):
        for attribute in meta.body.attributes().attributes.values():
            with problems:
                constant(attribute.expression)
    return TerraformSettings(
        _unmet_version(arguments, "required_version", _NEWEST_MINOR),
        [(b.range, read_requirements(b, problems)) for b in arguments.every("required_providers")],
        [
            BackendBlock(range=b.range, type=b.labels[0], body=b.body)
            for b in arguments.every("backend")
        ],
        arguments.every("provider_meta"),
        [read_encryption(b.body, b.range, problems) for b in arguments.every("encryption")],
    )


def check_language(block: Block, problems: Problems) -> None:
    """A `language` block declares nothing. What it says about other software is ignored."""
    arguments = Arguments.of(block, ("edition", "experiments"), {"compatible_with": 0}, problems)
    arguments.keyword("edition", ("tofu2024",))
    _refuse_experiments(arguments)
    if compatible := arguments.single("compatible_with"):
        constraints, _ = Arguments.split(compatible, ("opentofu",), {}, problems)
        problems.extend(_unmet_version(constraints, "opentofu", ["OpenTofu"]) or ())


def _refuse_experiments(arguments: Arguments) -> None:
    for experiment in arguments.items("experiments"):
        arguments.problems.unsupported("Language experiments", experiment.range)


def _unmet_version(
    arguments: Arguments, name: str, tools: Collection[str]
) -> Sequence[Diagnostic] | None:
    attribute = arguments.attributes.get(name)
    if attribute is None:
        return None
    wanted = Constraints.parse(arguments.text(name), attribute.range, for_module=True)
    minors = range(max(_NEWEST_MINOR[tool] for tool in tools), -1, -1)
    if any(
        wanted.allows(Version(1, minor, patch)) for patch in _PATCH_RELEASES for minor in minors
    ):
        return ()
    offered = " or ".join(f"{tool} 1.0 to 1.{_NEWEST_MINOR[tool]}" for tool in tools)
    detail = (
        f'"{wanted}" allows no release of {offered}, which are the releases whose language '
        "reconciler implements. Widen the constraint."
    )
    return [Diagnostic("Unsupported required_version", detail, attribute.range)]
