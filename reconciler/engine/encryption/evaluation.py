"""Merges the `encryption` block with TF_ENCRYPTION, and evaluates the parts that are in use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from reconciler.configuration.blocks.encryption import (
    VARIABLE,
    merge_encryption,
    read_encryption_variable,
)
from reconciler.configuration.inputs import static_scope
from reconciler.configuration.model import EncryptionBlock, EncryptionTarget, Module
from reconciler.engine.stack import Stack
from reconciler.language.body import Attribute
from reconciler.language.diagnostics import DiagnosticError, Range, error, suggest
from reconciler.language.plain import to_plain
from reconciler.language.values import Object, Value, has_unknown
from reconciler.state.backends.catalog import TIMEOUT_SECONDS
from reconciler.state.encryption.request import EncryptionRequest
from reconciler.state.encryption.settings import EncryptionSettings, Methods

SECRET_ARGUMENTS = frozenset(
    {
        *("passphrase", "token", "secret_key", "access_token", "credentials"),
        *("client_secret", "client_certificate", "client_certificate_password"),
        *("oidc_token", "oidc_request_token", "web_identity_token"),
    }
)
KEY_ARGUMENTS = ("keys", "chain")
"""These name a key provider, which evaluates to its own address, or have the keys written out."""


def merged_block(stack: Stack, module: Module) -> EncryptionBlock | None:
    given = read_encryption_variable(stack.environment.get(VARIABLE, ""))
    return merge_encryption(module.encryption, given)


def evaluate_encryption(stack: Stack, module: Module) -> EncryptionSettings:
    block = merged_block(stack, module)
    if block is None:
        return EncryptionSettings()
    try:
        return _Evaluation(stack, module, block).settings()
    except DiagnosticError as failure:
        # Until it is evaluated, nothing else knows which line has a passphrase in it.
        found = [
            structs.replace(d, range=d.range and d.range.hidden()) for d in failure.diagnostics
        ]
        raise DiagnosticError(*found) from None


def secrets_in(arguments: Mapping[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from secrets_in(value)
        elif name in SECRET_ARGUMENTS and isinstance(value, str) and value:
            yield value


class _Evaluation:
    def __init__(self, stack: Stack, module: Module, block: EncryptionBlock) -> None:
        self._stack, self._block = stack, block
        self._scope = static_scope(module, stack.variable_sources, stack.workspace)
        self._requests: dict[str, EncryptionRequest] = {}
        providers: dict[str, Object] = {}
        for address, each in block.components.items():
            if address.startswith("key_provider."):
                providers.setdefault(f"key_provider.{each.type}", Object())[each.name] = address
        assert isinstance(self._scope.symbols, dict)
        self._scope.symbols.update(providers)

    def settings(self) -> EncryptionSettings:
        targets = {name: self._methods(each) for name, each in self._block.targets.items()}
        remote = {name: self._methods(each) for name, each in self._block.remote_states.items()}
        return EncryptionSettings(self._requests, targets, remote)

    def _methods(self, target: EncryptionTarget) -> Methods:
        if not target.method:
            detail = f'Set "method" in this block, either in the configuration or in {VARIABLE}.'
            summary = "Encryption is enforced, but has no method"
            raise error(
                summary if target.enforced else "Missing encryption method", detail, target.range
            )
        addresses = (target.method, *target.fallbacks)
        for address in addresses:
            self._evaluate(address, target.range, ())
            if target.enforced and self._requests[address].kind == "unencrypted":
                detail = f'{address} cannot be used while "enforced" is true.'
                raise error("The unencrypted method is forbidden", detail, target.range)
        return addresses

    def _evaluate(self, address: str, used_at: Range, users: tuple[str, ...]) -> None:
        self._check_declared(address, used_at)
        if address in users:
            detail = f"{' -> '.join([*users[users.index(address) :], address])}."
            raise error("Circular reference between key providers", detail, used_at)
        component, stack = self._block.components[address], self._stack
        values = self._values(component.arguments)
        if component.endpoints is not None:
            values["endpoints"] = self._values(component.endpoints)
        for name in KEY_ARGUMENTS:
            named = values.get(name)
            if isinstance(named, str) and named.startswith("key_provider."):
                self._evaluate(named, component.arguments[name].range, (*users, address))
        self._requests[address] = EncryptionRequest(
            kind=component.type,
            settings=values,
            directory=stack.directory,
            environment=stack.environment,
            workspace="",
            where=component.range.hidden(),
            timeout=TIMEOUT_SECONDS,
            address=address,
            alias=component.alias,
        )

    def _values(self, arguments: Mapping[str, Attribute]) -> dict[str, Any]:
        return {name: to_plain(self._value(each)) for name, each in arguments.items()}

    def _value(self, argument: Attribute) -> Value:
        for reference in argument.expression.references:
            if reference.steps[0] == "key_provider":
                self._check_declared(".".join(map(str, reference.steps[:3])), reference.range)
                if argument.name not in KEY_ARGUMENTS or len(reference.steps) > 3:
                    detail = (
                        'A key provider can be used only in "keys" or "chain", and without an '
                        "attribute after its name."
                    )
                    raise error("Invalid use of a key provider", detail, reference.range)
        value = argument.expression.evaluate(self._scope)
        if has_unknown(value):
            detail = (
                f'"{argument.name}" is needed to read the state, so it has to be known before '
                "anything is planned."
            )
            raise error("Value not known in time", detail, argument.range)
        return value

    def _check_declared(self, address: str, where: Range) -> None:
        declared = self._block.components
        if address not in declared:
            detail = f"{address} is not in the encryption block or {VARIABLE}."
            raise error("Undeclared reference", detail + suggest(address, declared), where)
