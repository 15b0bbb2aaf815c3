"""`workspace`: several states for one configuration, selected as Terraform selects them."""

from __future__ import annotations

import os

import click

from reconciler.cli import locations
from reconciler.cli.access import Access
from reconciler.cli.flags import Flags, TerraformGroup, chdir_option, lock_options, stack_options
from reconciler.cli.session import open_session
from reconciler.language.diagnostics import error, suggest
from reconciler.reports.lines import printable
from reconciler.system.file_names import workspace_selection_file


@click.group(cls=TerraformGroup)
@chdir_option
def workspace() -> None:
    """Keep several states for one configuration. TF_WORKSPACE overrides the selection."""


@workspace.command("list")
@stack_options
def list_workspaces() -> None:
    """List the backend's workspaces, with a star at the selected one."""
    with open_session(Access.READ, asks=False) as session:
        for name in session.engine.store().backend.workspaces():
            star = "*" if name == session.engine.stack.workspace else " "
            session.terminal.say(f"{star} {printable(name)}")


@workspace.command()
@stack_options
def show() -> None:
    """Show the selected workspace."""
    with open_session(Access.READ, asks=False) as session:
        session.terminal.say(session.engine.stack.workspace)


@workspace.command()
@click.argument("name")
@lock_options
@stack_options
@click.pass_obj
def new(flags: Flags, name: str) -> None:
    """Make a workspace with an empty state, and select it."""
    _switch(flags, name, may_exist=False, may_create=True)


@workspace.command()
@click.argument("name")
@click.option("--or-create", is_flag=True, help="Create the workspace if it does not exist.")
@lock_options
@stack_options
@click.pass_obj
def select(flags: Flags, name: str, or_create: bool) -> None:
    """Select a workspace for the commands that follow."""
    _switch(flags, name, may_exist=True, may_create=or_create)


def _switch(flags: Flags, name: str, may_exist: bool, may_create: bool) -> None:
    if flags.stack is not None:
        raise error(
            "A daemon's stack has one workspace",
            "To change it, set the stack's `workspace` in the daemon's settings.",
        )
    if os.environ.get("TF_WORKSPACE", "") not in ("", name):
        raise error("TF_WORKSPACE overrides the selection", "Unset it, or set it to this name.")
    with open_session(Access.WRITE, workspace=locations.checked_workspace(name)) as session:
        known = session.engine.store().backend.workspaces()
        if name in known and not may_exist:
            raise error(f'The workspace "{name}" exists', 'Use "reconciler workspace select".')
        if name not in known:
            if not may_create:
                advice = f'Create it with "reconciler workspace new".{suggest(name, known)}'
                raise error(f'There is no workspace "{name}"', advice)
            with session.lock_state("workspace new") as edit:
                edit.create_state()
                session.commit(edit, "workspace new", f"Created the workspace {name}")
        selection = workspace_selection_file(flags.directory, os.environ)
        selection.parent.mkdir(parents=True, exist_ok=True)
        selection.write_text(name, "utf-8")
        done = "Switched to" if name in known else "Created and switched to"
        session.terminal.say(f'{done} workspace "{name}".')
