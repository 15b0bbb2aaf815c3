"""Follows the links in a directory that stacks work in. The store has no targets for those."""

from __future__ import annotations

import os

_MAX_LINKS = 40


class LinkFollower:
    """Resolves each folder once, and names paths as the source does: from its root."""

    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root)
        self._folders = {self._root: self._root, "/": "/"}
        self.links: set[str] = set()
        """Every link that has been followed."""

    def names_of(self, path: str) -> set[str]:
        """A path from the root as it is written, and as it is once its links are followed."""
        whole = os.path.join(self._root, path)
        return {self._relative(os.path.normpath(whole)), self._relative(self._real(whole, 0))}

    def _real(self, path: str, depth: int) -> str:
        folder, name = os.path.split(path)
        if folder not in self._folders:
            self._folders[folder] = self._real(folder, depth)
        here = os.path.normpath(os.path.join(self._folders[folder], name))
        try:
            target = os.readlink(here) if depth < _MAX_LINKS else ""
        except OSError:
            return here
        self.links.add(self._relative(here))
        return (
            self._real(os.path.join(os.path.dirname(here), target), depth + 1) if target else here
        )

    def _relative(self, path: str) -> str:
        inside = path.removeprefix(f"{self._root}/")
        return inside if inside != path else os.path.relpath(path, self._root)
