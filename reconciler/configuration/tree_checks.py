"""The rules that hold between modules: arguments, passed providers, and what addresses name."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from reconciler.configuration.model import Module, ModuleCall, ModuleTree, ProviderName, Removed
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import Mode, Target, module_prefix, resource_subject
from reconciler.language.diagnostics import suggest


def check_arguments(call: ModuleCall, called: Module, problems: Problems) -> None:
    for name, argument in call.arguments.items():
        if name not in called.variables:
            near = suggest(
                name, [*called.variables, "count", "for_each", "depends_on", "providers"]
            )
            detail = f'The module "{call.name}" has no variable "{name}".{near}'
            problems.error("Unsupported argument", detail, argument.range)
    for name, variable in called.variables.items():
        if variable.default is None and name not in call.arguments:
            detail = f'The module "{call.name}" needs "{name}", declared at {variable.range}.'
            problems.error("Missing required argument", detail, call.range)


def check_tree(
    tree: ModuleTree,
    problems: Problems,
    passed: Collection[ProviderName] = (),
    repeated: ModuleCall | None = None,
) -> None:
    """`repeated` is a call on the way here that rules out provider configurations below it."""
    _check_removed(tree, problems)
    _check_imports(tree, problems)
    _check_provider_keys(tree.module, problems)
    if tree.path and tree.module.backend:
        detail = "Only the root module can configure the backend."
        problems.warn("Backend configuration ignored", detail, tree.module.backend.range)
    if tree.path and tree.module.encryption:
        detail = "Only the root module can configure state encryption."
        problems.warn("Encryption configuration ignored", detail, tree.module.encryption.range)
    own = [config for config in tree.module.providers.values() if not config.empty]
    if repeated and own:
        problems.error(
            "Module is incompatible with count, for_each, enabled and depends_on",
            f"The module configures a provider itself, at {own[0].range}. Move that block to the "
            'root module and pass it in "providers".',
            repeated.range,
        )
    available = [*tree.module.providers, *passed, *_declared_aliases(tree.module)]
    for name, child in tree.children.items():
        call = tree.module.calls[name]
        _warn_of_deprecated(call, child.module, problems)
        _check_passed(call, tree.module, child.module, problems)
        _check_available(call, available, problems)
        limiting = call.count or call.for_each or call.enabled or call.depends_on
        check_tree(child, problems, call.providers, call if limiting else repeated)


def _warn_of_deprecated(call: ModuleCall, called: Module, problems: Problems) -> None:
    for name, argument in call.arguments.items():
        if advice := called.variables[name].deprecated:
            problems.warn(f'The variable "{name}" is deprecated', advice, argument.range)


def _check_passed(call: ModuleCall, caller: Module, called: Module, problems: Problems) -> None:
    for inner, outer in call.providers.items():
        config = called.providers.get(inner)
        if config and not config.empty:
            detail = f"The module configures {inner} itself, at {config.range}."
            problems.error("Cannot override provider configuration", detail, call.range)
        wanted, given = called.provider_address(inner.name), caller.provider_address(outer.name)
        if wanted != given:
            detail = (
                f"In the module, {inner} is {wanted}, but here {outer} is {given}. "
                "Give both the same source in required_providers."
            )
            problems.error("Provider type mismatch", detail, call.range)
        expected = {*called.providers, *_declared_aliases(called)}
        if inner.alias and inner not in expected:
            detail = f"The module does not list {inner} in its configuration_aliases."
            problems.warn("Reference to undefined provider", detail, call.range)
    for alias in _declared_aliases(called):
        if alias not in call.providers and alias not in called.providers:
            detail = (
                f"The module needs the provider configuration {alias}. Add providers = {{ {alias} "
                "= ... }."
            )
            problems.error("Missing required provider configuration", detail, call.range)


def _check_provider_keys(module: Module, problems: Problems) -> None:
    """A key is given exactly where the provider block has `for_each`, which is in this module."""
    repeated = {name for name, config in module.providers.items() if config.for_each}
    uses = [(each.provider, each.provider_key, each.range) for each in module.resources.values()]
    for call in module.calls.values():
        keys = call.provider_keys
        uses += [(outer, keys.get(inner), call.range) for inner, outer in call.providers.items()]
    for name, key, where in uses:
        if key is None and name in repeated:
            detail = f"{name} has for_each, so pick one of its instances: {name}[KEY]."
            problems.error("Missing provider instance key", detail, where)
        elif key is not None and name not in repeated:
            detail = f"This module has no block for {name} with for_each. Leave the key out."
            problems.error("Unexpected provider instance key", detail, key.range)


def _check_available(call: ModuleCall, available: list[ProviderName], problems: Problems) -> None:
    for outer in call.providers.values():
        if outer.alias and outer not in available:
            near = suggest(str(outer), map(str, available))
            detail = f"No provider block declares {outer}, and no caller passes it.{near}"
            problems.error("Missing provider configuration", detail, call.range)


def _declared_aliases(module: Module) -> list[ProviderName]:
    return [
        ProviderName(name, alias)
        for name, requirement in module.requirements.items()
        for alias in requirement.configuration_aliases
    ]


def _check_removed(tree: ModuleTree, problems: Problems) -> None:
    seen: dict[Target, Removed] = {}
    for removed in tree.module.removed:
        target = removed.target
        shown = module_prefix(tree.path) + str(target)
        found = _descend(tree, [step.name for step in target.module])
        if found and (not target.resource or resource_subject(*target.resource) in found.resources):
            detail = f"{shown} is still declared. Delete either that block or this removed block."
            problems.error("Removed block still exists", detail, removed.range)
        first = seen.setdefault(target, removed)
        alike = first.destroy == removed.destroy and not (
            first.provisioners or removed.provisioners
        )
        if first is not removed and not alike:
            detail = (
                f"The block at {first.range} also removes {shown}. Keep only one of the two blocks."
            )
            problems.error("Conflicting removed blocks", detail, removed.range)


def _check_imports(tree: ModuleTree, problems: Problems) -> None:
    for block in tree.module.imports:
        if tree.path:
            instead = (
                "Move the import block to the root module, and put the module's address before "
                "its `to`."
            )
            problems.unsupported("Import blocks in modules", block.range, instead)
            continue
        path = tuple([name for name, _ in block.modules])
        if _leads_to_unread(tree, path):
            continue
        module = _descend(tree, path)
        subject = resource_subject(Mode.MANAGED, block.type, block.name)
        resource = module.resources.get(subject) if module else None
        if resource is None:
            near = suggest(subject, module.resources if module else ())
            detail = f"Add a resource block for {module_prefix(path)}{subject}.{near}"
            problems.error("Configuration for import target does not exist", detail, block.range)
        elif block.provider and (path or block.provider != resource.provider):
            detail = (
                f"The import uses the provider of the resource at {resource.range}. Remove "
                '"provider" from the import block.'
            )
            problems.error("Invalid import provider argument", detail, block.range)


def _leads_to_unread(tree: ModuleTree, names: Iterable[str]) -> bool:
    """A load that fetches nothing leaves out the children for remote modules."""
    for name in names:
        if name not in tree.children:
            return name in tree.module.calls
        tree = tree.children[name]
    return False


def _descend(tree: ModuleTree, names: Iterable[str]) -> Module | None:
    for name in names:
        if name not in tree.children:
            return None
        tree = tree.children[name]
    return tree.module
