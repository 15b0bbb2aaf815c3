"""A YAML file that can say on which line each of its values stands.

Only `true`, `false`, `null` and plain decimal numbers are given a type. YAML 1.1 would also turn
`no` into false, `0755` into 493, `1.10` into 1.1 and `12:30` into 750, each without a word.
Any line may hold a secret by mistake, so messages give positions and never the text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import yaml

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range, SourceFile, error
from reconciler.system.limits import MAX_SETTINGS_BYTES, MAX_SETTINGS_VALUES

Place: TypeAlias = Sequence[str | int]
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(_TAG + "float", lambda _, node: Decimal(node.value))


def read_text(path: Path) -> str:
    """Raises ValueError with a sentence that says what is wrong with the file."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_SETTINGS_BYTES + 1)
        if len(content) > MAX_SETTINGS_BYTES:
            raise ValueError(f"{path} is larger than {MAX_SETTINGS_BYTES} bytes.")
        return content.decode("utf-8-sig")
    except OSError as problem:
        raise ValueError(f"{path} cannot be read: {problem.strerror}.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8. Save it in that encoding.") from None


class Document:
    def __init__(self, path: Path) -> None:
        try:
            self._file = SourceFile(str(path), read_text(path), secret=True)
        except ValueError as problem:
            raise error("Cannot read the settings", str(problem)) from None
        try:
            loader = _Loader(self._file.text)
            self._root = loader.get_single_node()
            if not isinstance(self._root, yaml.MappingNode):
                raise error(
                    f"{path} holds no settings",
                    "The settings file needs the keys `sources` and `stacks`.",
                )
            self._check(self._root, MAX_SETTINGS_VALUES)
            self.data = loader.construct_document(self._root)
        except yaml.MarkedYAMLError as problem:
            at = problem.problem_mark.index if problem.problem_mark else 0
            detail = " ".join(filter(None, [problem.context, problem.problem]))
            raise error("Invalid YAML", f"{detail}.", Range(self._file, at, at)) from None
        except yaml.reader.ReaderError as problem:
            where = Range(self._file, problem.position, problem.position)
            raise error("Invalid YAML", "It has a control character.", where) from None
        except RecursionError:
            raise error(f"{path} is nested too deeply", "Does an alias contain itself?") from None

    def problem(self, place: Place, summary: str, detail: str) -> Diagnostic:
        """Placed at the value, or at the nearest thing around it that the file has."""
        node: Any = self._root
        found = node
        for step in place:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == str(step)]
                found, node = pairs[-1] if pairs else (found, node)
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                found = node = node.value[step]
        return Diagnostic(summary, detail, self._range(found))

    def _range(self, node: yaml.Node) -> Range:
        return Range(self._file, node.start_mark.index, node.end_mark.index)

    def _check(self, node: yaml.Node, budget: int) -> int:
        """Refuses mistakes that YAML silently accepts. Returns what is left of the budget."""
        if budget <= 0:
            raise error(f"The settings have more than {MAX_SETTINGS_VALUES} values")
        if node.tag.removeprefix(_TAG) not in ("map", "seq", "str") and not self._implied(node):
            raise error("YAML tags are not supported", "Write a plain value.", self._range(node))
        if isinstance(node, yaml.ScalarNode) and re.search("[\0\ud800-\udfff]", node.value):
            detail = "It has an escape for NUL, or for half of a surrogate pair."
            raise error("Invalid text in the settings", detail, self._range(node))
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            self._refuse_repeats([key for key, _ in node.value])
            children = [part for pair in node.value for part in pair]
        for child in children:
            budget = self._check(child, budget - 1)
        return budget

    def _implied(self, node: yaml.Node) -> bool:
        return isinstance(node, yaml.ScalarNode) and any(
            tag == node.tag and pattern.match(node.value)
            for tag, pattern in _Loader.yaml_implicit_resolvers[None]
        )

    def _refuse_repeats(self, keys: list[yaml.Node]) -> None:
        seen = set()
        for key in keys:
            if not isinstance(key, yaml.ScalarNode):
                detail = 'Put quotes around text that starts with "{".'
                raise error("A key must be plain text", detail, self._range(key))
            if key.value in seen:
                twice = Diagnostic(f'"{key.value}" is set twice', "Keep one.", self._range(key))
                raise DiagnosticError(twice)
            seen.add(key.value)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
