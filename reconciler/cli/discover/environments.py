"""Works out from a root module's variable files whether it is run for several environments."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from glob import escape

from msgspec import Struct

from reconciler.cli.discover.folders import ModuleRole, Repository
from reconciler.engine.secrets import credentials_in
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.parsing import parse_file, read_source
from reconciler.language.static import constant
from reconciler.language.values import Value
from reconciler.sources.base import with_folders
from reconciler.system.file_names import is_automatic_variable_file, variable_file_stem

_ENDINGS = (".tfvars", ".tfvars.json")
_SAMPLE = re.compile("example|sample|template", re.IGNORECASE)
_SHARED = re.compile("_?(common|default|global|shared|secret)s?", re.IGNORECASE)
_BACKEND = re.compile(r".*\.tfbackend|.*backend.*\.(tfvars|tfvars\.json|hcl|conf|config)", re.I)
_GENERAL = re.compile("((tf)?backend|(tf)?var|env|environment|config|terraform)s?|json|hcl|conf|tf")


class Environment(Struct, frozen=True):
    """One way in which a root module is run. Its paths start at the module's folder."""

    name: str = ""
    """Empty if it is the only way."""
    var_files: tuple[str, ...] = ()
    """The last is the environment's own, if it has a name."""
    glob: str = ""
    """Matches the environments' own files. Its one wildcard gives their names."""
    backend_config: dict[str, str] = {}


class EnvironmentFinder:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._values: dict[str, dict[str, str | None]] = {}
        self._owned: dict[str | None, list[str]] = defaultdict(list)
        """The files of variables or backend settings, by the nearest module at or above them."""
        for folder, names in repository.files.items():
            above = with_folders([folder]) & repository.roles.keys()
            owner = max(above, key=lambda path: (path != ".", len(path)), default=None)
            self._owned[owner] += [
                posixpath.normpath(f"{folder}/{name}")
                for name in names
                if (name.endswith(_ENDINGS) or _BACKEND.fullmatch(name))
                and not (name.startswith(".") or _SAMPLE.search(name))
            ]

    def has_variable_files(self, folder: str) -> bool:
        return bool(self._variable_files(folder, self._owned[folder]))

    def of(self, folder: str) -> list[Environment]:
        files = self._variable_files(folder, self._owned[folder]) or self._kept_apart(folder)
        shared = tuple(file for file in files if _SHARED.fullmatch(_stem(file)))
        glob, named = _largest_group([file for file in files if file not in shared])
        if not named or (len(named) == 1 and "/" not in glob):
            only = self._backend_config(folder, lambda words: True)
            return [Environment(var_files=(*shared, *named.values()), backend_config=only)]
        return [
            Environment(
                name, (*shared, file), glob, self._backend_config(folder, _words(name).__eq__)
            )
            for name, file in sorted(named.items())
        ]

    def _variable_files(self, folder: str, paths: Collection[str]) -> list[str]:
        """Those that set one of the module's variables, or cannot be read, or are empty."""
        declared, found = self._repository.modules[folder].variables.keys(), []
        for path in paths:
            file = _relative(path, folder)
            is_backend = _BACKEND.fullmatch(file) and not declared & self._names_in(path)
            if is_backend or not file.endswith(_ENDINGS):
                continue
            is_automatic = "/" not in file and is_automatic_variable_file(file)
            if not is_automatic and (declared & (names := self._names_in(path)) or not names):
                found.append(file)
        return found

    def _kept_apart(self, folder: str) -> list[str]:
        """Of the files outside all modules, the nearest that are filed under its name or needed."""
        module = self._repository.modules[folder]
        missing = {name for name, variable in module.variables.items() if variable.default is None}
        for path in self._owned[folder]:
            missing -= (
                self._names_in(path)
                if is_automatic_variable_file(_relative(path, folder))
                else set()
            )
        roots = (path for path, role in self._repository.roles.items() if role is ModuleRole.ROOT)
        others = {posixpath.basename(path) for path in roots} - {posixpath.basename(folder)}
        paths = self._owned[None]
        named = [path for path in paths if posixpath.basename(folder) in path.split("/")[:-1]]
        useful = (path for path in paths if missing & self._names_in(path))
        unclaimed = [path for path in useful if others.isdisjoint(path.split("/"))]
        files = self._variable_files(folder, named or unclaimed)
        nearest = min((file.count("../") for file in files), default=0)
        return [file for file in files if file.count("../") == nearest]

    def _backend_config(self, folder: str, is_wanted: Callable[[set[str]], bool]) -> dict[str, str]:
        """From the one backend file whose path has the wanted words. Credentials are left out."""
        if self._repository.modules[folder].backend is None:
            return {}
        paths = [
            path for path in self._owned[folder] if _BACKEND.fullmatch(_relative(path, folder))
        ]
        wanted = [path for path in paths if is_wanted(_words(_relative(path, folder)))]
        if len(wanted) != 1:
            return {}
        settings = {name: text for name, text in self._read(wanted[0]).items() if text is not None}
        return {k: text for k, text in settings.items() if not any(credentials_in({k: text}))}

    def _names_in(self, path: str) -> set[str]:
        return set(self._read(path))

    def _read(self, path: str) -> dict[str, str | None]:
        """None stands for a value that is no text, number or switch."""
        if path not in self._values:
            found = self._values.setdefault(path, {})
            with suppress(DiagnosticError):
                body = parse_file(read_source(self._repository.root / path, path, secret=True))
                for name, attribute in body.attributes().attributes.items():
                    found[name] = None
                    with suppress(DiagnosticError):
                        found[name] = _text(constant(attribute.expression))
        return self._values[path]


def _largest_group(files: list[str]) -> tuple[str, dict[str, str]]:
    """The glob that matches most of the files, and those files by what its wildcard matched."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        for glob, name in _globs_for(file):
            groups[glob][name] = file
    return max(groups.items(), key=lambda group: len(group[1]), default=("", {}))


def _globs_for(file: str) -> Iterator[tuple[str, str]]:
    """`envs/prod.tfvars` varies by its name, and `envs/prod/terraform.tfvars` by its folder's."""
    folder, name = posixpath.split(file)
    above, last = posixpath.split(folder)
    if not (folder and is_automatic_variable_file(name)):
        ending = name.removeprefix(_stem(name))
        yield posixpath.join(escape(folder), f"*{ending}"), _stem(name)
    if last not in ("", ".."):
        yield posixpath.join(escape(above), "*", escape(name)), last


def _words(text: str) -> set[str]:
    """Without those that only say what kind of file it is, or that it holds environments."""
    words = set(re.split("[/._-]", text))
    return {word for word in words if not _GENERAL.fullmatch(word)}


def _text(value: Value) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else None


def _stem(file: str) -> str:
    return variable_file_stem(posixpath.basename(file))


def _relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")
