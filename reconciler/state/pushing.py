"""What `state push` checks before it replaces a state, and which records outlast that."""

from __future__ import annotations

from msgspec import structs

from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import error
from reconciler.state.encryption.codec import Codec
from reconciler.state.encryption.envelope import read_envelope
from reconciler.state.format import decode_state, encode_state
from reconciler.state.model import ObjectKey, Records, Snapshot, State

_FORCE = "Nothing was changed. Pass --force to replace the stored state anyway."


def read_pushed(data: bytes, name: str, codec: Codec) -> State:
    """The file may be in the clear, as `state pull` prints it, or have the stack's key."""
    if not data:
        raise error("There is no state to push", f"{name} is empty.")
    is_encrypted = read_envelope(data, f"the state in {name}") is not None
    return codec.read_state(data, name)[0] if is_encrypted else decode_state(data, name)


def check_successor(pushed: State, current: State) -> None:
    """Refuses what OpenTofu does. Any state may replace one that holds nothing."""
    if not (current.objects or current.outputs):
        return
    if pushed.lineage != current.lineage:
        detail = f'The stored state has the lineage "{current.lineage}", not "{pushed.lineage}".'
        raise error("The pushed state is an unrelated one", f"{detail} {_FORCE}")
    if pushed.serial < current.serial:
        detail = f"Its serial is {pushed.serial}, and the stored state's is {current.serial}."
        raise error("The pushed state is older", f"{detail} {_FORCE}")
    if pushed.serial == current.serial and not is_same(pushed, current):
        detail = (
            f"Both have the serial {current.serial}. If you have edited the state, increase its "
            '"serial".'
        )
        raise error("The pushed state differs, but is not newer", f"{detail} {_FORCE}")


def is_same(pushed: State, current: State) -> bool:
    return encode_state(pushed) == encode_state(current)


def forgotten(pushed: State, current: State) -> list[ObjectKey]:
    """The managed objects that the pushed state lacks, or has another object in place of."""
    return [
        key
        for key, stored in current.objects.items()
        if key.address.mode is Mode.MANAGED
        if (new := pushed.objects.get(key)) is None
        or new.attributes.get("id") != stored.attributes.get("id")
    ]


def records_after(pushed: State, snapshot: Snapshot) -> Records:
    """A record stays with its object. A built-in provider vouches only for what it wrote."""
    old, current = snapshot.records, snapshot.state.objects
    gone = set(forgotten(pushed, snapshot.state))
    kept = {k: record for k, record in old.objects.items() if k in current and k not in gone}
    rewritten = {
        str(stored.provider.provider)
        for key, stored in pushed.objects.items()
        if key not in current or current[key].attributes != stored.attributes
    }
    writers = {name: writer for name, writer in old.writers.items() if name not in rewritten}
    if (kept, writers) == (old.objects, old.writers):
        return old
    return structs.replace(old, objects=kept, writers=writers)
