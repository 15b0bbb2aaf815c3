"""What a file's name says about its part in a stack, and where Terraform keeps its own files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

_MODULE = (".tf", ".tf.json", ".tofu", ".tofu.json")
_CONFIGURATION = (*_MODULE, ".tfvars", ".tfvars.json")
_SCRIPT = r"(?i)\.(sh|bash|zsh|py|rb|pl|js|ps1|bat|cmd|sql|tpl|tftpl)\Z"
_LOG = re.compile(r"(\.log(\.\d+)?(\.gz)?|\bnohup\.out)\Z")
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
    """A file that a module is loaded from. Editors' locks are hidden, and so are left out."""
    return name.endswith(_MODULE) and not name.startswith(".")


def is_configuration(name: str) -> bool:
    """A module's file or a file of variables."""
    return name.endswith(_CONFIGURATION)


def is_automatic_variable_file(name: str) -> bool:
    """A file of variables that is read without being named, if it is in the root module."""
    stem = name.removesuffix(".json")
    return stem == "terraform.tfvars" or stem.endswith(".auto.tfvars")


def variable_file_stem(name: str) -> str:
    """The name without `.tfvars.json`, or without whatever other extension it has."""
    return os.path.splitext(re.sub(r"(?<=\.tfvars)\.json\Z", "", name))[0]


def is_script(name: str) -> bool:
    """A file that a command is likely to run, or a template that one is made from."""
    return re.search(_SCRIPT, name) is not None


def is_log(name: str) -> bool:
    """A log, rotated or not. It grows by itself, and says nothing about what a command will do."""
    return _LOG.search(name) is not None


def is_ignored(name: str) -> bool:
    """A name used by version control, for state and records, or by an editor's scratch file."""
    if _IGNORED.fullmatch(name) is None:
        return False
    return name.startswith(".") or not is_configuration(name)  # Such as `main.tfstate.tf`.


def terraform_data_directory(root: Path, environment: Mapping[str, str]) -> Path:
    """The folder of a root module's providers, modules and backend settings."""
    return root / (environment.get("TF_DATA_DIR") or ".terraform")


def workspace_selection_file(root: Path, environment: Mapping[str, str]) -> Path:
    return terraform_data_directory(root, environment) / "environment"


def selected_workspace(root: Path, environment: Mapping[str, str]) -> str:
    """The name that `workspace select` has left, or an empty one."""
    file = workspace_selection_file(root, environment)
    return file.read_text("utf-8-sig", errors="replace").strip() if file.is_file() else ""


def cli_config_files(environment: Mapping[str, str]) -> list[Path]:
    """The user's settings for OpenTofu or Terraform, in the order in which they are read."""
    if named := environment.get("TF_CLI_CONFIG_FILE") or environment.get("TERRAFORM_CONFIG"):
        try:
            return [Path(named)] if Path(named).is_file() else []
        except OSError:
            return [Path(named)]  # It may exist, so whoever reads it has to say why that fails.
    mains, folders = [], []
    if home := environment.get("HOME"):
        mains += [Path(home, ".tofurc"), Path(home, ".terraformrc")]
        folders.append(Path(home, ".terraform.d"))
    if xdg := environment.get("XDG_CONFIG_HOME"):
        mains.append(Path(xdg, "opentofu", "tofurc"))
        folders.append(Path(xdg, "opentofu"))
    files = [path for path in mains if os.path.isfile(path)][:1]
    for folder in [path for path in folders if os.path.isdir(path)][:1]:
        files += sorted([*folder.glob("*.tfrc"), *folder.glob("*.tfrc.json")])
    return files
