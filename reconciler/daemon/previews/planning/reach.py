"""Finds all the text that a block may refer to, with no provider started and nothing evaluated.

Without a schema nothing says how to read a block. It is therefore taken to refer to every
declaration whose name is among its words, which errs on the side of too much.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

from reconciler.configuration.model import Configuration, ModuleTree, Repeated
from reconciler.configuration.overrides import is_override
from reconciler.engine.comparing import json_text
from reconciler.language.addresses import ModulePath, module_prefix
from reconciler.language.values import Value

_WORD = re.compile(r"[\w-]+")
_Part = tuple[ModulePath, str, str]
"""A module, a name in it, and text that is evaluated there."""


class Reach(NamedTuple):
    digest: str
    text: str


class ReachReader:
    def __init__(self, configuration: Configuration, variables: Mapping[str, Value]) -> None:
        self._trees = {tree.path: tree for tree in configuration.root.walk()}
        self._variables = variables
        self._referred: dict[_Part, list[_Part]] = {}

    def of_providers(self) -> dict[str, Reach]:
        """For each `provider` block, by its address in the configuration."""
        return {
            f"{module_prefix(path)}{name}": self.of_text(
                path, f"{tree.module.provider_address(name.name)} {config.body.range.text}"
            )
            for path, tree in self._trees.items()
            for name, config in tree.module.providers.items()
        }

    def of_text(self, path: ModulePath, text: str) -> Reach:
        seen, due = set[_Part](), [(path, self._trees[path].directory, text)]
        while due:
            if (part := due.pop()) not in seen:
                seen.add(part)
                if part not in self._referred:
                    self._referred[part] = list(self._parts_in(self._trees[part[0]], part[2]))
                due += self._referred[part]
        parts = sorted(seen)
        digest = sha256(ascii(parts).encode()).hexdigest()
        return Reach(digest, "\n".join(part[2] for part in parts))

    def _parts_in(self, tree: ModuleTree, text: str) -> Iterator[_Part]:
        path, module = tree.path, tree.module
        # In JSON a line break is an escape, and `a-b` may be one name or a subtraction.
        words = {*_WORD.findall(re.sub(r"\\[nrt]", " ", text)), *re.findall(r"\w+", text)}
        # An override file may change any block of its module.
        yield from ((path, file.name, file.text) for file in module.files if is_override(file.name))
        if path:  # The call says whether the module has instances at all, and with which providers.
            call = self._trees[path[:-1]].module.calls[path[-1]]
            yield path[:-1], f"{call.name} {call.providers}", _repetition(call)
        for name in words.intersection(module.variables) if "var" in words else ():
            yield from self._variable(tree, name)
        for name in words.intersection(module.locals) if "local" in words else ():
            yield path, f"local.{name}", module.locals[name].expression.range.text
        for name in words.intersection(tree.children) if "module" in words else ():
            child = tree.children[name]
            for output in child.module.outputs.values():
                yield child.path, f"output.{output.name}", output.value.range.text
        for subject, block in module.resources.items():
            if block.name in words and block.type in words:
                yield path, subject, block.body.range.text
        for each in module.imports:
            if each.name in words and each.type in words:
                given = filter(None, [each.id, each.identity, each.for_each])
                yield path, f"import {each.name}", " ".join(one.range.text for one in given)

    def _variable(self, tree: ModuleTree, name: str) -> Iterator[_Part]:
        declared = tree.module.variables[name]
        value = declared.default if tree.path else self._variables.get(name)
        shown = "" if value is None else json_text(value).decode(errors="replace")
        yield tree.path, f"var.{name} {declared.nullable} {declared.constraint!r}", shown
        if tree.path:
            call = self._trees[tree.path[:-1]].module.calls[tree.path[-1]]
            if argument := call.arguments.get(name):
                yield tree.path[:-1], f"module.{call.name}.{name}", argument.expression.range.text


def _repetition(block: Repeated) -> str:
    given = {"count": block.count, "for_each": block.for_each, "enabled": block.enabled}
    return " ".join(f"{name} {one.range.text}" for name, one in given.items() if one)
