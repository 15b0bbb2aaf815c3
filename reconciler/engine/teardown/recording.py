"""Teardown records: what to run when an object goes, kept for when its block has gone first.

A record holds the destroy-time provisioners as source text, and the scripts that they name.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from reconciler.configuration.model import ModuleTree, ProvisionerBlock, Removed, When
from reconciler.engine.graph.linking import AMBIENT
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.provisioners import ProvisionerStep, plain, read_steps
from reconciler.engine.named_paths import ArgumentPaths
from reconciler.engine.plan import PlannedProvisioner
from reconciler.engine.walk.expansion import names_of
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.language.body import Body
from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.values import Tuple, Value, strings
from reconciler.state.model import ObjectKey, RecordedProvisioner, Script, Teardown
from reconciler.system import limits
from reconciler.system.file_names import is_script


def destroy_scope(module: ModuleScope, directory: str, key: ObjectKey, value: Value) -> Scope:
    """All that a destroy-time provisioner may use. Any module will do, as its own may be gone."""
    symbols = {subject: module.symbols[subject] for subject in AMBIENT}
    symbols["path.module"] = directory
    names = {**names_of(key.address.key), "self": value}
    return structs.replace(module.scope, symbols=symbols, names=names, origin=str(key))


def named_paths(steps: Sequence[ProvisionerStep], scope: Scope) -> Mapping[str, bool]:
    """Everything in the arguments that could be the path of a file, relative to the stack.

    Each comes with whether it is certainly a script.
    """
    found: dict[str, bool] = {}
    directory = scope.environment.directory
    for step in steps:
        try:
            config = plain(step.decoder.evaluate(scope))
        except DiagnosticError:
            # It will be reported if it still fails when the object is destroyed.
            continue
        paths = ArgumentPaths(config, directory)
        found = dict.fromkeys(paths.candidates(), False) | found
        for text in strings(Tuple(config[name] for name in step.provisioner.script_arguments)):
            if path := paths.resolve(text):
                found[path] = True
    return dict(sorted(found.items()))


class TeardownRecorder:
    """Makes the teardowns of one run. Each file is read once, and equal teardowns are shared."""

    def __init__(self, environment: EvalEnvironment) -> None:
        self._environment = environment
        self._scripts: dict[tuple[str, bool], Script | None] = {}
        self._made: dict[tuple[object, ...], Teardown] = {}
        self._removed_steps: dict[Removed, Sequence[ProvisionerStep]] = {}

    def of_object(
        self,
        node: ResourceNode,
        module: ModuleScope,
        key: ObjectKey,
        value: Value,
        earlier: Teardown | None,
    ) -> Teardown | None:
        """Returns the teardown of an existing object, with the scripts that it names."""
        steps, directory = node.body.at_destroy, node.tree.directory
        if not steps:
            return None
        paths = module.cached(
            ("named paths", key),
            [node.body, value, directory],
            lambda _: named_paths(steps, destroy_scope(module, directory, key, value)),
        )
        return self.teardown(steps, directory, paths, earlier)

    def of_removed_block(self, tree: ModuleTree, block: Removed) -> Teardown | None:
        steps = self._removed_steps
        if block not in steps:
            steps[block] = read_steps(block.provisioners, block.connection, When.DESTROY)
        return self.teardown(steps[block], tree.directory)

    def teardown(
        self,
        steps: Sequence[ProvisionerStep],
        module_directory: str,
        paths: Mapping[str, bool] | None = None,
        earlier: Teardown | None = None,
    ) -> Teardown | None:
        if not steps:
            return None
        # A script that was deleted ahead of its block is still the one to run.
        kept = {script.path: script for script in earlier.scripts} if earlier else {}
        found = [self._script(*named) or kept.get(named[0]) for named in (paths or {}).items()]
        scripts = tuple(filter(None, found))
        key = (id(steps), module_directory, scripts)
        if key not in self._made:
            provisioners = tuple([step.recorded for step in steps])
            origin = steps[0].block.range.file.name
            self._made[key] = Teardown(provisioners, module_directory, origin, scripts)
        return self._made[key]

    def _script(self, path: str, certain: bool) -> Script | None:
        if (path, certain) not in self._scripts:
            script = _read_script(self._environment.directory, path, certain)
            self._scripts[path, certain] = script
            if script is not None:
                self._environment.paths_read.add(self._environment.directory / path)
        return self._scripts[path, certain]


def _read_script(directory: Path, path: str, certain: bool) -> Script | None:
    """Data and keys stay out of the record, which may be sent to a backend."""
    location = os.path.join(directory, path)
    try:
        status = os.stat(location)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limits.MAX_RECORDED_SCRIPT_BYTES:
            return None
        content = Path(location).read_bytes()
    except OSError:
        return None
    runnable = certain or content.startswith(b"#!") or is_script(path)
    if not runnable or b"PRIVATE KEY-----" in content:
        return None
    return Script(path, content, stat.S_IMODE(status.st_mode))


def recorded_steps(teardown: Teardown) -> Sequence[ProvisionerStep]:
    """The record, read back into the steps that a block would give."""
    name = f"the teardown recorded from {teardown.origin}"

    def body(arguments: Iterable[tuple[str, str]]) -> Body:
        text = "".join(f"{argument} = {source}\n" for argument, source in arguments)
        return parse_file(SourceFile(f"({name})", text, secret=True))

    blocks = [
        ProvisionerBlock(
            type=recorded.type,
            body=(arguments := body(recorded.arguments)),
            range=arguments.range,
            when=When.DESTROY,
            continue_on_failure=recorded.continue_on_failure,
            connection=None if recorded.connection is None else body(recorded.connection),
        )
        for recorded in teardown.provisioners
    ]
    return read_steps(blocks, None, When.DESTROY)


def listed(
    provisioners: Iterable[RecordedProvisioner],
    when: When,
    recorded: bool = False,
    skipped: str = "",
) -> list[PlannedProvisioner]:
    return [
        PlannedProvisioner(
            each.type,
            when,
            repr((each.arguments, each.connection, each.continue_on_failure)),
            recorded,
            skipped,
        )
        for each in provisioners
    ]
