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

from reconciler.system.file_names import is_ignored, is_log, is_script

_MODULE, _ROOT = re.compile(r"\$\{path\.module\}"), re.compile(r"\$\{path\.(root|cwd)\}")
_INTERPOLATION = re.compile(r"\$\{[^{}]*\}")
_OUTPUT_FILE = re.compile(r"""(>|\btee( -a)? ) *\\?["']?[^\s;&|<>()"']+""")
_WORD = re.compile(r"""[^\s;&|<>()"'`=,\[\]\\]+""")
_QUOTED = re.compile(r"""(?=["']([^"'\n\\]+)\\?["'])""")
_LEADING_FOLDER = re.compile(r"^(\$\w+|\*)?/+")
_LONGEST_SCRIPT = 1 << 20


def words_in(text: str, module_directory: str) -> set[str]:
    """Whatever could be a path, but for the files that output is sent to."""
    text = _ROOT.sub(".", _MODULE.sub(lambda _: module_directory, text))
    texts = {_OUTPUT_FILE.sub(" ", each) for each in (text, _INTERPOLATION.sub("*", text))}
    words = {word for each in texts for word in (*_WORD.findall(each), *_QUOTED.findall(each))}
    return {word for word in words if word.strip("*?/") and "\0" not in word}


def scripts_run_by(script: Path, base: Path) -> Iterator[Path]:
    """The scripts that one names, from the working folder or by way of its own, as `$DIR/a.sh`."""
    with suppress(OSError), script.open(errors="replace") as file:
        words = {w for w in words_in(file.read(_LONGEST_SCRIPT), ".") if is_script(w)}
        for word in sorted(words):
            yield from paths_named(word, base)
            yield from paths_named(_LEADING_FOLDER.sub("", word), script.parent)


def paths_named(word: str, base: Path) -> Iterator[Path]:
    """Of the machine's own files, which have absolute paths, only scripts count."""
    if os.path.isabs(word) and not is_script(word):
        return
    for name in sorted(glob.glob(word, root_dir=base)):
        if not (is_ignored(os.path.basename(name)) or is_log(name)):
            yield Path(os.path.normpath(base / name))
