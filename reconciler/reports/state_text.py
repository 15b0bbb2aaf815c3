"""Stored objects and outputs for people."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from reconciler.engine.plan import Change
from reconciler.engine.secrets import Secrets
from reconciler.language.plain import from_plain
from reconciler.language.values import Value, mark, mark_paths
from reconciler.reports.change_text import block_header, object_name
from reconciler.reports.diff import DiffRenderer
from reconciler.reports.lines import BLANK, Line, LineKind, printable
from reconciler.reports.values import value_text
from reconciler.state.model import State, StoredObject, StoredOutput
from reconciler.state.paths import decode_paths

_DIFF_MARGIN = 4


def untyped_value(stored: StoredObject) -> Value:
    """An object with its marks, as well as it can be read without its provider."""
    attributes = {name: _unwrapped(item) for name, item in stored.attributes.items()}
    return mark_paths(from_plain(attributes), decode_paths(stored.sensitive_attributes))


def _unwrapped(item: object) -> object:
    """An attribute of any type is stored together with its type."""
    return item["value"] if isinstance(item, dict) and item.keys() == {"value", "type"} else item


def learn_secrets(state: State, secrets: Secrets) -> Secrets:
    """Teaches `secrets` all that the state itself marks as sensitive."""
    for stored in state.objects.values():
        if stored.sensitive_attributes:
            secrets.learn(untyped_value(stored))
    for output in state.outputs.values():
        secrets.learn(output.value, marked=output.sensitive)
    return secrets


def shown_output(output: StoredOutput, secrets: Secrets) -> Value:
    return mark(output.value) if output.sensitive else secrets.mark(output.value)


def output_lines(outputs: Mapping[str, StoredOutput], secrets: Secrets) -> list[Line]:
    lines = []
    for name, output in sorted(outputs.items()):
        text = "<sensitive>" if output.sensitive else value_text(shown_output(output, secrets))
        lines += [Line(LineKind.PLAIN, row) for row in f"{printable(name)} = {text}".split("\n")]
    return lines


def object_lines(stored: Change, tainted: bool, secrets: Secrets) -> list[Line]:
    diff = DiffRenderer(secrets, whole=True)
    diff.resource(stored.schema.block, stored.before, stored.before)
    return [
        Line(LineKind.HEADING, f"# {object_name(stored.key)}:{' (tainted)' if tainted else ''}"),
        Line(LineKind.PLAIN, block_header(stored.address)),
        *[Line(line.kind, line.text[_DIFF_MARGIN:]) for line in diff.lines],
        Line(LineKind.PLAIN, "}"),
    ]


def state_lines(state: State, objects: Iterable[Change], secrets: Secrets) -> list[Line]:
    lines = []
    for stored in sorted(objects, key=lambda c: (c.address.order, c.key.deposed)):
        lines += [*object_lines(stored, state.objects[stored.key].tainted, secrets), BLANK]
    if state.outputs:
        heading = Line(LineKind.HEADING, "Outputs:")
        lines += [heading, BLANK, *output_lines(state.outputs, secrets), BLANK]
    return lines[:-1] or [Line(LineKind.PLAIN, "The state is empty.")]
