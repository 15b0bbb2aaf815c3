"""Which files of a folder make up its module."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from reconciler.configuration.problems import Problems
from reconciler.language.diagnostics import SourceFile
from reconciler.language.parsing import read_source

_ENDINGS = (".tf", ".tf.json", ".tofu", ".tofu.json")


def is_configuration_file(name: str) -> bool:
    """Editors' backups (`main.tf~`, `#main.tf#`) have other endings, and their locks are hidden."""
    return name.endswith(_ENDINGS) and not name.startswith(".")


def list_files(folder: Path) -> list[str]:
    """In order, and without a `.tf` file that has a `.tofu` twin. Raises OSError."""
    with os.scandir(folder) as entries:
        names = {e.name for e in entries if is_configuration_file(e.name) and not e.is_dir()}
    for name in [name for name in names if name.endswith((".tofu", ".tofu.json"))]:
        names.discard(".tf".join(name.rsplit(".tofu", 1)))
    return sorted(names)


def read_files(root: Path, directory: str, problems: Problems) -> list[SourceFile]:
    """Raises OSError if the folder cannot be listed. Files are named relative to `root`."""
    folder = root / directory
    files = []
    for name in list_files(folder):
        shown = name if directory == "." else posixpath.join(directory, name)
        with problems:
            files.append(read_source(folder / name, _printable(shown)))
    return files


def _printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
