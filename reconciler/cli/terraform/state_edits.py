"""`taint`, `untaint`, `force-unlock` and `forget-host-keys`: corrections to what is stored."""

from __future__ import annotations

import click
from msgspec import structs

from reconciler.cli.access import Access
from reconciler.cli.flags import (
    TerraformCommand,
    lock_options,
    reason_option,
    stack_options,
    together,
)
from reconciler.cli.session import open_session
from reconciler.cli.terraform.state import not_in_state
from reconciler.language.address_parsing import parse_instance
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import error
from reconciler.reports.lines import printable
from reconciler.state.model import ObjectKey

_taint_options = together(
    click.argument("address"),
    click.option("--allow-missing", is_flag=True, help="Succeed even if there is no such object."),
    lock_options,
    reason_option,
    stack_options,
)


@click.command(cls=TerraformCommand)
@_taint_options
def taint(address: str, allow_missing: bool) -> None:
    """Mark an object as damaged, so that the next plan replaces it."""
    _set_tainted(address, allow_missing, tainted=True)


@click.command(cls=TerraformCommand)
@_taint_options
def untaint(address: str, allow_missing: bool) -> None:
    """Remove an object's taint, so that the next plan keeps it."""
    _set_tainted(address, allow_missing, tainted=False)


def _set_tainted(address: str, allow_missing: bool, tainted: bool) -> None:
    key = ObjectKey(parse_instance(address))
    if key.address.mode is Mode.DATA:
        raise error("A data source cannot be tainted", "Name an instance of a managed resource.")
    with open_session(Access.WRITE, asks=False) as session:
        command = "taint" if tainted else "untaint"
        with session.lock_state(command) as edit:
            stored = edit.snapshot.state.objects.get(key)
            if stored is None:
                if not allow_missing:
                    raise not_in_state(address, edit.snapshot.state)
                outcome = "is not in the state"
            elif not (tainted or stored.tainted):
                raise error(f"{key} is not tainted")
            else:
                # It is now a person's decision, which the default policy treats differently.
                record = edit.snapshot.records.objects.get(key)
                record = record and structs.replace(
                    record, failed_creation=False, provisioned=None, provisioned_from=()
                )
                edit.put(key, structs.replace(stored, tainted=tainted), record)
                outcome = "has been marked as tainted" if tainted else "is no longer tainted"
                session.commit(edit, command, f"{key} {outcome}")
        session.terminal.say(printable(f"{key} {outcome}."))


@click.command("force-unlock", cls=TerraformCommand)
@click.argument("lock_id")
@click.option("--force", is_flag=True, help="Do not ask first.")
@reason_option
@stack_options
def force_unlock(lock_id: str, force: bool) -> None:
    """Release a lock whose holder is gone. The error about the lock gives its id."""
    danger = "If its holder is still running, two writers can damage the state."
    with open_session(Access.WRITE) as session:
        if not (force or session.can_ask):
            raise error("Releasing a lock needs approval", f"{danger} Pass --force to go ahead.")
        question, hint = "Do you really want to force-unlock?", "Only 'yes' will be accepted."
        if not force and session.terminal.ask(question, f"{danger}\n{hint}").strip() != "yes":
            raise error("Cancelled", "The lock was left as it is.")
        with session.recording("force-unlock", f"Released the lock {lock_id}"):
            session.engine.store().force_unlock(lock_id)
        session.terminal.say("The state has been unlocked.")


@click.command("forget-host-keys", cls=TerraformCommand)
@click.argument("address")
@lock_options
@reason_option
@stack_options
def forget_host_keys(address: str) -> None:
    """Forget the SSH host keys recorded for an object, so that the next one seen is trusted."""
    instance = parse_instance(address)
    with open_session(Access.WRITE, asks=False) as session:
        session.require_lock()
        stored = session.engine.store().read().state
        if all(key.address != instance for key in stored.objects):
            raise not_in_state(address, stored)
        with session.recording("forget-host-keys", f"Forgot the host keys of {instance}", stored):
            session.engine.forget_host_keys(instance)
        session.terminal.say(printable(f"No host keys are recorded for {instance} any more."))
