"""The flags that say what to plan, and the options that they stand for."""

from __future__ import annotations

import re

import click

from reconciler.cli.flags import (
    current_flags,
    json_option,
    lock_options,
    parallelism_option,
    stack_options,
    switch,
    together,
)
from reconciler.engine.plan import PlanMode, PlanOptions, RefreshScope
from reconciler.language.address_parsing import parse_instance, parse_target
from reconciler.language.addresses import Mode, Target
from reconciler.language.diagnostics import DiagnosticError, Range, error
from reconciler.language.parsing import read_source

_SELECTING = ("target", "target-file", "exclude", "exclude-file")
SETTLED_BY_PLAN = ("destroy", "refresh-only", "refresh", "minimal-refresh", "replace", *_SELECTING)

mode_options = together(
    click.option("--destroy", is_flag=True, help="Destroy all managed objects."),
    click.option(
        "--refresh-only",
        is_flag=True,
        help="Only update the state to match changes that were made outside.",
    ),
    click.option("--replace", multiple=True, metavar="ADDRESS", help="Replace this object."),
)
plan_options = together(
    click.option(
        "--target",
        multiple=True,
        metavar="ADDRESS",
        help="Plan only this address and what it depends on.",
    ),
    click.option(
        "--exclude",
        multiple=True,
        metavar="ADDRESS",
        help="Leave out this address and what depends on it.",
    ),
    click.option(
        "--target-file",
        multiple=True,
        metavar="FILE",
        help="Read targets from this file, one on each line.",
    ),
    click.option(
        "--exclude-file",
        multiple=True,
        metavar="FILE",
        help="Read exclusions from this file, one on each line.",
    ),
    switch("--refresh", "If false, trust the state and read no object."),
    click.option("--minimal-refresh", is_flag=True, help="Read only what the changes depend on."),
    json_option,
    parallelism_option,
    lock_options,
    stack_options,
)


def options_from(
    target: tuple[str, ...],
    target_file: tuple[str, ...],
    exclude: tuple[str, ...],
    exclude_file: tuple[str, ...],
    refresh: bool,
    minimal_refresh: bool,
    destroy: bool,
    refresh_only: bool = False,
    replace: tuple[str, ...] = (),
) -> PlanOptions:
    chosen = {"--destroy": destroy, "--refresh-only": refresh_only, "--replace": replace}
    clash = [name for name, value in chosen.items() if value]
    if refresh_only and not refresh:
        clash.append("--refresh=false")
    if minimal_refresh and (refresh_only or not refresh):
        clash = ["--minimal-refresh", "--refresh-only" if refresh_only else "--refresh=false"]
    if len(clash) > 1:
        raise error("Incompatible flags", f"Use either {clash[0]} or {clash[1]}, not both.")
    if (target or target_file) and (exclude or exclude_file):
        raise error("Incompatible flags", "Use either --target or --exclude, not both.")
    targets = _addresses(target, target_file)
    if target_file and not targets:
        detail = f"{target_file[0]} has no address, and a plan without targets covers everything."
        raise error("Nothing is targeted", detail)
    replaced = tuple(map(parse_instance, replace))
    if any(address.mode is not Mode.MANAGED for address in replaced):
        raise error("Invalid --replace flag", "Only a managed resource can be replaced.")
    mode = PlanMode.REFRESH_ONLY if refresh_only else PlanMode.NORMAL
    return PlanOptions(
        mode=PlanMode.DESTROY if destroy else mode,
        targets=targets,
        excludes=_addresses(exclude, exclude_file),
        replace=replaced,
        refresh=refresh,
        refresh_scope=RefreshScope.MINIMAL if minimal_refresh else RefreshScope.ALL,
    )


def _addresses(given: tuple[str, ...], files: tuple[str, ...]) -> tuple[Target, ...]:
    """A file has an address on each line, apart from empty lines and comments."""
    found = [*map(parse_target, given)]
    directory = current_flags().directory
    for name in files:
        file = read_source(directory / name, name)
        for line in re.finditer(r"^[ \t]*([^#\s].*?)[ \t\r]*$", file.text, re.MULTILINE):
            try:
                found.append(parse_target(line[1]))
            except DiagnosticError as failure:
                where = Range(file, *line.span(1))
                raise DiagnosticError(*[each.at(where) for each in failure.diagnostics]) from None
    return tuple(found)
