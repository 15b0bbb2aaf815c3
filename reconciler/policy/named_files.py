"""Finds the files that a provisioner's text names, so that an approval covers their content.

It errs towards too many. A part of a name that is only known later stands for any text.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reconciler.engine.named_paths import words_in
from reconciler.language.diagnostics import error
from reconciler.system.file_names import is_ignored, is_log, is_script
from reconciler.system.unavailable_files import unavailable_in

_MODULE, _ROOT = re.compile(r"\$\{path\.module\}"), re.compile(r"\$\{path\.(root|cwd)\}")
_INTERPOLATION = re.compile(r"\$\{[^{}]*\}")
_LEADING_FOLDER = re.compile(r"^(\$\w+|\*)?/+")
_LONGEST_SCRIPT = 1 << 20


def patterns_in(text: str, module_directory: str) -> set[str]:
    """The globs for the paths in source text, whose expressions have no values yet."""
    text = _ROOT.sub(".", _MODULE.sub(lambda _: module_directory, text))
    words = words_in(text) | words_in(_INTERPOLATION.sub("*", text))
    return {word for word in words if word.strip("*?/")}


def scripts_run_by(script: Path, base: Path) -> Iterator[Path]:
    """The scripts that one names, from the working folder or by way of its own, as `$DIR/a.sh`."""
    with suppress(OSError), script.open(errors="replace") as file:
        words = {w for w in patterns_in(file.read(_LONGEST_SCRIPT), ".") if is_script(w)}
        for word in sorted(words):
            yield from paths_named(word, base)
            yield from paths_named(_LEADING_FOLDER.sub("", word), script.parent)


def require_available(path: Path, base: Path) -> None:
    """A command would pass over a broken link, and might publish a folder without that file."""
    for file, reason in unavailable_in(path):
        detail = f"{os.path.relpath(file, base)}: {reason}."
        raise error("A provisioner names a file that is not available", detail)


def paths_named(word: str, base: Path) -> Iterator[Path]:
    """Of the machine's own files, which have absolute paths, only scripts count."""
    if os.path.isabs(word) and not is_script(word):
        return
    for name in sorted(glob.glob(word, root_dir=base)):
        if not (is_ignored(os.path.basename(name)) or is_log(name)):
            yield Path(os.path.normpath(base / name))
