"""A revision's files, written out for one preview and thrown away after it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path

from reconciler.daemon.workers.spec import StackSpec
from reconciler.sources.base import Revision, SourceError
from reconciler.sources.checkout.checkout import Checkout, real_folder
from reconciler.sources.checkout.stored_files import StoredFiles
from reconciler.sources.store.objects import Entry, Kind, store_of
from reconciler.system.file_names import terraform_data_directory
from reconciler.system.files import remove


class PreviewTree(Checkout):
    def __init__(self, revision: Revision, home: Path, spec: StackSpec) -> None:
        self._store = store_of(revision.home)
        resolved = real_folder(revision, spec.path)
        super().__init__(revision, home, resolved.path)
        found = self._store.find(revision.tree, resolved.path)
        self.folder_gone = found is None or found.kind is not Kind.FOLDER
        self.files = StoredFiles(self._store, revision.tree, self.root, resolved.path)
        self.source_files = self.files
        self.store_directory = self._store.directory
        self._data_directory = terraform_data_directory(self.directory, spec.environment)

    def enter(self, cleanup: ExitStack | None = None) -> None:
        try:
            self._write()
        except OSError as failure:
            path = os.path.relpath(os.fsdecode(failure.filename or self.directory), self.root)
            detail = f"{path[:200]!r}: {failure.strerror}."
            raise SourceError("Cannot prepare the stack's files", detail) from None

    def _write(self) -> None:
        """The supervisor works in these files unconfined, so no link may lead it out of them."""
        tree = self._revision.tree
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._store.write_all(Entry(Kind.FOLDER, tree), str(self.root))
        for link in self.files.links_at(""):
            if self._store.resolve(tree, link) is None:
                # It stays as a broken link, since a missing `.tf` file would read as a deletion.
                os.unlink(self.root / link)
                os.symlink(os.path.basename(link), self.root / link)
        self.directory.mkdir(parents=True, exist_ok=True)
        if not self._data_directory.parent.resolve().is_relative_to(self.root.resolve()):
            raise SourceError("TF_DATA_DIR is outside the source", "A preview cannot use it.")
        # A commit could otherwise bring a module or a plugin that counts as installed.
        remove(self._data_directory)
