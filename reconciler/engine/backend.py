"""Opens the stack's state store from its `backend` block and partial configuration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reconciler.configuration.inputs import (
    Assignment,
    VariableFile,
    VariableValue,
    static_scope,
)
from reconciler.configuration.model import BackendBlock, Module
from reconciler.engine.encryption.cache import EncryptionCache
from reconciler.engine.secrets import Secrets
from reconciler.engine.stack import Stack
from reconciler.language.body import Body
from reconciler.language.diagnostics import DiagnosticError, SourceFile, checked, error
from reconciler.language.parsing import parse_file, read_source
from reconciler.language.plain import dumps, from_plain, loads, to_plain
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.values import Object, Value, mark, unmark_deep
from reconciler.state import files
from reconciler.state.backends.base import Part
from reconciler.state.backends.catalog import backend_kind, open_backend
from reconciler.state.encryption.codec import Codec
from reconciler.state.encryption.settings import Encryption
from reconciler.state.last_backend import LastBackend
from reconciler.state.migration import migrate, move_state
from reconciler.state.model import StoredOutput
from reconciler.state.store import StateStore, open_store
from reconciler.system.file_names import terraform_data_directory
from reconciler.system.files import save_private
from reconciler.system.private_files import BACKEND_CONFIG


class Storage:
    """Keeps one store open for as long as its settings stay the same."""

    def __init__(self, secrets: Secrets) -> None:
        self.encryption = EncryptionCache(secrets)
        self._store: StateStore | None = None
        self._opened_with: object = None

    def open(self, stack: Stack, module: Module | None, reconfigure: bool = False) -> StateStore:
        """Without a module, the backend is the one last used."""
        codec, block = self.encryption.update(stack, module).state, self.encryption.block_copy
        kind, settings, arguments = _backend(stack, module, codec)
        place = kind, dumps(to_plain(Object(settings))), stack.workspace
        key = place, {**arguments, "where": None}, block
        if self._store is None or key != self._opened_with or reconfigure:
            self.close()
            self._store = open_store(
                kind,
                settings,
                workspace=stack.workspace,
                reconfigure=reconfigure,
                private_files=[stack.last_configuration_path],
                on_use=lambda: block.save(stack) if block else None,
                **arguments,
            )
            self._opened_with = key
        return self._store

    def migrate(self, stack: Stack, module: Module) -> None:
        def codec_of(workspace: str) -> Codec:
            return self.encryption.update(replace(stack, workspace=workspace), module).state

        self.close()
        kind, settings, arguments = _backend(stack, module, codec_of(stack.workspace))
        arguments |= {"workspace": stack.workspace, "codec_of": codec_of}
        migrate(kind, settings, lock_timeout=stack.lock_timeout, **arguments)

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None


def migrate_workspace(
    stack: Stack, module: Module, old: str, target: StateStore, secrets: Secrets
) -> None:
    """It can be repeated after a crash, for as long as nothing has been applied."""
    earlier = replace(stack, workspace=old)
    with files.reporting(f"copy {earlier.workspace_directory}"):
        if earlier.workspace_directory.is_dir():
            import shutil

            shutil.copytree(
                earlier.workspace_directory, stack.workspace_directory, dirs_exist_ok=True
            )
    with closing(Storage(secrets)) as storage:
        move_state(storage.open(earlier, module), target, stack.lock_timeout)


def remember_partial_configuration(stack: Stack, module: Module, reconfigure: bool) -> None:
    """Saves the backend settings that `init` was given, for later commands."""
    path = stack.private_directory / BACKEND_CONFIG
    if module.backend and (stack.backend_config or reconfigure):
        config = to_plain(Object(_given(stack, module.backend.type)))
        with files.reporting(f"write {path}"):
            document = {"version": 1, "backend": {"type": module.backend.type, "config": config}}
            save_private(path, dumps(document))


def read_remote_outputs(
    stack: Stack, encryption: Encryption, name: str, kind: str, config: Value, workspace: str
) -> Mapping[str, Value] | None:
    opened = partial(open_backend, kind, directory=stack.directory, environment=stack.environment)
    backend = opened(config if isinstance(config, dict) else {}, workspace=workspace)
    if kind == "local" and stack.locate_state:
        backend.close()
        backend = opened(
            {"path": str(stack.locate_state(Path(backend.identity)))}, workspace="default"
        )
    with closing(backend):
        blob = backend.read(Part.STATE, None)
    if blob is None or not blob.data:
        return None
    state, _ = encryption.remote_state(name).read_state(blob.data, backend.identity)
    return marked_outputs(state.outputs)


def marked_outputs(outputs: Mapping[str, StoredOutput]) -> Mapping[str, Value]:
    return {
        name: mark(each.value) if each.sensitive else each.value for name, each in outputs.items()
    }


def backend_settings(stack: Stack, module: Module, block: BackendBlock) -> Mapping[str, Value]:
    """The arguments of the root module's `backend` block, with its partial configuration."""
    scope = static_scope(module, stack.variable_sources, stack.workspace)
    written = _evaluate(block.body, scope, backend_kind(block.type, block.range).blocks)
    return _completed(stack, block.type, written)


def _backend(
    stack: Stack, module: Module | None, codec: Codec
) -> tuple[str | None, Mapping[str, Value], dict[str, Any]]:
    block = module.backend if module else None
    kind: str | None = None
    settings: Mapping[str, Value] = {}
    if module is None:
        last = LastBackend(stack.private_directory, codec=codec, workspace=stack.workspace).config()
        kind, settings = (
            (last.kind, last.settings) if last.settings or last.kind != "local" else (None, {})
        )
    elif block is not None:
        kind, settings = block.type, backend_settings(stack, module, block)
    elif stack.backend_config:
        detail = "Backend settings were given, but the configuration has no backend block."
        raise error("Missing backend block", detail)
    else:
        _refuse_abandoned_backend(stack)
    local = kind in (None, "local")
    arguments = {
        "directory": (stack.state_directory if local else None) or stack.directory,
        "private_directory": stack.private_directory,
        "environment": stack.environment,
        "where": block.range if block else None,
        "overrides": stack.overrides,
        "codec": codec,
    }
    return kind, settings, arguments


def _completed(stack: Stack, kind: str, written: Mapping[str, Value]) -> Mapping[str, Value]:
    if stack.backend_config:
        return {**written, **_given(stack, kind)}
    if (ours := _remembered(stack.private_directory / BACKEND_CONFIG, kind)) is not None:
        return {**written, **ours}
    # Terraform's own note holds the block's settings too, so it only fills what the block omits.
    data = terraform_data_directory(stack.directory, stack.environment)
    theirs = _remembered(data / "terraform.tfstate", kind)
    if theirs is None and "-backend-config" in stack.environment.get("TF_CLI_ARGS_init", ""):
        detail = (
            "TF_CLI_ARGS_init has -backend-config, which only `init` reads. Run `reconciler init` "
            "first."
        )
        raise error("The backend is not initialized", detail)
    return {**(theirs or {}), **written}


def _refuse_abandoned_backend(stack: Stack) -> None:
    """A folder that only OpenTofu has used has lost its `backend` block, and has no state."""
    note = terraform_data_directory(stack.directory, stack.environment) / "terraform.tfstate"
    kind, _ = _read_note(note)
    if kind in ("", "local") or LastBackend(stack.private_directory).kind() != "local":
        return
    if not any((stack.state_directory or stack.directory).glob("terraform.tfstate*")):
        raise error(
            "Missing backend block",
            f'{note} says that the state is in a "{kind}" backend, and the configuration has none. '
            "Put the block back, or move the state with `tofu init -migrate-state`. To start "
            "with an empty state, delete that file.",
        )


def _remembered(path: Path, kind: str) -> Mapping[str, Value] | None:
    found, settings = _read_note(path)
    return settings if found == kind else None


def _read_note(path: Path) -> tuple[str, Mapping[str, Value]]:
    """The type and the settings of the backend that `init` was run with. No type if none was."""
    with suppress(OSError, ValueError, DiagnosticError):
        match loads(path.read_bytes()):
            case {"backend": {"type": str(kind), "config": dict(config)}}:
                return kind, {k: from_plain(v) for k, v in config.items() if v is not None}
    return "", {}


def _given(stack: Stack, kind: str) -> dict[str, Value]:
    settings: dict[str, Value] = {}
    for given in stack.backend_config:
        if isinstance(given, Assignment):
            settings[given.name] = given.text
        elif isinstance(given, VariableValue):
            settings[given.name] = given.value
        else:
            source = (
                read_source(stack.directory / given.path, str(given.path), secret=True)
                if isinstance(given, VariableFile)
                else SourceFile(given.name, given.text, secret=True)
            )
            scope = Scope(EvalEnvironment(stack.directory))
            settings |= _evaluate(parse_file(source), scope, backend_kind(kind).blocks)
    return settings


def _evaluate(body: Body, scope: Scope, blocks: Sequence[str] = ()) -> dict[str, Value]:
    """Each of `blocks` may be an argument or a nested block."""
    labels = dict.fromkeys(blocks, 0)
    nested, rest = body.split(labels, labels)
    flat = rest.attributes()
    checked([*nested.problems, *flat.problems])
    arguments = {**nested.attributes, **flat.attributes}
    settings = {
        name: unmark_deep(each.expression.evaluate(scope)) for name, each in arguments.items()
    }
    return settings | {block.type: Object(_evaluate(block.body, scope)) for block in nested.blocks}
