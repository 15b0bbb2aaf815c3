"""What a file's name says about its part in a stack."""

from __future__ import annotations

import re

_MODULE = (".tf", ".tf.json", ".tofu", ".tofu.json")
_CONFIGURATION = (*_MODULE, ".tfvars", ".tfvars.json")
_SCRIPT = (".sh", ".bash", ".py", ".ps1", ".rb", ".pl", ".bat", ".cmd")
_IGNORED = re.compile(
    r"""
      \.(git|hg|svn|terraform|reconciler|idea|vscode|venv|DS_Store) | __pycache__
    | terraform\.tfstate\.d | .*\.tfstate(\..*)?
    | .*~ | \#.*\# | \.\#.* | \..*\.sw[a-p] | 4913 | .*___jb_(tmp|old)___ | \.goutputstream-.*
    | .*\.(kate-swp|crswap) | \.nfs[0-9a-f]{8,}
    """,
    re.VERBOSE | re.DOTALL,
)


def is_module_file(name: str) -> bool:
    return name.endswith(_MODULE) and not name.startswith((".", "#"))


def is_configuration(name: str) -> bool:
    return name.endswith(_CONFIGURATION)


def is_script(name: str) -> bool:
    return name.endswith(_SCRIPT)


def is_ignored(name: str) -> bool:
    """Version control, state and records, and what editors leave beside a file."""
    return _IGNORED.fullmatch(name) is not None
