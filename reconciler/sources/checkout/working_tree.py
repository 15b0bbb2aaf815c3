"""One stack's files at a stable path, brought from revision to revision.

A manifest lists what came from the source; all else in the tree is generated, and is left alone.
It is written before an update as well as after, so an update that is killed has named all that it
may have made. Paths are visited parents first and every parent is made a real folder, so no write
passes through a link.
"""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, structs

from reconciler.sources.checkout.layout import FOLDER, lay_out
from reconciler.sources.store.notes import read_note, write_note
from reconciler.sources.store.objects import Entry, Kind, Store, object_id
from reconciler.system.file_names import is_configuration, is_module_file
from reconciler.system.files import is_folder, remove

MIRROR_LINK = "mirror"


class Manifest(Struct, frozen=True):
    tree: str = ""
    """Empty while an update is under way."""
    stack: str = ""
    files: dict[str, tuple[str, int, int]] = {}
    """Maps each path to its entry in the store, and the size and time that it was written with."""
    folders: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    adopted: tuple[str, ...] = ()
    """Paths that the stack wrote through a link, and owns since."""


class WorkingTree:
    def __init__(self, store: Store, stack_home: Path) -> None:
        self._store = store
        self._stack_home = stack_home
        self.root = stack_home / "tree"
        self._prefix = f"{self.root}/"
        self._shared_links = str(stack_home.parent.parent / "links")
        self._manifest_path = stack_home / "manifest.json"
        self._manifest = read_note(self._manifest_path, Manifest) or self._guess_manifest()

    @property
    def borrows(self) -> bool:
        return bool(self._manifest.borrowed)

    def _guess_manifest(self) -> Manifest:
        """Without a manifest, assumes that only links and module files came from the source."""
        found = [
            os.path.relpath(path, self.root)
            for folder, folders, files in os.walk(self.root)
            if "/.terraform" not in folder.removeprefix(str(self.root))
            for name in (*folders, *files)
            if os.path.islink(path := f"{folder}/{name}") or is_module_file(name)
        ]
        return Manifest(files=dict.fromkeys(found, ("", 0, 0)))

    def move_to(self, tree: str, stack: str) -> None:
        if (self._manifest.tree, self._manifest.stack) != (tree, stack) or not self._is_intact():
            self._update(tree, stack)

    def _is_intact(self) -> bool:
        """Within one revision a stack may rewrite a file of the source, but no configuration."""
        for path, (_, size, time) in self._manifest.files.items():
            found = _status(self._prefix + path)
            if found is None or (size and not found.st_size):
                return False
            if (found.st_size, found.st_mtime_ns) != (size, time) and is_configuration(path):
                return False
        return self.root.exists()

    def _update(self, tree: str, stack: str) -> None:
        old, fresh = self._manifest, not self.root.exists()
        self.root.mkdir(exist_ok=True)
        linked = set() if fresh else set(old.borrowed)
        layout = lay_out(
            self._store,
            tree,
            old.adopted,
            stack,
            lambda path: not fresh and path not in linked and self._is_real(path),
        )
        borrowed = tuple([path for path, entry in layout.items() if entry.kind is Kind.BORROWED])
        folders = tuple([path for path, entry in layout.items() if entry is FOLDER])
        files = {path: ("", 0, 0) for path, entry in layout.items() if entry.id}
        begun = structs.replace(
            old,
            tree="",
            files=files | old.files,
            folders=tuple({*old.folders, *folders}),
            borrowed=tuple({*old.borrowed, *borrowed}),
        )
        write_note(self._manifest_path, begun)
        self._manifest = begun
        self._remove_stale(old, layout)
        for path, entry in layout.items():
            if entry.id:
                files[path] = self._place_file(path, entry, old.files.get(path))
            elif entry is FOLDER:
                self._place_folder(path)
            elif not (old.tree and path in linked and os.path.islink(self._prefix + path)):
                self._place_link(path, fresh)
        self._manifest = Manifest(tree, stack, files, folders, borrowed, old.adopted)
        write_note(self._manifest_path, self._manifest)

    def _is_real(self, path: str) -> bool:
        """Whether a folder is there, with no link on the way to it."""
        return not path or (is_folder(self._prefix + path) and self._is_real(os.path.dirname(path)))

    def _remove_stale(self, old: Manifest, layout: dict[str, Entry]) -> None:
        for path in (*old.files, *old.borrowed):
            stale = layout.get(path, FOLDER) is FOLDER
            if stale and self._is_real(os.path.dirname(path)) and not self._is_real(path):
                remove(self._prefix + path)
        for path in sorted(old.folders, reverse=True):
            if layout.get(path) is not FOLDER and self._is_real(path):
                with suppress(OSError):  # It holds generated files.
                    os.rmdir(self._prefix + path)

    def _place_file(
        self, path: str, entry: Entry, known: tuple[str, int, int] | None
    ) -> tuple[str, int, int]:
        target, name = self._prefix + path, entry.kind + entry.id
        found = _status(target)
        if found is None or known != (name, found.st_size, found.st_mtime_ns):
            self._clear(target)
            self._store.write_out(entry, target)
            found = os.lstat(target)
        return name, found.st_size, found.st_mtime_ns

    def _place_folder(self, path: str) -> None:
        target = self._prefix + path
        if not is_folder(target):
            self._set_aside(target)
            os.mkdir(target)

    def _place_link(self, path: str, fresh: bool) -> None:
        """The link has the same target in every stack's tree, so they share one inode for it."""
        target = self._prefix + path
        if not fresh:
            self._clear(target)
        text = "../" * (path.count("/") + 1) + f"{MIRROR_LINK}/{path}"
        shared = f"{self._shared_links}/{_link_name(text)}"
        try:
            os.link(shared, target, follow_symlinks=False)
        except OSError:
            os.symlink(text, target)
            with suppress(OSError):
                os.makedirs(self._shared_links, exist_ok=True)
                os.link(target, shared, follow_symlinks=False)

    def _clear(self, target: str) -> None:
        if is_folder(target):
            self._set_aside(target)
        else:
            remove(target)

    def _set_aside(self, target: str) -> None:
        """Keeps something generated that stands where the source now has another kind of thing."""
        if os.path.lexists(target):
            os.rename(target, f"{tempfile.mkdtemp(prefix='displaced-', dir=self._stack_home)}/item")

    def generated(self) -> list[str]:
        """The files and links that did not come from the source."""
        found = [
            f"{folder}/{name}".removeprefix(self._prefix)
            for folder, folders, files in os.walk(self.root)
            for name in (*folders, *files)
            if os.path.islink(f"{folder}/{name}") or os.path.isfile(f"{folder}/{name}")
        ]
        return sorted(set(found).difference(self._manifest.files, self._manifest.borrowed))

    def reset(self) -> None:
        """Leaves an empty tree. Whatever is put there before the next run counts as generated."""
        remove(self.root)
        self.root.mkdir()
        self._manifest = Manifest()
        write_note(self._manifest_path, self._manifest)

    def make_folder(self, path: str) -> None:
        steps = path.split("/")
        for depth in range(len(steps) if path else 0):
            self._place_folder("/".join(steps[: depth + 1]))

    def adopt(self, mirror: Path, paths: Sequence[str]) -> None:
        """Takes over what the stack wrote through its links."""
        manifest = self._manifest
        self._manifest = structs.replace(manifest, adopted=tuple({*manifest.adopted, *paths}))
        self._update(manifest.tree, manifest.stack)
        for path in paths:
            found, target = _status(str(mirror / path)), self._prefix + path
            if found is None or not self._is_real(os.path.dirname(path)):
                continue
            if stat.S_ISDIR(found.st_mode) and is_folder(target):
                shutil.copytree(mirror / path, target, symlinks=True, dirs_exist_ok=True)
                remove(mirror / path)
            else:
                self._clear(target)
                os.rename(mirror / path, target)


@lru_cache(maxsize=4096)
def _link_name(text: str) -> str:
    return object_id(os.fsencode(text))


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
