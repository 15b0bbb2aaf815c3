"""A stack's settings as its worker needs them: plain data, with the secrets filled in."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec import Struct

from reconciler.policy.model import Policy
from reconciler.sources.base import GitSettings


class StackSpec(Struct, frozen=True, kw_only=True):
    name: str
    path: str
    var_file: str = ""
    """The file that the stack was discovered by, from the source's root. It is in `var_files`."""
    home: Path
    source_home: Path
    cache_directory: Path
    workspace: str
    environment: dict[str, str]
    sops_environment: dict[str, str]
    """The keys for `sops`, which nothing else gets to see."""
    variables: dict[str, Any]
    secret_variables: dict[str, str]
    var_files: tuple[str, ...]
    backend_config: dict[str, str]
    secrets: tuple[str, ...]
    """Texts from the settings that must not be shown."""
    provider_choices: dict[str, str]
    parallelism: int | None
    provisioner_time_limit: float
    always_run_destroy_provisioners: bool
    policy: Policy
    watch: tuple[str, ...] = ()
    """Globs of further inputs, from the source's root, or from the stack's folder after a dot."""
    git: GitSettings | None = None
    """Those of its source, for modules on the same host."""
    env_digest: str = ""
    """A digest of the settings' `env` without secrets and credentials, if that leaves any."""
    declared_new: bool = False
    """`run --new` has said that the stack has no state anywhere else."""

    def __repr__(self) -> str:
        return f"StackSpec({self.name})"
