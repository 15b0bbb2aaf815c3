"""`state`: looks at stored objects, and moves or drops them together with their records."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping

import click
from msgspec import structs

from reconciler.cli.access import Access
from reconciler.cli.flags import (
    TerraformGroup,
    chdir_option,
    lock_options,
    reason_option,
    stack_options,
)
from reconciler.cli.output.terminal import write
from reconciler.cli.session import open_session
from reconciler.language.address_parsing import parse_instance, parse_target
from reconciler.language.addresses import InstanceAddress, Target
from reconciler.language.diagnostics import DiagnosticError, error, suggest
from reconciler.reports.lines import counted, printable
from reconciler.reports.state_text import learn_secrets, object_lines
from reconciler.state import pushing
from reconciler.state.format import encode_state
from reconciler.state.model import ObjectKey, State
from reconciler.state.transaction import Transaction

_dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be done.")


@click.group(cls=TerraformGroup)
@chdir_option
def state() -> None:
    """List, show, move and remove stored objects. No real object is touched."""


@state.command("list")
@click.argument("addresses", nargs=-1)
@click.option("--id", "wanted_id", metavar="ID", help="List only the objects with this id.")
@stack_options
def list_objects(addresses: tuple[str, ...], wanted_id: str | None) -> None:
    """List all objects, or those of some resources or modules."""
    with open_session(Access.READ, asks=False) as session:
        stored = session.engine.store().read().state
    keys = _matching(stored, addresses) if addresses else stored.objects
    chosen = [key for key in keys if wanted_id in (None, stored.objects[key].attributes.get("id"))]
    write("".join([f"{printable(str(address))}\n" for address in _addresses(chosen)]))


@state.command()
@click.argument("address")
@stack_options
def show(address: str) -> None:
    """Show one object's attributes."""
    key = ObjectKey(parse_instance(address))
    with open_session(Access.READ, asks=False) as session:
        engine = session.engine
        stored = engine.store().read().state
        typed = [c for c in engine.stored_values() if c.key == key] if key in stored.objects else []
        if not typed:
            raise not_in_state(address, stored)
        secrets = learn_secrets(stored, engine.secrets)
        session.terminal.lines(object_lines(typed[0], stored.objects[key].tainted, secrets))


@state.command()
@stack_options
def pull() -> None:
    """Print the state file, secrets included."""
    with open_session(Access.READ, asks=False) as session:
        stored = session.engine.store().read().state
    if stored.lineage:
        write(encode_state(stored).decode())
    else:
        click.echo("There is no state.", err=True)


@state.command()
@click.argument("path", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--force", is_flag=True, help="Push the state even if it is older or unrelated.")
@lock_options
@reason_option
@stack_options
def push(path: str, force: bool) -> None:
    """Replace the state with a file's, or with standard input if PATH is "-"."""
    with open_session(Access.WRITE, asks=False) as session:
        is_piped, say = path == "-", session.terminal.say
        data = (
            sys.stdin.buffer.read() if is_piped else (session.flags.directory / path).read_bytes()
        )
        name = "standard input" if is_piped else path
        pushed = pushing.read_pushed(data, name, session.engine.store().codec)
        with session.lock_state("state push") as edit:
            current = edit.snapshot.state
            if not force:
                pushing.check_successor(pushed, current)
            if current.lineage and pushing.is_same(pushed, current):
                say("The stored state is the same already.")
                return
            learn_secrets(pushed, learn_secrets(current, session.engine.secrets))
            lost = ", ".join(map(str, pushing.forgotten(pushed, current)))
            summary = f"Pushed a state with {counted(len(pushed.objects), 'object')}"
            summary += f", and forgot {lost}" if lost else ""
            command = "state push --force" if force else "state push"
            with session.recording(command, summary, current), session.stoppable():
                edit.overwrite(pushed, pushing.records_after(pushed, edit.snapshot))
        say(printable(f"{summary}."))
        if session.daemon_stack and current.lineage not in ("", pushed.lineage):
            accept = f"reconciler resume --accept {session.daemon_stack.name}"
            say(f"It has another lineage, so the stack is stalled until you run `{accept}`.")


@state.command()
@click.argument("addresses", nargs=-1, required=True)
@_dry_run_option
@lock_options
@reason_option
@stack_options
def rm(addresses: tuple[str, ...], dry_run: bool) -> None:
    """Forget objects without destroying them. Their destroy-time provisioners never run."""
    with open_session(Access.READ if dry_run else Access.WRITE, asks=False) as session:
        if dry_run:
            keys = _matching(session.engine.store().read().state, addresses)
        else:
            with session.lock_state("state rm") as edit:
                keys = _matching(edit.snapshot.state, addresses)
                for key in keys:
                    edit.put(key, None, None)
                session.commit(edit, "state rm", f"Forgot {', '.join(map(str, _addresses(keys)))}")
        for address in _addresses(keys):
            session.terminal.say(printable(f"{'Would remove' if dry_run else 'Removed'} {address}"))


@state.command()
@click.argument("source")
@click.argument("destination")
@_dry_run_option
@lock_options
@reason_option
@stack_options
def mv(source: str, destination: str, dry_run: bool) -> None:
    """Give an object, a resource or a module another address."""
    with open_session(Access.READ if dry_run else Access.WRITE, asks=False) as session:
        if dry_run:
            moves = _moves(session.engine.store().read().state, source, destination)
        else:
            with session.lock_state("state mv") as edit:
                moves = _moves(edit.snapshot.state, source, destination)
                _move(edit, moves)
                pairs = ", ".join(f"{old} to {new}" for old, new in moves.items())
                session.commit(edit, "state mv", f"Moved {pairs}")
        for old, new in moves.items():
            session.terminal.say(
                printable(f"{'Would move' if dry_run else 'Moved'} {old} to {new}")
            )


def not_in_state(address: str, stored: State) -> DiagnosticError:
    near = suggest(address, map(str, _addresses(stored.objects)))
    known = counted(len(stored.objects), "object")
    return error(f"The state has no {address}", f'"reconciler state list" shows its {known}.{near}')


def _addresses(keys: Iterable[ObjectKey]) -> list[InstanceAddress]:
    return sorted({key.address for key in keys}, key=lambda address: address.order)


def _selects(target: Target, address: InstanceAddress) -> bool:
    """Unlike in `--target`, only the last step stands for all of its instances."""
    exact = target.module if target.resource else target.module[:-1]
    return address.module[: len(exact)] == exact and target.contains(address)


def _matching(stored: State, addresses: Iterable[str]) -> list[ObjectKey]:
    found: dict[ObjectKey, None] = {}
    for text in addresses:
        target = parse_target(text)
        keys = [key for key in stored.objects if _selects(target, key.address)]
        if not keys:
            raise not_in_state(text, stored)
        found |= dict.fromkeys(keys)
    return list(found)


def _moves(stored: State, source: str, destination: str) -> dict[InstanceAddress, InstanceAddress]:
    if destination.encode(errors="replace").decode() != destination:
        raise error("Invalid destination", "It is not valid UTF-8.")
    old, new = parse_target(source), parse_target(destination)
    addresses = _addresses(_matching(stored, [source]))
    if old.resource is None:
        if new.resource is not None:
            raise error("Invalid destination", "A module can only be moved to a module's address.")
        moves = _module_moves(old, new, addresses)
    else:
        new = new._replace(resource=new.resource or old.resource)
        moves = _resource_moves(old, new, addresses)
    if not moves:
        raise not_in_state(source, stored)
    # Instances do not slip in beside those of another resource unless a key asks for that.
    whole = new.resource is not None and old.key is None and new.key is None
    arriving = set(moves.values())
    for address in _addresses(stored.objects):
        if address in arriving or (whole and _selects(new, address)):
            raise error(
                "The destination address is in use",
                f'The state already has {address}. Move it away, or drop it with "state rm".',
            )
    return moves


def _module_moves(
    old: Target, new: Target, addresses: Iterable[InstanceAddress]
) -> dict[InstanceAddress, InstanceAddress]:
    depth = len(old.module)
    keep_keys = old.module[-1].key is None and new.module[-1].key is None
    moves = {}
    for address in addresses:
        step = address.module[depth - 1]
        if keep_keys or step == old.module[-1]:
            last = new.module[-1]._replace(key=step.key) if keep_keys else new.module[-1]
            module = (*new.module[:-1], last, *address.module[depth:])
            moves[address] = address._replace(module=module)
    return moves


def _resource_moves(
    old: Target, new: Target, addresses: Iterable[InstanceAddress]
) -> dict[InstanceAddress, InstanceAddress]:
    assert old.resource is not None and new.resource is not None
    if old.resource[:2] != new.resource[:2]:
        raise error("Invalid destination", f"{old} and {new} are not of the same resource type.")
    keep_keys = old.key is None and new.key is None
    return {
        address: InstanceAddress(new.module, *new.resource, address.key if keep_keys else new.key)
        for address in addresses
        if keep_keys or address.key == old.key
    }


def _move(edit: Transaction, moves: Mapping[InstanceAddress, InstanceAddress]) -> None:
    """Dependencies follow too: they order a destroy once the blocks are gone."""
    objects, records = edit.snapshot.state.objects, edit.snapshot.records.objects
    successors: dict[str, set[str]] = {old.block: set() for old in moves}
    for key in objects:
        if key.address.block in successors:
            successors[key.address.block].add(moves.get(key.address, key.address).block)
    for key, stored in objects.items():
        address = moves.get(key.address, key.address)
        if key.address in moves:
            edit.put(key, None, None)
        elif successors.keys().isdisjoint(stored.dependencies):
            continue
        needed = {new for old in stored.dependencies for new in successors.get(old, [old])}
        updated = structs.replace(stored, dependencies=tuple(sorted(needed - {address.block})))
        edit.put(ObjectKey(address, key.deposed), updated, records.get(key))
