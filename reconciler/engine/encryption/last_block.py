"""Keeps a copy of the `encryption` block, so that a stack whose folder is gone can be torn down.

The copy cannot be encrypted itself, so it is source text: the block, and the variables and locals
that it needs. A secret from the environment or the settings is not in it, and is read from there
again. A secret that is written in the folder's own files has to be, and then the copy goes under
a name that replicas do not put into their database.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct, structs

from reconciler.configuration.folder import Folder
from reconciler.configuration.inputs import Assignment, VariableSources, VariableValue, static_scope
from reconciler.configuration.model import EncryptionBlock, EncryptionTarget, Module, Variable
from reconciler.engine.encryption.evaluation import (
    KEY_ARGUMENTS,
    SECRET_ARGUMENTS,
    merged_block,
)
from reconciler.engine.stack import Stack
from reconciler.language.body import Attribute
from reconciler.language.diagnostics import DiagnosticError, SourceFile, error, has_errors
from reconciler.language.parsing import ParseCache
from reconciler.language.scope import Scope
from reconciler.language.static import native_source
from reconciler.language.types import PRIMITIVES
from reconciler.language.values import NULL, Value, unmark_deep
from reconciler.providers.builtin.tfvars import encode_expr
from reconciler.state import files
from reconciler.state.encryption.codec import UNENCRYPTED
from reconciler.state.encryption.files import write_if_changed
from reconciler.system.private_files import LAST_ENCRYPTION

_HEADER = "# reconciler encryption 1\n"
_SHARED, _UNSHARED = LAST_ENCRYPTION, f"{LAST_ENCRYPTION}-with-secrets"


class BlockCopy(Struct, frozen=True):
    text: str = ""
    """Empty if the stack has no encryption."""
    has_secrets: bool = False

    def save(self, stack: Stack) -> None:
        wanted = self.text and (_UNSHARED if self.has_secrets else _SHARED)
        folder = stack.workspace_directory
        with files.reporting(f"write {folder}"):
            if wanted:
                write_if_changed(folder / wanted, self.text.encode(), UNENCRYPTED)
            for name in {_SHARED, _UNSHARED} - {wanted}:
                if (folder / name).exists():
                    (folder / name).unlink()


def load_copy(stack: Stack) -> tuple[Stack, Module]:
    """Returns the copy as a module, and the stack with only the variables that it declares."""
    folder, text = stack.workspace_directory, _HEADER
    path = folder / (_SHARED if (folder / _SHARED).exists() else _UNSHARED)
    with files.reporting(f"read {path}"), suppress(FileNotFoundError):
        text = path.read_text("utf-8", "replace")
    reading = Folder(ParseCache(None)).read([SourceFile(str(path), text, secret=True)])
    if not text.startswith(_HEADER) or has_errors(reading.diagnostics):
        detail = (
            f"{path} is damaged or from a newer release. Put the stack's folder back, so that its "
            "`encryption` block can be read."
        )
        raise error("Cannot tell how the stack's state is encrypted", detail)
    inputs = [
        given
        for given in stack.inputs
        if not isinstance(given, Assignment | VariableValue)
        or given.name in reading.module.variables
    ]
    return structs.replace(stack, inputs=inputs), reading.module


def make_copy(stack: Stack, module: Module) -> BlockCopy:
    block = merged_block(stack, module)
    if block is None:
        return BlockCopy()
    actual = static_scope(module, stack.variable_sources, stack.workspace)
    in_folder = static_scope(module, VariableSources(stack.directory, {}, ()), stack.workspace)
    needed = _subjects(module, _arguments(block))
    secret = _subjects(module, filter(_is_secret, _arguments(block)))
    lines: list[str] = []
    has_secrets = False
    for name, variable in module.variables.items():
        if f"var.{name}" in needed:
            is_secret = variable.sensitive or variable.ephemeral or f"var.{name}" in secret
            default = _value_of(variable, in_folder if is_secret else actual)
            has_secrets |= is_secret and default not in (None, "", NULL)
            lines += _variable(variable, default)
    local_values = {name: each for name, each in module.locals.items() if f"local.{name}" in needed}
    lines += ["locals {", *_assignments(local_values), "}"]
    candidates = [each for name, each in local_values.items() if f"local.{name}" in secret]
    if module.encryption:
        lines += ["terraform {", "encryption {", *_block(module.encryption), "}", "}"]
        candidates += filter(_is_secret, _arguments(module.encryption))
    has_secrets |= any(map(_is_written_out, candidates))
    return BlockCopy(_HEADER + "\n".join(lines) + "\n", has_secrets)


def _arguments(block: EncryptionBlock) -> Iterator[Attribute]:
    for component in block.components.values():
        yield from component.arguments.values()
        yield from (component.endpoints or {}).values()


def _is_secret(argument: Attribute) -> bool:
    source = native_source(argument.expression)
    if argument.name in KEY_ARGUMENTS:
        return "key_provider." not in source
    return argument.name in SECRET_ARGUMENTS or bool(re.search(r"\bweb_identity_token\b", source))


def _is_written_out(secret: Attribute) -> bool:
    """Whether the expression holds the secret itself, and does not say where to find it."""
    return not secret.expression.references and "file" not in secret.expression.calls


def _subjects(module: Module, arguments: Iterable[Attribute]) -> set[str]:
    """What the arguments refer to, directly or through locals."""
    found: set[str] = set()
    waiting = list(arguments)
    while waiting:
        for subject in {each.subject for each in waiting.pop().expression.references} - found:
            found.add(subject)
            if subject.startswith("local.") and (local := module.locals.get(subject[6:])):
                waiting.append(local)
    return found


def _value_of(variable: Variable, scope: Scope) -> Value | None:
    with suppress(DiagnosticError):
        return unmark_deep(scope.symbols[f"var.{variable.name}"])
    return None


def _variable(variable: Variable, default: Value | None) -> Iterator[str]:
    yield f'variable "{variable.name}" {{'
    if variable.constraint:
        kind = variable.constraint.type.kind
        yield f"type = {kind if kind in PRIMITIVES else 'any'}"
    if default is not None:
        yield f"default = {encode_expr(default)}"
    yield from ("sensitive = true", "}")


def _block(block: EncryptionBlock) -> Iterator[str]:
    for address, component in block.components.items():
        yield f'{address.partition(".")[0]} "{component.type}" "{component.name}" {{'
        yield from _assignments(component.arguments)
        if component.alias:
            yield f"encrypted_metadata_alias = {encode_expr(component.alias)}"
        if component.endpoints is not None:
            yield from ("endpoints {", *_assignments(component.endpoints), "}")
        yield "}"
    targets = block.targets
    for name in ("state", "plan"):
        yield from _target(name, targets.get(name))
    yield "remote_state_data_sources {"
    yield from _target("default", targets.get("default"))
    for name, target in block.remote_states.items():
        yield from _target(f"remote_state_data_source {encode_expr(name)}", target)
    yield "}"


def _target(header: str, target: EncryptionTarget | None) -> Iterator[str]:
    if target is None:
        return
    yield f"{header} {{"
    yield from [f"method = {target.method}"] if target.method else ()
    yield from ["enforced = true"] if target.enforced else ()
    yield from (f"fallback {{\nmethod = {method}" for method in target.fallbacks)
    yield from "}" * (len(target.fallbacks) + 1)


def _assignments(arguments: Mapping[str, Attribute]) -> Iterator[str]:
    return (f"{name} = {native_source(each.expression)}" for name, each in arguments.items())
