"""Digests that tell a later try what has changed since an object's provisioners last ran.

A provisioner has changed if it would now do something else: its arguments, its host, or the
scripts and uploads that it names differ. Rotated secrets, new login details and the clock do not
count, since running a provisioner again may make something twice.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256

from msgspec import structs

from reconciler.engine.comparing import json_text
from reconciler.engine.file_digests import FileDigests
from reconciler.engine.graph.nodes import (
    LocalNode,
    OutputNode,
    ResourceNode,
    VariableNode,
    calls_of,
)
from reconciler.engine.graph.provisioners import ProvisionerStep, plain
from reconciler.engine.named_paths import ArgumentPaths, as_written
from reconciler.engine.walk.context import Context
from reconciler.language.addresses import module_prefix
from reconciler.language.body import Expression
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.functions import CLOCK
from reconciler.language.scope import Scope
from reconciler.language.values import (
    Object,
    Tuple,
    Value,
    has_sensitive,
    has_unknown,
    strings,
    unmark_deep,
    without_ephemeral,
)
from reconciler.state.model import Record
from reconciler.system.file_names import is_script

_CONFIGURATION = ""
"""Stands for the configuration among the paths of `Record.provisioned_from`."""


class ProvisionerDigests:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._files = FileDigests()

    def of_step(self, node: ResourceNode, step: ProvisionerStep, scope: Scope) -> str:
        """Digests a provisioner of the object that is `self`. It is empty if a value is unknown."""
        try:
            config, connection = step.evaluate(scope)
        except DiagnosticError:
            return ""
        own = unmark_deep(scope.names["self"])
        settled: list[Value] = [own.get("id", "") if isinstance(own, Object) else ""]
        settled += [without_ephemeral(connection[n]) for n in ("host", "port") if connection]
        for name, expression in sorted(step.decoder.expressions.items()):
            varies = has_sensitive(config[name]) or self._reads_clock(node, expression)
            settled += [name, expression.range.text if varies else config[name]]
        if has_unknown(Tuple(settled)):
            return ""
        files = [(path, self._content(path)) for path in self._named_files(node, step, config)]
        return _digest(step.block.type, json_text(Tuple(settled)), files)

    def count_finished(self, node: ResourceNode, scope: Scope, record: Record) -> int:
        """How many provisioners come before the first that has not succeeded as it now is."""
        succeeded = iter(record.provisioned or ())
        for position, step in enumerate(node.body.at_create):
            digest = self.of_step(node, step, scope)
            # The search uses up the iterator. So order counts, and a removed step does no harm.
            if not digest or digest not in succeeded:
                return position
        return len(node.body.at_create)

    def revision(self, paths: Iterable[str] = ()) -> tuple[tuple[str, str], ...]:
        """The value for `Record.provisioned_from`."""
        files = [(path, self._content(path)) for path in sorted(paths)]
        return (_CONFIGURATION, self._configuration), *[each for each in files if each[1]]

    def is_new_revision(self, record: Record) -> bool:
        """A missing file is no sign of one, as it may be a file that an apply generates."""
        return any(
            (self._content(path) if path else self._configuration) not in (digest, "")
            for path, digest in record.provisioned_from
        )

    def files_used(self, node: ResourceNode, scope: Scope) -> set[str]:
        """The scripts and uploads of all the provisioners, and the files that functions read."""
        reading = structs.replace(scope.environment, paths_read=set())
        found: set[str] = set()
        for step in node.body.at_create:
            try:
                config = step.decoder.evaluate(structs.replace(scope, environment=reading))
            except DiagnosticError:
                continue
            found.update(self._named_files(node, step, config))
        directory = self._context.stack.directory
        inside = [p for p in reading.paths_read if p.is_relative_to(directory) and p.is_file()]
        return found | {os.path.relpath(path, directory) for path in inside}

    @cached_property
    def _configuration(self) -> str:
        """Covers the text of every module, and the variables of the source and plain settings."""
        root, secrets = self._context.graph.configuration.root, self._context.cache.secrets
        modules = dict.fromkeys(tree.module for tree in root.walk())
        outside = self._context.stack.outside_variables(root.module)
        variables = [
            (name, json_text(value))
            for name, value in sorted(self._context.variables.items())
            if not (root.module.variables[name].sensitive or root.module.variables[name].ephemeral)
            if name not in outside and not has_sensitive(secrets.mark(value))
        ]
        return _digest([file.text for module in modules for file in module.files], variables)

    def _named_files(self, node: ResourceNode, step: ProvisionerStep, config: Object) -> list[str]:
        """Other files that a command names are left out, because it may be writing to them."""
        arguments, kind = plain(config), step.provisioner
        for name, expression in step.decoder.expressions.items():
            if self._reads_clock(node, expression):
                # Its value is unknown in a plan, so only its text is the same in an apply.
                arguments = Object(arguments)
                arguments[name] = as_written(expression, node.tree.directory)

        sent = Tuple(arguments[name] for name in (*kind.script_arguments, *kind.upload_arguments))
        paths = ArgumentPaths(arguments, self._context.stack.directory)
        certain = filter(None, (paths.resolve(text) for text in strings(sent) if text))
        return sorted({*certain, *filter(self._is_runnable, paths.candidates())})

    def _is_runnable(self, path: str) -> bool:
        location = os.path.join(self._context.stack.directory, path)
        return os.path.isfile(location) and (is_script(path) or os.access(location, os.X_OK))

    def _content(self, path: str) -> str:
        return self._files.of(self._context.stack.directory / path)

    def _reads_clock(self, node: ResourceNode, expression: Expression) -> bool:
        """Looks through locals, variables and outputs. A resource's attributes are stored."""
        if not CLOCK.isdisjoint(expression.calls):
            return True
        prefix = module_prefix(node.tree.path)
        subjects = {prefix + reference.subject for reference in expression.references}
        unvisited = [each for each in node.needs if each.id.replace(".output.", ".") in subjects]
        seen = set(unvisited)
        while unvisited:
            found = unvisited.pop()
            if not isinstance(found, ResourceNode):
                is_value = isinstance(found, LocalNode | OutputNode | VariableNode)
                if is_value and not CLOCK.isdisjoint(calls_of(found)):
                    return True
                unvisited += [need for need in found.needs if need not in seen]
                seen.update(found.needs)
        return False


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]
