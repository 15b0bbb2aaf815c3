"""Where the command line keeps things, and which workspace it works in."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from reconciler.language.diagnostics import error
from reconciler.system.file_names import selected_workspace, terraform_data_directory

DEFAULT_WORKSPACE = "default"


def cache_directory(environment: Mapping[str, str]) -> Path:
    if chosen := environment.get("RECONCILER_CACHE_DIR"):
        return Path(chosen).absolute()
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(environment.get("XDG_CACHE_HOME") or usual).absolute() / "reconciler"


def private_directory(root: Path, environment: Mapping[str, str]) -> Path:
    return terraform_data_directory(root, environment) / "reconciler"


def current_workspace(root: Path, environment: Mapping[str, str]) -> str:
    name = environment.get("TF_WORKSPACE") or selected_workspace(root, environment)
    return checked_workspace(name or DEFAULT_WORKSPACE)


def checked_workspace(name: str) -> str:
    """The name becomes part of paths and keys."""
    if name in (".", "..") or not re.fullmatch(r"[A-Za-z0-9_.~$&+=:@-]+", name):
        raise error(
            f'Invalid workspace name "{name}"',
            "A name consists of letters, digits and the characters _ - . ~ $ & + = : @.",
        )
    return name
