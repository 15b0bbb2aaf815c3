"""Carries a renamed stack's files to its new name.

Everything is first copied, and then the state file is moved in one step. The old name loses the
rest only after the database has recorded the rename. So a crash leaves either the old name whole,
or a new name with a state that the old one has claimed, which stops both. The same command then
finishes the rename.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from reconciler.language.diagnostics import error
from reconciler.state import files
from reconciler.state.encryption.codec import lineage_and_serial
from reconciler.state.encryption.envelope import read_envelope
from reconciler.state.errors import LockedError
from reconciler.state.format import decode_state
from reconciler.system.file_names import is_ignored
from reconciler.system.files import remove, replace_file, sync

_BESIDE_STATE = (".records", ".backup")


class StackFiles(Struct, frozen=True):
    """Where a single daemon keeps what belongs to one stack."""

    directory: Path
    """What a local state's path is relative to."""
    private: Path
    in_place: bool
    """The directory is the user's folder, and other workspaces may share it."""


@contextmanager
def carrying_files(old: StackFiles, new: StackFiles, backend: str) -> Iterator[None]:
    """The body records the rename. `backend` is the identity of the old name's state."""
    source, target = Path(os.path.realpath(old.directory)), Path(os.path.realpath(new.directory))
    if source == target and old.private == new.private:
        yield
        return
    states = [] if source == target else _state_files(old, source, backend)
    with files.reporting(f"move {source} to {target}"), ExitStack() as locks:
        for name in states:
            _lock(source / name, locks)
            if (target / name).exists():
                _lock(target / name, locks)
                check_replaceable((source / name).read_bytes(), (target / name).read_bytes())
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        if old.private.is_dir():
            if not new.in_place:
                remove(new.private)
            shutil.copytree(old.private, new.private, True, None, _copy, dirs_exist_ok=True)
        for name in states:
            if old.in_place:
                _copy_mentioned(source, target, (source / name).read_bytes())
            _move_state(source / name, target / name)
        yield
        for name in states:
            for suffix in _BESIDE_STATE:
                remove(f"{source / name}{suffix}")
        if not old.in_place:
            remove(old.private)
            _remove_empty(source)


def check_replaceable(state: bytes, existing: bytes) -> None:
    """Only a state without objects, or an earlier copy of the same state, is overwritten."""
    where = "the state of the new name"
    lineage, serial = lineage_and_serial(state, "the state of the old name")
    its_lineage, its_serial = lineage_and_serial(existing, where)
    # Only a worker has the key, so an encrypted state counts as having objects.
    has_objects = read_envelope(existing, where) or decode_state(existing, where).objects
    if has_objects and (its_lineage != lineage or its_serial > serial):
        detail = (
            "That state has objects, and is not an earlier copy of the old name's state. Nothing "
            "was changed."
        )
        raise error("The new name has a state of its own", detail)


def _state_files(old: StackFiles, directory: Path, backend: str) -> list[Path]:
    """A state that is kept elsewhere stays there, and follows its backend block later."""
    found = {Path(backend)} if Path(backend).is_relative_to(directory) else set()
    if not old.in_place:
        found.update(directory.glob("terraform.tfstate"), directory.glob("*.d/*/*.tfstate"))
    return sorted(path.relative_to(directory) for path in found if path.is_file())


def _lock(state: Path, locks: ExitStack) -> None:
    descriptor = os.open(state, os.O_RDWR)
    locks.callback(files.release, descriptor)
    if not files.try_lock(descriptor):
        raise LockedError(str(state), None)


def _copy(source: str, target: str) -> None:
    shutil.copy2(source, target)
    sync(Path(target))


def _move_state(source: Path, target: Path) -> None:
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for suffix in _BESIDE_STATE:
        if (beside := Path(f"{source}{suffix}")).exists():
            replace_file(Path(f"{target}{suffix}"), beside.read_bytes())
        else:
            remove(f"{target}{suffix}")
    if source.stat().st_dev == target.parent.stat().st_dev:
        source.replace(target)
        sync(target.parent)
    else:
        replace_file(target, source.read_bytes())
        source.unlink()
    sync(source.parent)


def _copy_mentioned(source: Path, target: Path, state: bytes) -> None:
    """In a user's folder, only the state can tell which files the stack has generated."""
    for folder, folders, names in os.walk(source):
        folders[:] = [n for n in folders if not is_ignored(n) and Path(folder, n) != target]
        for path in (Path(folder, name) for name in names if not is_ignored(name)):
            relative = path.relative_to(source)
            spellings = (os.fsencode(f'"{start}{relative}"') for start in ("", "./"))
            if any(text in state for text in spellings) and not os.path.lexists(target / relative):
                (target / relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, target / relative, follow_symlinks=False)


def _remove_empty(directory: Path) -> None:
    for folder, _, _ in os.walk(directory, topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)
