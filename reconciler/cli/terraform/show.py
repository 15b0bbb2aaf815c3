"""`show`, `output` and `graph`: commands that only read."""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path

import click

from reconciler.cli.access import Access
from reconciler.cli.flags import TerraformCommand, json_option, stack_options
from reconciler.cli.output.terminal import write
from reconciler.cli.session import open_session
from reconciler.language.diagnostics import error, suggest, warning
from reconciler.language.plain import to_plain
from reconciler.language.types import PRIMITIVES
from reconciler.language.values import Value, type_of
from reconciler.reports.json_state import outputs_json, state_json
from reconciler.reports.plan_text import plan_lines
from reconciler.reports.state_text import learn_secrets, output_lines, state_lines
from reconciler.reports.values import scalar_text, value_text


@click.command(cls=TerraformCommand)
@click.argument("plan_file", required=False, type=click.Path(path_type=Path))
@json_option
@stack_options
def show(plan_file: Path | None, as_json: bool) -> None:
    """Show the state, or a saved plan. The JSON forms hold sensitive values in the clear."""
    with open_session(Access.READ, asks=not as_json) as session:
        engine, terminal = session.engine, session.terminal
        if plan_file is not None:
            plan = engine.load_plan(session.flags.directory / plan_file)
            if as_json:
                from reconciler.reports.json_plan import plan_json

                terminal.json(plan_json(plan))
            else:
                terminal.lines(plan_lines(plan))
            return
        state = engine.store().read().state
        objects = engine.stored_values() if state.objects else ()
        if as_json:
            terminal.json(state_json(state, objects))
        else:
            terminal.lines(state_lines(state, objects, learn_secrets(state, engine.secrets)))


@click.command(cls=TerraformCommand)
@click.argument("name", required=False)
@json_option
@click.option("--raw", is_flag=True, help="Print one string, number or bool without quotes.")
@stack_options
def output(name: str | None, as_json: bool, raw: bool) -> None:
    """Show the root module's outputs. A sensitive one shows if it is named, and with --json."""
    if raw and (as_json or name is None):
        raise click.UsageError("--raw takes the name of one output, and no --json.")
    with open_session(Access.READ, asks=False) as session:
        terminal = session.terminal
        state = session.engine.store().read().state
        if name is not None:
            if name not in state.outputs:
                raise error(
                    f'Output "{name}" not found',
                    "The state has no such output. A new one appears there after an apply."
                    + suggest(name, state.outputs),
                )
            value = state.outputs[name].value
            if as_json:
                terminal.json(to_plain(value))
            else:
                write(_raw_text(name, value) if raw else f"{value_text(value)}\n")
        elif as_json:
            terminal.json(outputs_json(state), indent=2)
        elif state.outputs:
            terminal.lines(
                output_lines(state.outputs, learn_secrets(state, session.engine.secrets))
            )
        else:
            detail = "The state has no outputs. A new output appears there after an apply."
            terminal.diagnostics([warning("No outputs found", detail)])


def _raw_text(name: str, value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | Decimal):
        return scalar_text(value)
    found = "null" if type_of(value).kind in PRIMITIVES else f"of type {type_of(value)}"
    raise error(
        "Unsupported value for raw output",
        f'--raw takes a string, number or bool, and "{name}" is {found}. Use --json.',
    )


@click.command(cls=TerraformCommand)
@stack_options
def graph() -> None:
    """Print the dependencies between blocks in the DOT language: pipe it to `dot -Tsvg`."""
    with open_session(Access.READ) as session:
        edges = session.engine.graph()
    lines = ["digraph G {", '  rankdir = "RL";', '  node [shape = rect, fontname = "sans-serif"];']
    lines += [f"  {scalar_text(block)};" for block in sorted(edges)]
    for block, needed in sorted(edges.items()):
        lines += [f"  {scalar_text(block)} -> {scalar_text(other)};" for other in sorted(needed)]
    write("\n".join([*lines, "}\n"]))
