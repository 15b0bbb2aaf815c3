"""Reads the settings, and reports every mistake in them at once, each with its line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from reconciler.daemon.rights import OWNER
from reconciler.daemon.settings.dependencies import cycle_text, find_cycle, matching
from reconciler.daemon.settings.document import Document, Place
from reconciler.daemon.settings.model import Settings, StackSettings
from reconciler.daemon.settings.placeholders import fill_all, placeholders_in
from reconciler.daemon.settings.values import SettingsSection
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, suggest

Placer: TypeAlias = Callable[[Place, str, str], Diagnostic]
"""Makes a diagnostic from a place in the settings, a summary and a detail."""

_UNION_STEPS = ("(text)", "(secret)", "[key]")
_PLAINER = {
    "tuple_type": "It must be a list.",
    "dict_type": "It must be a mapping.",
    "model_type": "It must be a mapping.",
    "string_type": "It must be text.",
    "path_type": "It must be a path.",
    "bool_type": "It must be true or false.",
    "bool_parsing": "It must be true or false.",
    "too_short": "It must not be empty.",
    "string_too_short": "It must not be empty.",
    "string_pattern_mismatch": 'The name of an environment variable cannot contain "=".',
}


def load_settings(path: Path) -> Settings:
    document = Document(path)
    return validate(document.data, path.absolute().parent, document.problem)


def validate(data: object, directory: Path, placer: Placer) -> Settings:
    try:
        settings = Settings.model_validate(data, context={"directory": directory})
    except ValidationError as failure:
        raise DiagnosticError(*_explained(failure.errors(), placer)) from None
    if problems := [*_across_stacks(settings, placer), *_unknown_tokens(settings, placer)]:
        raise DiagnosticError(*problems)
    return settings


def place_text(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]


def _explained(errors: list[ErrorDetails], placer: Placer) -> Iterator[Diagnostic]:
    # A misspelt key also makes the right one missing, which is not worth a second message.
    misspelt = {problem["loc"][:-1] for problem in errors if problem["type"] == "extra_forbidden"}
    for problem in errors:
        place = [step for step in problem["loc"] if step not in _UNION_STEPS]
        name = place_text(place)
        if problem["type"] == "extra_forbidden":
            yield placer(place, f"Unknown setting {name}", _instead_of(place))
        elif problem["type"] == "too_short" and problem["input"]:
            pass  # The list is empty only because its items were refused, each with a message.
        elif problem["type"] != "missing":
            yield placer(place, f"Invalid setting {name}", _detail(problem))
        elif problem["loc"][:-1] not in misspelt:
            yield placer(place, f"Missing setting {name}", _required(place))


def _required(place: Place) -> str:
    meaning = _section_at(place[:-1]).model_fields[str(place[-1])].description or ""
    return " ".join(["This setting is required.", *meaning.split()])


def _instead_of(place: Place) -> str:
    key, fields = str(place[-1]), _section_at(place[:-1]).model_fields
    if near := suggest(key, list(fields)).strip():
        return near
    parents = [
        f"`{name}`"
        for name, field in fields.items()
        if any(key in section.model_fields for section in _sections_in(field.annotation))
    ]
    if parents:
        return f"It belongs under {' or '.join(parents)}."
    return f"The settings here are {', '.join(fields)}."


def _detail(problem: ErrorDetails) -> str:
    text = _PLAINER.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return text.replace("Input should", "It must").rstrip(".") + "."


def _section_at(place: Place) -> type[SettingsSection]:
    section: type[SettingsSection] = Settings
    steps = iter(place)
    for step in steps:
        annotation = section.model_fields[str(step)].annotation
        if getattr(annotation, "__origin__", None) in (dict, tuple):
            next(steps)
        section = next(_sections_in(annotation))
    return section


def _sections_in(annotation: Any) -> Iterator[type[SettingsSection]]:
    if isinstance(annotation, type) and issubclass(annotation, SettingsSection):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _across_stacks(settings: Settings, placer: Placer) -> Iterator[Diagnostic]:
    positions: dict[str, int] = {}
    for index, stack in enumerate(settings.stacks):
        first = positions.setdefault(stack.name, index)
        if first != index and _globs(settings.stacks[first]) == _globs(stack):
            summary = f'Two stacks are named "{stack.name}"'
            yield placer(("stacks", index, "name"), summary, "Rename one.")
        if _shares_local_state(stack, settings):
            detail = (
                "They work in the folder itself. Put a placeholder in `workspace`, such as "
                '"{file}", or in `backend_config`, or set `in_place: false` on the source.'
            )
            place: Place = ("stacks", index, "discover_var_files")
            yield placer(place, "The stacks of one folder would share a state", detail)
        if stack.source not in settings.sources:
            detail = (
                f"`sources` has no entry of that name.{suggest(stack.source, settings.sources)}"
            )
            yield placer(("stacks", index, "source"), f'Unknown source "{stack.source}"', detail)
        elif stack.after and settings.sources[stack.source].directory:
            detail = (
                "A directory has no earlier revision at which the stack could wait. Use a git "
                "source, or use depends_on instead."
            )
            yield placer(("stacks", index, "after"), "`after` needs a git source", detail)
    graph: dict[str, list[str]] = {name: [] for name in positions}
    for index, stack in enumerate(settings.stacks):
        for where, wanted in _stacks_before(stack):
            if not (found := _entries_for(wanted, positions)):
                detail = f"No stack has that name.{suggest(wanted, positions)}"
                yield placer(("stacks", index, *where), f'Unknown stack "{wanted}"', detail)
            # Whether discovered stacks form a cycle is known only once they are discovered.
            listed = [name for name in found if not placeholders_in(name)]
            if not (stack.discovers and placeholders_in(wanted)):
                graph[stack.name] += [
                    name for name in listed if name == wanted or name != stack.name
                ]
    if cycle := find_cycle(graph):
        first = positions[cycle[0]]
        place_of_first = (
            "stacks",
            first,
            "depends_on" if settings.stacks[first].depends_on else "after",
        )
        yield placer(place_of_first, "The stacks depend on each other", cycle_text(cycle))


def _unknown_tokens(settings: Settings, placer: Placer) -> Iterator[Diagnostic]:
    """A misspelt name would leave the token with its role on all stacks."""
    known = [OWNER.name, *settings.tokens]
    for index, grant in enumerate(settings.grants):
        for position, identity in enumerate(grant.who):
            kind, _, name = identity.partition(":")
            if kind == "token" and name not in known:
                detail = f"`tokens` has no entry of that name.{suggest(name, known)}"
                yield placer(("grants", index, "who", position), f'Unknown token "{name}"', detail)


def _stacks_before(stack: StackSettings) -> Iterator[tuple[Place, str]]:
    for position, wanted in enumerate(stack.depends_on):
        yield ("depends_on", position), wanted
    for position, wanted in enumerate(stack.after.stacks if stack.after else ()):
        yield ("after", "stacks", position), wanted


def _globs(stack: StackSettings) -> tuple[object, ...]:
    """Entries that discover different things may build their names in the same way."""
    return (stack.source, stack.path, stack.discover, stack.discover_var_files) * stack.discovers


def _shares_local_state(stack: StackSettings, settings: Settings) -> bool:
    source = settings.sources.get(stack.source)
    may_be_in_place = source and source.directory and source.in_place is not False
    texts = [stack.workspace, *stack.backend_config.values()]
    is_varied = any(isinstance(text, str) and placeholders_in(text) for text in texts)
    return bool(
        stack.discover_var_files and may_be_in_place and not (is_varied or settings.database)
    )


def _entries_for(wanted: str, entries: Mapping[str, int]) -> list[str]:
    """The entries of `stacks` that do or may come to have a stack by that name or glob."""
    templates = [name for name in entries if placeholders_in(name)]
    return matching(wanted, entries) or [
        name for name in templates if matching(name, [fill_all(wanted, "x").replace("*", "x")])
    ]
