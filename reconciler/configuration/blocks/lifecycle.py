"""The `lifecycle` block of a resource or data source."""

from __future__ import annotations

from collections.abc import Sequence

from reconciler.configuration.blocks.arguments import Arguments
from reconciler.configuration.blocks.traversals import (
    VALUE_ROOTS,
    address,
    constant_path,
    traversal,
)
from reconciler.configuration.model import Lifecycle, ReplaceTrigger
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import Mode
from reconciler.language.body import Block, Expression
from reconciler.language.diagnostics import AttributePath, Range, error
from reconciler.language.static import as_keyword, as_string_literal, as_traversal

_MANAGED_ONLY = (
    "create_before_destroy",
    "prevent_destroy",
    "destroy",
    "ignore_changes",
    "replace_triggered_by",
)
_ARGUMENTS = (*_MANAGED_ONLY, "enabled")
_BLOCKS = {"precondition": 0, "postcondition": 0, "action_trigger": 0}


def read_lifecycle(
    block: Block, mode: Mode, problems: Problems
) -> tuple[Lifecycle, Expression | None]:
    """The settings, and the expression of `enabled`."""
    arguments = Arguments.of(block, _ARGUMENTS, _BLOCKS, problems)
    for trigger in arguments.every("action_trigger"):
        problems.unsupported("Action triggers", trigger.range)
    for name, attribute in arguments.attributes.items():
        if mode is not Mode.MANAGED and name in _MANAGED_ONLY:
            detail = f'"{name}" is for resource blocks only.'
            problems.error(f"Invalid {mode} resource lifecycle argument", detail, attribute.range)
    if arguments.flag("destroy") is False:
        instead = "Use prevent_destroy to keep the object, or a removed block to forget it."
        where = arguments.attributes["destroy"].range
        problems.unsupported("Resources with destroy = false", where, instead)
    protection = arguments.expression("prevent_destroy")
    varies = protection is not None and bool(protection.references or protection.calls)
    ignored = arguments.expression("ignore_changes")
    ignore_all = ignored is not None and as_keyword(ignored) == "all"
    triggers = []
    for item in arguments.items("replace_triggered_by"):
        with problems:
            triggers.append(_trigger(item))
    lifecycle = Lifecycle(
        create_before_destroy=arguments.flag("create_before_destroy"),
        prevent_destroy=not varies and bool(arguments.flag("prevent_destroy")),
        prevent_destroy_if=protection if varies else None,
        ignore_all=ignore_all,
        ignore_changes=() if ignore_all else _ignored_paths(arguments),
        replace_triggered_by=triggers,
        preconditions=arguments.conditions("precondition"),
        postconditions=arguments.conditions("postcondition"),
    )
    return lifecycle, arguments.expression("enabled")


def _ignored_paths(arguments: Arguments) -> Sequence[tuple[AttributePath, Range]]:
    paths = []
    for item in arguments.items("ignore_changes"):
        with arguments.problems:
            if as_string_literal(item) == "*":
                detail = "To ignore every change, write ignore_changes = all."
                raise error("Invalid ignore_changes wildcard", detail, item.range)
            steps = traversal(item, arguments.problems)
            paths.append((constant_path(steps, item.range), item.range))
    return paths


def _trigger(item: Expression) -> ReplaceTrigger:
    summary = "Invalid replace_triggered_by expression"
    steps = as_traversal(item)
    found = address(steps, item.range) if steps and steps[0] not in VALUE_ROOTS else None
    if not found or found.modules or not found.resource or found.resource[0] is not Mode.MANAGED:
        raise error(
            summary,
            "Only a resource of this module, an instance or an attribute can be a trigger. For "
            "any other value, put it in the input of a terraform_data resource, and use that "
            "resource as the trigger.",
            item.range,
        )
    for reference in found.key.references if found.key else ():
        if reference.subject not in ("count.index", "each.key"):
            raise error(
                summary,
                "The index of a trigger can refer only to count.index or each.key.",
                item.range,
            )
    _, type_name, name = found.resource
    path = constant_path(found.rest, item.range)
    return ReplaceTrigger(range=item.range, type=type_name, name=name, key=found.key, path=path)
