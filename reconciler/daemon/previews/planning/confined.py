"""The two programs that run in the sandbox: one inspects the merge, and one plans it.

Inspecting runs only our own code, so the gate can rely on its answer. It is confined all the same,
since loading a configuration evaluates expressions, which can read files and use up memory.
Planning runs providers and whatever they start, so nothing that it says is trusted.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock
from typing import Any

from msgspec import json, structs

from reconciler.configuration.inputs import Input
from reconciler.configuration.loader import Loader
from reconciler.configuration.model import Configuration, Module
from reconciler.configuration.packages.installer import Installed, Installer
from reconciler.daemon.previews.planning.errors import MOST_ERRORS, errors_of
from reconciler.daemon.previews.planning.inspection import inspect
from reconciler.daemon.previews.planning.messages import (
    Findings,
    Handover,
    Inspected,
    Message,
    ModuleWanted,
    OutputsWanted,
    Refused,
)
from reconciler.daemon.previews.planning.tree import PreviewTree
from reconciler.daemon.views import PlanView
from reconciler.daemon.workers import describing
from reconciler.daemon.workers.inventory import summarize_state
from reconciler.daemon.workers.judging import bind_trailers, policy_context
from reconciler.daemon.workers.runner import now, plan_options
from reconciler.daemon.workers.spec import StackSpec
from reconciler.daemon.workers.stack_paths import engine_stack
from reconciler.daemon.workers.variables import Variables
from reconciler.engine.backend import Storage, marked_outputs, read_remote_outputs
from reconciler.engine.engine import Engine
from reconciler.engine.last_configuration import LastConfiguration
from reconciler.engine.plan import RefreshScope
from reconciler.engine.stack import Stack
from reconciler.language.addresses import ModulePath
from reconciler.language.diagnostics import error
from reconciler.language.plain import dumps, to_plain
from reconciler.language.values import Value, unmark_deep
from reconciler.policy import wording
from reconciler.policy.judge import judge
from reconciler.policy.plan_id import fingerprint
from reconciler.providers.host import ProviderHost
from reconciler.providers.request import ProviderRequest
from reconciler.reports.summary import has_changes, summarize, visible_changes
from reconciler.state.encryption.codec import UNENCRYPTED
from reconciler.state.format import decode_state
from reconciler.state.model import Snapshot, State
from reconciler.state.records import decode_records
from reconciler.state.store import StateStore
from reconciler.system import sandbox
from reconciler.system.file_names import is_module_file


def serve(connection: Connection, task: Callable[[PreviewEngine], Message]) -> None:
    handover: Handover = connection.recv()
    spec, temporary = handover.job.spec, handover.temporary_directory
    try:
        writable = spec.home, temporary, Path(os.devnull)
        sandbox.confine(handover.readable, writable, handover.file_bytes)
    except sandbox.SandboxError as refusal:
        connection.send_bytes(json.encode(Refused(str(refusal))))
        return
    tempfile.tempdir = str(temporary)
    engine = PreviewEngine(handover, connection)
    connection.send_bytes(json.encode(task(engine)))


def inspect_merge(engine: PreviewEngine) -> Inspected:
    try:
        return _inspect(engine)
    except Exception as failure:
        found, stack = Inspected(), engine.stack
        with suppress(Exception):  # If a module was refused, whoever allows it hears of the rest.
            found = inspect(engine.loader.load_local(stack.inputs), stack, engine.snapshot)
        return structs.replace(found, errors=errors_of(failure, engine.secrets, engine.folder))


def _inspect(engine: PreviewEngine) -> Inspected:
    stack, loader = engine.stack, _AskingLoader(engine)
    if stack.missing_file or not any(map(is_module_file, os.listdir(stack.directory))):
        configuration, variables = LastConfiguration(stack, loader, UNENCRYPTED).load()
        return inspect(configuration, stack, engine.snapshot, variables)
    return inspect(loader.load(stack.inputs, stack.workspace), stack, engine.snapshot)


def plan_merge(engine: PreviewEngine) -> Findings:
    try:
        return _plan(engine)
    except Exception as failure:
        return Findings(errors=errors_of(failure, engine.secrets, engine.folder))


def _plan(engine: PreviewEngine) -> Findings:
    job = engine.handover.job
    scope = RefreshScope.MINIMAL if job.minimal_refresh else RefreshScope.ALL
    options = structs.replace(
        plan_options(job, engine), refresh_scope=scope, read_local_files=False
    )
    plan = engine.plan(options, allow_empty=job.may_be_empty)
    holds, notes = bind_trailers(plan, job)
    notes += describing.diagnostic_texts(plan.warnings[:MOST_ERRORS], plan.secrets)
    if not has_changes(plan):
        return Findings(notes=tuple(notes))
    job = structs.replace(job, state=summarize_state(plan.snapshot, plan.snapshot.backend, job.key))
    context = policy_context(job, engine.tree, holds)
    verdict = judge(plan, job.spec.policy, context)
    # That command is for a plan that the daemon has made. A preview is approved in another way.
    command = wording.approval(context, verdict.plan_id)
    findings = [
        structs.replace(each, way_on=_before_merge(each.way_on, command))
        for each in verdict.findings
    ]
    verdict, changes = structs.replace(verdict, findings=tuple(findings)), visible_changes(plan)
    steps, summary = describing.steps_of(changes, plan.secrets), str(summarize(changes))
    view = describing.plan_view(plan, changes, steps, summary, verdict, fingerprint(plan, context))
    return Findings(json.decode(view, type=PlanView), (*notes, *describing.dropped_notes(plan)))


def _before_merge(remedy: str, command: str) -> str:
    lines = [line for line in remedy.splitlines() if line != command]
    return "\n".join(lines).replace("Or push a commit", "To release this, push a commit")


class PreviewEngine(Engine):
    """Plans on the state and with the plugins that it was handed. It opens no backend."""

    def __init__(self, handover: Handover, connection: Connection) -> None:
        job, spec = handover.job, handover.job.spec
        self.handover, self._connection, self.folder = handover, connection, spec.path
        self.tree = PreviewTree(job.revision, spec.home, spec)
        stack = engine_stack(spec, self.tree, _HandedVariables(handover.variable_files))
        stack = structs.replace(stack, digest_key=job.stack_key, locate_state=None)
        super().__init__(stack, ProviderHost(spec.cache_directory, handover.packages), now)
        where = handover.backend
        state = decode_state(handover.state, where) if handover.state else State()
        self.snapshot = Snapshot(state, decode_records(handover.records, where), "", backend=where)
        self._storage = _HandedStorage(self)
        self._asking = Lock()

    def ask(self, question: ModuleWanted | OutputsWanted) -> Any:
        with self._asking:
            self._connection.send_bytes(json.encode(question))
            answer = self._connection.recv()
        if isinstance(answer, tuple):
            raise error(*answer)
        return answer

    def _request(self, configuration: Configuration, snapshot: Snapshot) -> ProviderRequest:
        request = super()._request(configuration, snapshot)
        return structs.replace(request, read_remote_state=self._remote_outputs)

    def _remote_outputs(
        self, name: str, kind: str, config: Value, workspace: str
    ) -> Mapping[str, Value] | None:
        settings = dumps(to_plain(unmark_deep(config))).decode()
        answer = self.ask(OutputsWanted(name, kind, settings, workspace))
        if answer is None:  # It is left to the preview's own credentials.
            encryption = self._storage.encryption.current
            return read_remote_outputs(self.stack, encryption, name, kind, config, workspace)
        return marked_outputs(decode_state(answer, name).outputs) if answer else None


class _HandedVariables(Variables):
    def __init__(self, files: list[Input]) -> None:
        super().__init__()
        self._files = files

    def inputs(self, spec: StackSpec, directory: Path) -> tuple[list[Input], list[str]]:
        inputs, secrets = super().inputs(structs.replace(spec, var_files=()), directory)
        return [*self._files, *inputs], secrets


class _HandedStore(StateStore):
    def __init__(self, snapshot: Snapshot) -> None:
        self.codec, self._snapshot = UNENCRYPTED, snapshot

    def read(self) -> Snapshot:
        return self._snapshot


class _HandedStorage(Storage):
    def __init__(self, engine: PreviewEngine) -> None:
        super().__init__(engine.secrets)
        self._handed = _HandedStore(engine.snapshot)

    def open(self, stack: Stack, module: Module | None, reconfigure: bool = False) -> StateStore:
        return self._handed


class _AskingLoader(Loader):
    """Has the supervisor install remote modules, since that may take credentials."""

    def __init__(self, engine: PreviewEngine) -> None:
        stack = engine.stack
        folders = stack.directory, stack.private_directory, stack.cache_directory
        super().__init__(*folders, stack.environment)
        self._engine = engine

    def installer(self, upgrade: bool) -> Installer:
        return _AskingInstaller(self._engine)


class _AskingInstaller(Installer):
    def __init__(self, engine: PreviewEngine) -> None:
        self._engine = engine

    def install(self, path: ModulePath, address: str, version: str) -> Installed:
        installed: Installed = self._engine.ask(ModuleWanted(path, address, version))
        return installed

    def finish(self, local_calls: Iterable[tuple[ModulePath, str, str]]) -> None:
        """Only OpenTofu needs the local calls listed."""
