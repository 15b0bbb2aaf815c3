"""Puts declarations together into a Module, with the rules that span several blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.configuration.blocks.encryption import merge_encryption
from reconciler.configuration.blocks.terraform import TerraformSettings
from reconciler.configuration.model import (
    BackendBlock,
    EncryptionBlock,
    Module,
    ProviderRequirement,
    Resource,
)
from reconciler.configuration.overrides import is_override
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import resource_subject
from reconciler.language.body import Attribute, Block, Body
from reconciler.language.diagnostics import Range, SourceFile, suggest


def report_duplicate(name: str, first: Range, second: Range, problems: Problems) -> None:
    detail = f"It is already declared at {first}, and a module can have only one."
    problems.error(f"Duplicate {name}", detail, second)


def report_no_base(name: str, near: str, where: Range, problems: Problems) -> None:
    detail = f"An override file can only change what another file declares.{near}"
    problems.error(f"Missing {name} to override", detail, where)


class Assembly:
    """Fill `by_type` with each block and what was read from it, overriding blocks last."""

    def __init__(self, problems: Problems) -> None:
        self.by_type: dict[str, list[tuple[Block, Any]]] = defaultdict(list)
        self._problems = problems

    def module(self, files: Sequence[SourceFile]) -> Module:
        primary: list[TerraformSettings] = []
        overriding: list[TerraformSettings] = []
        for block, settings in self.by_type["terraform"]:
            (overriding if is_override(block.range.file.name) else primary).append(settings)
        self._check_version(primary, overriding)
        return Module(
            variables={each.name: each for each in self._all("variable")},
            locals=self._locals(),
            outputs={each.name: each for each in self._all("output")},
            resources=self._resources(),
            calls={each.name: each for each in self._all("module")},
            providers={each.name: each for each in self._all("provider")},
            requirements=self._requirements(primary, overriding),
            provider_meta=self._provider_meta(primary, overriding),
            checks={check.name: check for check, _ in self._all("check")},
            moved=self._all("moved"),
            removed=self._all("removed"),
            imports=self._all("import"),
            backend=self._backend(primary, overriding),
            encryption=self._encryption(primary, overriding),
            files=files,
        )

    def _all(self, block_type: str) -> list[Any]:
        return [declaration for _, declaration in self.by_type[block_type]]

    def _only_one(self, name: str, places: Sequence[Range]) -> None:
        for place in places[1:]:
            report_duplicate(name, places[0], place, self._problems)

    def _resources(self) -> Mapping[str, Resource]:
        scoped = [data for _, data in self._all("check") if data]
        resources: dict[str, Resource] = {}
        for resource in (
            *self._all("resource"),
            *self._all("data"),
            *self._all("ephemeral"),
            *scoped,
        ):
            subject = resource_subject(resource.mode, resource.type, resource.name)
            if (first := resources.setdefault(subject, resource)) is not resource:
                report_duplicate(subject, first.range, resource.range, self._problems)
        return resources

    def _locals(self) -> Mapping[str, Attribute]:
        found: dict[str, Attribute] = {}
        for block, attributes in self.by_type["locals"]:
            overriding = is_override(block.range.file.name)
            for name, local in attributes.items():
                shown = f'local value "{name}"'
                if overriding and name not in found:
                    report_no_base(shown, suggest(name, found), local.range, self._problems)
                elif not overriding and name in found:
                    report_duplicate(shown, found[name].range, local.range, self._problems)
                found[name] = local
        return found

    def _check_version(
        self, primary: list[TerraformSettings], overriding: list[TerraformSettings]
    ) -> None:
        replacing = [settings for settings in overriding if settings.unmet_version is not None]
        for settings in replacing[-1:] or primary:
            self._problems.extend(settings.unmet_version or ())

    def _requirements(
        self, primary: list[TerraformSettings], overriding: list[TerraformSettings]
    ) -> Mapping[str, ProviderRequirement]:
        places = [where for settings in primary for where, _ in settings.requirements]
        self._only_one("required_providers block", places)
        blocks = [block for settings in primary + overriding for _, block in settings.requirements]
        return {name: requirement for block in blocks for name, requirement in block.items()}

    def _provider_meta(
        self, primary: list[TerraformSettings], overriding: list[TerraformSettings]
    ) -> Mapping[str, Body]:
        found: dict[str, Block] = {}
        for block in [block for settings in primary for block in settings.provider_meta]:
            if (first := found.setdefault(block.labels[0], block)) is not block:
                report_duplicate("provider_meta block", first.range, block.range, self._problems)
        found |= {b.labels[0]: b for settings in overriding for b in settings.provider_meta}
        return {name: block.body for name, block in found.items()}

    def _encryption(
        self, primary: list[TerraformSettings], overriding: list[TerraformSettings]
    ) -> EncryptionBlock | None:
        found = None
        for group in [primary, *([settings] for settings in overriding)]:
            blocks = [block for settings in group for block in settings.encryption]
            self._only_one("encryption block", [block.range for block in blocks])
            found = merge_encryption(found, blocks[0] if blocks else None)
        return found

    def _backend(
        self, primary: list[TerraformSettings], overriding: list[TerraformSettings]
    ) -> BackendBlock | None:
        backends = [backend for settings in primary for backend in settings.backends]
        self._only_one("backend block", [backend.range for backend in backends])
        for settings in overriding:
            self._only_one("backend block", [backend.range for backend in settings.backends])
            backends += settings.backends
        return backends[-1] if backends else None
