"""Parses addresses. A state holds thousands, so this does not use the full parser."""

from __future__ import annotations

import re
from functools import lru_cache

from reconciler.language.addresses import (
    DEFAULT_REGISTRY,
    MODES_BY_KEYWORD,
    InstanceAddress,
    InstanceKey,
    Mode,
    ModuleInstance,
    ModuleStep,
    ProviderAddress,
    ProviderConfigAddress,
    Target,
)
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.strings import EscapeError, nfc, unescape

_NAME = r"(?![0-9-])[^\x00-,./:-@\[-^`{-\x7f]+"
_STEP = rf'\s*({_NAME})\s*(?:\[\s*(?:([0-9]{{1,18}})|"((?:[^"\\]|\\.)*)")\s*\])?'
_RESOURCE_EXAMPLE = 'aws_instance.web, data.aws_ami.base or module.app["a"].aws_instance.web[0]'
_PROVIDER_EXAMPLE = 'provider["registry.opentofu.org/hashicorp/aws"].west'


def parse_target(text: str) -> Target:
    """Parses the address of a module or a resource, with or without keys."""
    module, rest = _split(text, _RESOURCE_EXAMPLE)
    if module and not rest:
        return Target(module)
    mode = Mode.MANAGED
    if len(rest) == 3 and rest[0].name in MODES_BY_KEYWORD and rest[0].key is None:
        mode, rest = MODES_BY_KEYWORD[rest[0].name], rest[1:]
    if len(rest) != 2 or rest[0].key is not None or rest[0].name in ("data", "ephemeral", "module"):
        raise _invalid(text, _RESOURCE_EXAMPLE)
    return Target(module, (mode, rest[0].name, rest[1].name), rest[1].key)


def parse_instance(text: str) -> InstanceAddress:
    target = parse_target(text)
    if target.resource is None:
        raise _invalid(text, _RESOURCE_EXAMPLE)
    return InstanceAddress(target.module, *target.resource, target.key)


@lru_cache(maxsize=256)
def parse_module(text: str) -> ModuleInstance:
    """Parses a module instance's address. The empty text is the root module."""
    example = 'module.app["a"].module.network'
    module, rest = _split(text, example) if text else ((), [])
    if rest:
        raise _invalid(text, example)
    return module


@lru_cache(maxsize=256)
def parse_provider_config(text: str) -> ProviderConfigAddress:
    """Parses a provider configuration's address, also in the old form `provider.aws.west`."""
    module, rest = _split(text, _PROVIDER_EXAMPLE)
    if not rest or rest[0].name != "provider":
        raise _invalid(text, _PROVIDER_EXAMPLE)
    source = rest.pop(0).key
    if source is None and rest:
        provider = ProviderAddress.implied(rest.pop(0).name)
    elif isinstance(source, str) and source.count("/") in (1, 2):
        provider = ProviderAddress.of(*[DEFAULT_REGISTRY, *source.split("/")][-3:])
    else:
        raise _invalid(text, _PROVIDER_EXAMPLE)
    if len(rest) > 1:
        raise _invalid(text, _PROVIDER_EXAMPLE)
    alias, key = rest[0] if rest else ("", None)
    return ProviderConfigAddress(provider, alias, tuple([step.name for step in module]), key)


def _split(text: str, example: str) -> tuple[ModuleInstance, list[ModuleStep]]:
    """The leading module calls, and the names with keys that follow them."""
    steps, at = [], 0
    match_step = re.compile(_STEP).match
    while at <= len(text):
        match = match_step(text, at)
        if match is None or text[match.end() : match.end() + 1] not in ("", "."):
            raise _invalid(text, example)
        try:
            steps.append(ModuleStep(match[1], _key(match[2], match[3])))
        except EscapeError:
            raise _invalid(text, example) from None
        at = match.end() + 1
    calls = 0
    while len(steps) > calls + 1 and steps[calls] == ("module", None):
        calls += 2
    return tuple(steps[1:calls:2]), steps[calls:]


def _key(digits: str | None, quoted: str | None) -> InstanceKey:
    if quoted is not None:
        return nfc(unescape(quoted.replace("$${", "${").replace("%%{", "%{")))
    return None if digits is None else int(digits)


def _invalid(text: str, example: str) -> DiagnosticError:
    hint = " A shell may have removed the quotes of a key." if re.search(r'\[[^"\d]', text) else ""
    return error("Invalid address", f"Cannot read {text[:200]!r}. Write it like {example}.{hint}")
