"""Where a daemon's settings come from: a file, or one source named on the command line."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from reconciler.daemon.data_directory import DataDirectory, Launch
from reconciler.daemon.settings.document import Document, Place
from reconciler.daemon.settings.loading import Placer, validate
from reconciler.daemon.settings.model import Settings
from reconciler.daemon.settings.resolved import GIT_TOKEN_VARIABLE, ResolvedSettings
from reconciler.daemon.settings.values import as_name
from reconciler.language.diagnostics import Diagnostic, error

LISTEN_VARIABLE = "RECONCILER_LISTEN"
_REMOTE = re.compile(r"[\w+.-]+://|[^/]+:")


class SettingsSource(Struct, frozen=True, kw_only=True):
    """The fields after `environment` come from flags, and win over the file."""

    launch: Launch
    environment: Mapping[str, str]
    data_dir: Path | None = None
    poll: float | None = None
    drift_interval: float | None = None
    declared_new: bool = False

    def read(self) -> ResolvedSettings:
        placer: Placer = _unplaced
        directory = Path(self.launch.config or "/").parent
        if self.launch.config:
            document = Document(Path(self.launch.config))
            content, placer = document.data, document.problem
        else:
            content = _one_stack(self.launch, self.environment)
        if listen := self.environment.get(LISTEN_VARIABLE):
            content = {"listen": listen, **content}
        settings = self._overridden(validate(content, directory, placer), directory)
        chosen = self.data_dir or settings.data_dir
        data = DataDirectory(chosen) if chosen else DataDirectory.default(self.environment)
        return ResolvedSettings(settings, data, self.environment, placer, self.declared_new)

    def _overridden(self, settings: Settings, directory: Path) -> Settings:
        sources = {
            name: _with(source, poll=self.poll, git=source.git and _located(source.git, directory))
            for name, source in settings.sources.items()
        }
        stacks = tuple(
            _with(stack, drift=_with(stack.drift, interval=self.drift_interval))
            for stack in settings.stacks
        )
        overridden: Settings = _with(settings, sources=sources, stacks=stacks)
        return overridden


def launch_for(
    source: str, name: str, ref: str, path: str, directory: Path
) -> tuple[Launch, dict[str, str]]:
    """Also gives what to add to the environment: credentials in a URL move there."""
    environment = {}
    username = ""
    if source.lower().startswith("http") and "@" in (url := urlsplit(source)).netloc:
        username = unquote(url.username or "") if url.password else ""
        environment[GIT_TOKEN_VARIABLE] = unquote(url.password or url.username or "")
        source = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    elif (directory / source).is_dir():
        source = _without_dots(directory / source)
    elif (directory / source).is_file():
        raise error(f"{source} is not a directory", f"For a settings file, use --config {source}.")
    elif not _REMOTE.match(source):
        raise error(f"There is no directory {source}", "Give a directory or a git URL.")
    folder = (
        PurePosixPath(path).name or re.split("[/:]", source.rstrip("/").removesuffix("/.git"))[-1]
    )
    name = name or as_name(folder.removesuffix(".git"))
    return Launch(source=source, name=name, ref=ref, path=path, username=username), environment


def _one_stack(launch: Launch, environment: Mapping[str, str]) -> dict[str, Any]:
    local = Path(launch.source)
    is_bare = (local / "HEAD").is_file() and (local / "objects").is_dir()
    source: dict[str, Any] = {"directory": launch.source}
    if launch.ref or is_bare or not local.is_absolute():
        source = {"git": launch.source, "ref": launch.ref, "username": launch.username}
        source |= (
            {"token": {"env": GIT_TOKEN_VARIABLE}} if environment.get(GIT_TOKEN_VARIABLE) else {}
        )
    stack = {"name": launch.name, "source": launch.name, "path": launch.path or "."}
    stack["workspace"] = environment.get("TF_WORKSPACE") or "default"
    return {"sources": {launch.name: source}, "stacks": [stack]}


def _located(git: str, directory: Path) -> str:
    return git if _REMOTE.match(git) else _without_dots(directory / git)


def _without_dots(path: Path) -> str:
    """Links stay as they are: one may be swapped for each new revision."""
    return str(path.resolve() if ".." in path.parts else path)


def _with(section: Any, **changes: object) -> Any:
    return section.model_copy(update={k: v for k, v in changes.items() if v is not None})


def _unplaced(place: Place, summary: str, detail: str) -> Diagnostic:
    return Diagnostic(summary, detail)
