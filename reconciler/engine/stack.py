"""What the engine is told about a stack. It looks at no working directory and no environment."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from reconciler.configuration.inputs import Input, VariableSources, outside_variables
from reconciler.configuration.model import Module, Variable
from reconciler.state.model import Script
from reconciler.state.overrides import NO_OVERRIDES, StorageOverrides
from reconciler.system.git_access import GitCredentials
from reconciler.system.private_files import LAST_CONFIGURATION, WORKSPACES_FOLDER

DEFAULT_PROVISIONER_TIME_LIMIT = 3600.0


class FileHistory(Protocol):
    """Where a teardown finds the files that were deleted together with its block."""

    def remember(self, folders: Iterable[Path]) -> str:
        """Names the files in these folders, or these files, as they are now."""

    def deleted_since(self, revision: str) -> Iterable[Script]:
        """The files of that revision that are gone now, or none if it cannot be had."""

    def keep_only(self, revisions: Collection[str]) -> None:
        """No other revision will be asked for again."""


class SourceFiles(Protocol):
    """The files of the revision that is being planned."""

    def digest(self, paths: Sequence[str], modules: Sequence[Path] = ()) -> str:
        """Covers files, folders or globs, from the root module, and the folders of modules."""


class Stack(Struct, frozen=True, kw_only=True):
    directory: Path
    """The root module."""
    private_directory: Path
    """For journals, notes and file snapshots. All of the stack's workspaces share it."""
    cache_directory: Path
    """Shared by all stacks, and safe to delete."""
    environment: Mapping[str, str]
    """For `TF_VAR_*`, backends, providers and provisioners."""
    name: str = ""
    """What a daemon calls it."""
    workspace: str = "default"
    started_in: Path | None = None
    """The value of `path.cwd`, if not `directory`."""
    inputs: Sequence[Input] = ()
    """Variables and variable files. Later ones win."""
    missing_file: str = ""
    """A file that the stack stands for, and that is gone. The stack then has no configuration."""
    ask: Callable[[Variable], str] | None = None
    """Asks for a required variable that nothing sets."""
    backend_config: Sequence[Input] = ()
    state_directory: Path | None = None
    """Where local state is kept, if not in `directory`."""
    locate_state: Callable[[Path], Path] | None = None
    """From the file that a `terraform_remote_state` names to where that state is really kept."""
    secrets: Sequence[str] = ()
    """Texts to hide although no sensitive value holds them."""
    overrides: StorageOverrides = NO_OVERRIDES
    lock_timeout: float = 0.0
    parallelism: int | None = None
    """By default, it follows how quickly the providers answer."""
    provisioner_time_limit: float = DEFAULT_PROVISIONER_TIME_LIMIT
    always_run_destroy_provisioners: bool = False
    provider_choices: Mapping[str, str] = {}
    """By provider type or address: `builtin` or `plugin`."""
    git_credentials: GitCredentials | None = None
    """For a module that git cannot fetch with the stack's own settings."""
    file_history: FileHistory | None = None
    """By default, snapshots in `private_directory`."""
    source_root: Path | None = None
    """The folder that holds the files of the stack's source. With it, changes get causes."""
    source_files: SourceFiles | None = None
    """By default, the files as they are on disk."""
    watch: Sequence[str] = ()
    """Inputs that no expression names: paths or globs, from the root module."""
    digest_key: bytes = b""
    """Keys the digests of values that may be secret, which the records keep to tell causes by."""

    @property
    def workspace_directory(self) -> Path:
        return self.private_directory / WORKSPACES_FOLDER / self.workspace

    @property
    def variable_sources(self) -> VariableSources:
        return VariableSources(self.directory, self.environment, self.inputs)

    @property
    def written_sources(self) -> VariableSources:
        """They leave out the environment, which a preview of the stack does not share."""
        return VariableSources(self.directory, {}, self.inputs)

    def outside_variables(self, root: Module) -> set[str]:
        """The variables that neither a file of the source nor a plain setting gives."""
        return outside_variables(root, self.variable_sources, self.source_root)

    @property
    def last_configuration_path(self) -> Path:
        return self.workspace_directory / LAST_CONFIGURATION
