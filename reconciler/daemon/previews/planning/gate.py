"""Tells whether a change brings new code that runs at plan time, without running any of it.

Each piece of such code is digested together with all that it may refer to, in the base and in the
merge. Only the base's text has to be understood: if the merge's differs, that is reason enough.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping

from msgspec import Struct

from reconciler.configuration.model import Configuration, Resource
from reconciler.daemon.previews.planning.reach import Reach, ReachReader
from reconciler.language.addresses import Mode, ProviderAddress, module_prefix
from reconciler.language.values import Value
from reconciler.providers.install.lock_file import NAME as LOCK_FILE
from reconciler.system.file_names import is_configuration

BACKEND = "the backend"
_KNOWN_PROVIDERS = frozenset(
    {"aws", "awscc", "azuread", "azurerm", "cloudflare", "cloudinit", "github", "google"}
    | {"google-beta", "kubernetes", "local", "null", "postgresql", "random", "template", "time"}
)
"""Their data sources ask only the service that the provider is configured for, or none at all."""
_RUNS_PROGRAM = re.compile(r"^external$|^helm_|(^|_)(command|exec|script|shell)(_|$)")
_CALLS_ADDRESS = re.compile(r"(^|_)(http|invocation|remote_state)$")
_WRITES_FILE = "archive_file"
"""As a data source it could put an archive in the place of a script, and Python runs archives."""
_NAMES_PROGRAM = re.compile(r"\b(exec|command)")
_USES_FILES = re.compile(r"\b((template)?file\w*\s*\(|path\s*\.)")
_LISTED_FILES = 3


class PlanTimeCode(Struct, frozen=True):
    digest: str
    uses_any_file: bool = False
    """It runs a program or reads files, and nobody can tell which."""
    text: str = ""
    """All that it may refer to, for finding the files that it names."""
    runs_program: bool = False


Footprint = dict[str, PlanTimeCode]
"""By a description that quotes no value, such as `the data source data.http.a`."""


def footprint(configuration: Configuration, variables: Mapping[str, Value]) -> Footprint:
    reader, found = ReachReader(configuration, variables), Footprint()
    root = configuration.root.module
    if root.backend:
        found[BACKEND] = _code(reader.of_text((), root.backend.type + root.backend.body.range.text))
    for address, part in root.encryption.components.items() if root.encryption else ():
        arguments = {**part.arguments, **(part.endpoints or {})}
        text = "\n".join(f"{name} {one.expression.range.text}" for name, one in arguments.items())
        reach = reader.of_text((), text)
        found[f"the encryption's {address}"] = _code(reach, part.type == "external")
    for name, reach in reader.of_providers().items():
        found[f"the provider configuration {name}"] = _code(reach)
    writers = Footprint()
    for tree in configuration.root.walk():
        module, prefix = tree.module, module_prefix(tree.path)
        for subject, block in module.resources.items():
            provider = module.provider_address(block.provider.name)
            if kind := _plan_time_kind(block, provider):
                reach = reader.of_text(tree.path, f"{provider} {block.body.range.text}")
                runs = bool(_RUNS_PROGRAM.search(block.type))
                group = writers if block.type == _WRITES_FILE else found
                group[f"the {kind} {prefix}{subject}"] = _code(reach, runs)
    has_program = any(code.runs_program for code in found.values())
    return found | writers if has_program else found


def _code(reach: Reach, runs_program: bool = False) -> PlanTimeCode:
    runs_program = runs_program or bool(_NAMES_PROGRAM.search(reach.text))
    uses_any_file = runs_program or bool(_USES_FILES.search(reach.text))
    return PlanTimeCode(reach.digest, uses_any_file, reach.text, runs_program)


def reasons_to_wait(
    base: Footprint, merged: Footprint, files: Collection[str], environment: Mapping[str, str]
) -> list[str]:
    """`files` are those that the change touches. The environment may name some, as `KUBECONFIG`."""
    reasons, named = [], " ".join(environment.values())
    for name, code in merged.items():
        if name not in base:
            reasons.append(f"It adds {name}.")
        elif code.digest != base[name].digest:
            reasons.append(f"It changes {name}, or something that it refers to.")
        elif used := sorted(file for file in files if _may_use(base[name], file, named)):
            more = f" and {len(used) - _LISTED_FILES} more" if len(used) > _LISTED_FILES else ""
            listed = ", ".join(used[:_LISTED_FILES]) + more
            reasons.append(f"It changes {listed}, which {name} may run or read.")
    if BACKEND in base and BACKEND not in merged:
        reasons.append("It removes the backend.")
    return reasons


def _may_use(code: PlanTimeCode, file: str, named_elsewhere: str) -> bool:
    name = posixpath.basename(file)
    if code.uses_any_file and not (is_configuration(name) or name.endswith((".md", LOCK_FILE))):
        return True
    return bool(code.text) and (name in code.text or name in named_elsewhere)


def _plan_time_kind(block: Resource, provider: ProviderAddress) -> str:
    """Empty for a block whose plan only asks its provider's own service."""
    if block.mode is Mode.EPHEMERAL:
        return "ephemeral resource"
    if block.mode is Mode.MANAGED:
        return "resource" if _RUNS_PROGRAM.search(block.type) else ""
    is_active = _RUNS_PROGRAM.search(block.type) or _CALLS_ADDRESS.search(block.type)
    return "data source" if is_active or provider.type not in _KNOWN_PROVIDERS else ""
