"""Which providers a stack needs, and what it asks of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from reconciler.configuration.model import Configuration, Import, ProviderConfig, Resource
from reconciler.configuration.versions import Constraints, Version
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import Range


class ProviderUsage(Struct, eq=False):
    """What a stack asks of one provider. It is not changed once `usages` has returned it."""

    address: ProviderAddress
    where: Range | None = None
    """Its declaration, else its first use. None if only the state needs it."""
    constraints: list[str] = []
    configs: list[ProviderConfig] = []
    resources: list[Resource] = []
    """The blocks that use the provider, data sources included."""
    imports: list[Import] = []
    stored_types: frozenset[str] = frozenset()

    @property
    def constraint_text(self) -> str:
        return ", ".join(self.constraints)

    def allows(self, version: str) -> bool:
        parsed = Version.read(version)
        return parsed is not None and Constraints.parse(self.constraint_text).allows(parsed)

    def unmet_by(self, releases: Sequence[str]) -> str:
        """Why a built-in that stands for these releases, newest first, cannot serve it."""
        if not (releases and self.constraints) or any(map(self.allows, releases)):
            return ""
        span = f"{releases[-1]} to {releases[0]}"
        return (
            f"the built-in provider matches the releases {span}, and the stack requires "
            f'"{self.constraint_text}"'
        )

    def constrain(self, text: str) -> None:
        if text and text not in self.constraints:
            self.constraints.append(text)


def usages(
    configuration: Configuration, stored_types: Mapping[ProviderAddress, frozenset[str]]
) -> list[ProviderUsage]:
    found: dict[ProviderAddress, ProviderUsage] = {}

    def usage(address: ProviderAddress, where: Range | None) -> ProviderUsage:
        if address not in found:
            found[address] = ProviderUsage(address, where)
        return found[address]

    modules = dict.fromkeys(tree.module for tree in configuration.root.walk())
    for module in modules:
        for requirement in module.requirements.values():
            usage(requirement.address, requirement.range).constrain(requirement.version)
    for module in modules:
        for config in module.providers.values():
            used = usage(module.provider_address(config.name.name), config.range)
            used.configs.append(config)
            used.constrain(config.version)
        by_name: dict[str, ProviderUsage] = {}
        for resource in module.resources.values():
            if (name := resource.provider.name) not in by_name:
                by_name[name] = usage(module.provider_address(name), resource.range)
            by_name[name].resources.append(resource)
    if imports := [block for module in modules for block in module.imports]:
        for used in found.values():
            types_used = {resource.type for resource in used.resources}
            used.imports = [block for block in imports if block.type in types_used]
    for address, types in stored_types.items():
        usage(address, None).stored_types = types
    return [found[address] for address in sorted(found)]
