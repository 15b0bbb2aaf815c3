"""`plan`, `apply`, `destroy` and `import`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reconciler.cli.access import Access
from reconciler.cli.flags import (
    TerraformCommand,
    current_flags,
    kept,
    lock_options,
    parallelism_option,
    reason_option,
    stack_options,
    together,
)
from reconciler.cli.output.progress import (
    REMINDER_SECONDS,
    TextView,
    View,
    observing,
    span_text,
    ticking,
)
from reconciler.cli.output.terminal import FAINT, Terminal
from reconciler.cli.session import Session, open_session
from reconciler.cli.terraform.plan_flags import (
    SETTLED_BY_PLAN,
    mode_options,
    options_from,
    plan_options,
)
from reconciler.configuration.inputs import given_values
from reconciler.configuration.overrides import is_override
from reconciler.engine.events import Observer
from reconciler.engine.plan import ApplyResult, Plan, PlanMode, PlanOptions
from reconciler.engine.planning.recovery import UnsettledError
from reconciler.engine.stack import Stack
from reconciler.language.address_parsing import parse_instance, parse_target
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import DiagnosticError, SourceFile, error, warning
from reconciler.language.values import identical, unmark_deep
from reconciler.reports.state_text import learn_secrets
from reconciler.reports.summary import has_changes
from reconciler.system.file_names import is_module_file

if TYPE_CHECKING:
    from reconciler.cli.daemon_stack.run import CommandRun

CHANGES_PRESENT = 2
_TARGETED = warning(
    "Resource targeting is in effect",
    "This plan may leave out changes that the configuration calls for. Plan again without "
    "--target or --exclude to see them.",
)
_QUESTIONS = {
    PlanMode.NORMAL: "Do you want to perform these actions{where}?",
    PlanMode.DESTROY: "Do you really want to destroy all of these{where}? There is no undo.",
    PlanMode.REFRESH_ONLY: "Do you want to record these changes in the state{where}?",
    PlanMode.IMPORT: "Do you want to import this object{where}?",
}

_unsettled_option = click.option(
    "--accept-unsettled",
    is_flag=True,
    help="Forget the creates whose outcome is unknown after a crash.",
)
_apply_options = together(
    click.option("--auto-approve", is_flag=True, help="Do not ask before making changes."),
    _unsettled_option,
    reason_option,
)


@click.command(cls=TerraformCommand)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Save the plan here.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if there are changes.")
@click.option(
    "--generate-config-out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write resource blocks to this new file, for the import blocks that have none.",
)
@kept("--url", "Have this daemon preview the commit, for --stack.", metavar="URL")
@kept("--token", "Your token for --url. It is safer to set RECONCILER_TOKEN.", metavar="TOKEN")
@mode_options
@plan_options
def plan(
    out: Path | None,
    detailed_exitcode: bool,
    generate_config_out: Path | None,
    as_json: bool,
    **how: Any,
) -> int:
    """Show the changes that the configuration calls for. Locks nothing and changes nothing."""
    flags = current_flags()
    if flags.url is not None:
        from reconciler.cli.daemon.previews import plan_remotely

        return CHANGES_PRESENT if plan_remotely(flags) and detailed_exitcode else 0
    if flags.token is not None:
        raise error(
            "--token needs --url", "The token is sent to the daemon that previews the commit."
        )
    with _working(Access.PREVIEW, as_json) as (session, view):
        options, run = options_from(**how), _command_run(session, is_preview=out is None)
        if generate_config_out is not None:
            _generate_configuration(session, view, options, generate_config_out)
        planned = _plan(session, run, options)
        if out is not None:
            session.engine.save_plan(planned, session.flags.directory / out)
        _show(view, planned)
        if run:
            view.note(run.verdict_text(planned))
        if out is not None and not as_json:
            view.note(f'Saved the plan to {out}. Give that file to "reconciler apply".')
        return CHANGES_PRESENT if detailed_exitcode and has_changes(planned) else 0


@click.command(cls=TerraformCommand)
@click.argument("plan_file", required=False, type=click.Path(path_type=Path))
@_apply_options
@mode_options
@plan_options
def apply(plan_file: Path | None, **how: Any) -> None:
    """Plan, ask, and make the changes. Given a saved plan, make exactly those."""
    _plan_and_apply(plan_file, **how)


@click.command(cls=TerraformCommand)
@_apply_options
@plan_options
def destroy(**how: Any) -> None:
    """Destroy all managed objects."""
    _plan_and_apply(None, destroy=True, **how)


@click.command("import", cls=TerraformCommand)
@click.argument("address")
@click.argument("import_id", metavar="ID")
@_unsettled_option
@parallelism_option
@lock_options
@reason_option
@stack_options
def import_object(address: str, import_id: str, accept_unsettled: bool) -> None:
    """Store an existing object at the address of a resource block, which may still be empty."""
    instance = parse_instance(address)
    if instance.mode is not Mode.MANAGED:
        raise error(f"{instance} cannot be imported", "Name an instance of a managed resource.")
    if not import_id or import_id.encode(errors="replace").decode() != import_id:
        raise error("Invalid import id", "The id must be valid UTF-8, and must not be empty.")
    targets = (parse_target(address),)
    options = PlanOptions(mode=PlanMode.IMPORT, targets=targets, import_id=import_id, refresh=False)
    with _working(Access.WRITE, as_json=False) as (session, view):
        run = _writing_run(session, accept_unsettled)
        planned = _plan_past_unsettled(session, view, run, options, accept_unsettled)
        view.diagnostics(planned.warnings)
        if hold := run.review(planned) if run else "":
            view.plan(planned)
            _announce_hold(session, view, hold, auto_approve=False)
            _confirm(session, planned)
        _carry_out(session, view, run, planned, f"import {instance}", confirmed=bool(hold))


def _generate_configuration(session: Session, view: View, options: PlanOptions, name: Path) -> None:
    engine, path = session.engine, session.flags.directory / name
    if options.mode is not PlanMode.NORMAL:
        detail = f"Use either --{options.mode.value} or --generate-config-out, not both."
        raise error("Incompatible flags", detail)
    if os.path.lexists(path):
        raise error(f"{name} exists already", "Generated configuration goes into a new file.")
    if path.suffix == ".json" or is_override(path.name):
        raise error(f"Cannot generate {name}", "Name a plain file in native syntax, like new.tf.")
    with session.stoppable():
        text = engine.generate_configuration()
    if not text:
        return
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    view.note(f"Wrote the missing resource blocks to {name}. Review them before you apply.")
    if path.parent.resolve() != engine.stack.directory or not is_module_file(path.name):
        engine.generated = SourceFile(str(path), text)


def _plan_and_apply(
    plan_file: Path | None, auto_approve: bool, accept_unsettled: bool, as_json: bool, **how: Any
) -> None:
    with _working(Access.WRITE, as_json) as (session, view):
        options, run = options_from(**how), _writing_run(session, accept_unsettled)
        if plan_file is not None:
            planned = _saved_plan(session, run, plan_file)
        else:
            planned = _plan_past_unsettled(session, view, run, options, accept_unsettled)
            _show(view, planned)
        if hold := run.review(planned) if run else "":
            if plan_file is not None:
                _show(view, planned)
            _announce_hold(session, view, hold, auto_approve)
        is_unreviewed = plan_file is None and has_changes(planned)
        if confirmed := bool(hold) or (is_unreviewed and not auto_approve):
            _confirm(session, planned)
        elif is_unreviewed and not as_json:
            session.terminal.say()
        command = _command_text(session, planned, plan_file)
        _carry_out(session, view, run, planned, command, confirmed)


def _writing_run(session: Session, accept_unsettled: bool) -> CommandRun | None:
    session.require_lock()
    if run := _command_run(session):
        run.require_open(accept_unsettled)
    return run


def _plan_past_unsettled(
    session: Session, view: View, run: CommandRun | None, options: PlanOptions, accept: bool
) -> Plan:
    try:
        return _plan(session, run, options)
    except UnsettledError as stop:
        if not accept:
            raise
        _forget_creates(session, view, stop)
        return _plan(session, run, options)


def _carry_out(
    session: Session,
    view: View,
    run: CommandRun | None,
    planned: Plan,
    command: str,
    confirmed: bool,
) -> None:
    if run is None:
        _apply(session, view, planned, partial(session.engine.apply, planned))
        return
    with run.applying(planned, command, confirmed) as apply:
        _apply(session, view, planned, apply)


def _command_run(session: Session, is_preview: bool = False) -> CommandRun | None:
    if session.daemon_stack is None:
        return None
    from reconciler.cli.daemon_stack.run import CommandRun

    return CommandRun(session.daemon_stack, session.engine, is_preview)


def _command_text(session: Session, planned: Plan, plan_file: Path | None) -> str:
    """Describes the command for the history, without variables' values, which may be secret."""
    options, flags = planned.options, session.flags
    words = ["apply", *([] if options.mode is PlanMode.NORMAL else [f"--{options.mode.value}"])]
    words += [f"--target={target}" for target in options.targets]
    words += [f"--exclude={target}" for target in options.excludes]
    words += [f"--replace={address}" for address in options.replace]
    words += [f"--var={name}=..." for name in options.variables]
    words += [f"--var-file={name}" for name in flags.var_file]
    return " ".join([*words, str(plan_file)] if plan_file else words)


def _announce_hold(session: Session, view: View, hold: str, auto_approve: bool) -> None:
    """Raises unless a person can approve the plan at the prompt."""
    if auto_approve or not session.can_ask:
        raise error(
            "The policy holds this plan",
            f"{hold}\nTo approve it at a prompt, run the command on a terminal without "
            "--auto-approve. Nothing was changed.",
        )
    view.note(f"The policy holds this plan. A yes counts as your approval.\n{hold}")


def _forget_creates(session: Session, view: View, stop: UnsettledError) -> None:
    session.engine.accept_unsettled(stop.creates)
    addresses = map(session.engine.secrets.redact_keys, stop.creates.values())
    view.note("\n".join(f"Forgot the interrupted create of {each}." for each in addresses))


@contextmanager
def _working(access: Access, as_json: bool) -> Iterator[tuple[Session, View]]:
    flags = current_flags()
    terminal = Terminal(flags.no_color, flags.compact_warnings)
    view: View = TextView(terminal)
    if as_json:
        from reconciler.cli.output.json_ui import MachineView

        view = MachineView(terminal)
    flags.reporter = view.diagnostics
    with open_session(access, asks=not as_json) as session:
        terminal.hide_keys = session.terminal.hide_keys
        yield session, view


def _plan(session: Session, run: CommandRun | None, options: PlanOptions) -> Plan:
    start = time.monotonic()

    def remind() -> None:
        if sys.stderr.isatty() and not session.asking:
            elapsed = span_text(time.monotonic() - start)
            session.terminal.say(f"Still planning... [{elapsed} elapsed]", FAINT, err=True)

    try:
        with session.stoppable(), ticking(remind, REMINDER_SECONDS):
            allow_empty = options.mode is PlanMode.DESTROY or bool(run and run.may_be_empty)
            return session.engine.plan(run.options(options) if run else options, allow_empty)
    finally:
        if session.interrupted:
            raise KeyboardInterrupt


def _show(view: View, planned: Plan) -> None:
    view.plan(planned)
    warnings = [*planned.warnings, *([_TARGETED] if planned.options.is_targeted else [])]
    view.diagnostics([*map(planned.secrets.clean, warnings)])


def _saved_plan(session: Session, run: CommandRun | None, path: Path) -> Plan:
    if clash := [name for name in session.flags.given if name in SETTLED_BY_PLAN]:
        raise error(
            f"The flag --{clash[0]} cannot be used with a saved plan",
            'A saved plan is applied as it was made. Give the flag to "reconciler plan".',
        )
    saved = session.engine.load_plan(session.flags.directory / path)
    if not {"var", "var-file"}.isdisjoint(session.flags.given):
        _require_planned_values(session.engine.stack, saved)
    return run.plan_again(saved, partial(_plan, session, run)) if run else saved


def _require_planned_values(stack: Stack, saved: Plan) -> None:
    """Variables may be given again, since the plan's key and ephemeral values are not in it."""
    module = saved.configuration.root.module
    for name, value in given_values(module, stack.directory, stack.inputs).items():
        planned = saved.variables.get(name)
        if planned is not None and not identical(unmark_deep(planned), unmark_deep(value)):
            raise error(
                f'The saved plan has another value for the variable "{name}"',
                'A saved plan is applied as it was made. Give the value to "reconciler plan".',
            )


def _confirm(session: Session, planned: Plan) -> None:
    if not session.can_ask:
        raise error(
            "These changes need approval, and there is nobody to ask",
            "Run the command on a terminal, pass --auto-approve, or apply a plan that was saved "
            'with "reconciler plan --out FILE". Nothing was changed.',
        )
    workspace = session.engine.stack.workspace
    where = "" if workspace == "default" else f' in workspace "{workspace}"'
    question = _QUESTIONS[planned.options.mode].format(where=where)
    if session.terminal.ask(question, "Only 'yes' will be accepted.").strip() != "yes":
        raise error("Cancelled", "Nothing was changed.")


def _apply(
    session: Session, view: View, planned: Plan, apply: Callable[[Observer], ApplyResult]
) -> None:
    with session.stoppable(), observing(view) as observer:
        result = apply(observer)
    diagnostics = list(result.diagnostics)
    if result.interrupted:
        detail = "What was done is recorded in the state. Apply again to do the rest."
        diagnostics += error("The apply was interrupted", detail).diagnostics
    if result.failed or result.interrupted:
        raise DiagnosticError(*diagnostics)
    state = result.snapshot.state
    secrets = learn_secrets(state, session.engine.secrets) if state.outputs else planned.secrets
    view.diagnostics([*map(secrets.clean, diagnostics)])
    view.applied(planned, state.outputs, secrets)
