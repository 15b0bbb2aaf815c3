"""Reads the files of a folder that make up its module."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from reconciler.configuration.problems import Problems
from reconciler.language.diagnostics import SourceFile, error
from reconciler.language.parsing import read_source
from reconciler.system.file_names import is_module_file
from reconciler.system.unavailable_files import why_unavailable


def read_files(root: Path, directory: str, problems: Problems) -> list[SourceFile]:
    """Raises OSError if the folder cannot be listed. Files are named relative to `root`."""
    folder = root / directory
    files = []
    for name, regular in _list_files(folder):
        shown = _printable(name if directory == "." else posixpath.join(directory, name))
        with problems:
            if not regular and not why_unavailable(folder / name):
                raise error("Cannot read file", f"{shown} is a broken link, a pipe or a device.")
            files.append(read_source(folder / name, shown))
    return files


def _list_files(folder: Path) -> list[tuple[str, bool]]:
    """Gives sorted names, and whether each is a regular file. `x.tofu` hides `x.tf`."""
    with os.scandir(folder) as entries:
        found = {e.name: e.is_file() for e in entries if is_module_file(e.name) and not e.is_dir()}
    for name in [name for name in found if name.endswith((".tofu", ".tofu.json"))]:
        found.pop(".tf".join(name.rsplit(".tofu", 1)), None)
    return sorted(found.items())


def _printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
