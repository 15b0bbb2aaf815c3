"""Reads working trees for comparison."""

import os

from tests.rigs.git import Link

PADDING = {f"padding/{n}": "" for n in range(101)}
"""Makes a source too large for each stack to have a copy of."""


def contents(root):
    """Maps each file to its text and each link to its target."""
    found = {}
    for path in set(root.iterdir()) - {root / ".git"}:
        if path.is_symlink():
            found[path.name] = Link(os.readlink(path))
        elif path.is_dir():
            found |= {f"{path.name}/{k}": v for k, v in contents(path).items()}
        else:
            found[path.name] = path.read_text()
    return found


def listing(root):
    """All that a tool can tell of a tree but times: folders, modes, bytes and links."""
    found = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (root / parent / name for name in {*folders, *files} - {".git"}):
            is_file = path.is_file() and not path.is_symlink()
            content = path.read_bytes() if is_file else path.is_symlink() and os.readlink(path)
            found[str(path.relative_to(root))] = path.lstat().st_mode, content
    return found
