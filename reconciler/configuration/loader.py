"""Loads a root module and all that it calls.

A Loader lives as long as its stack. Each load reads every file again and compares the text, which
no timestamp can fool, and hands back the very same objects for whatever did not change.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from reconciler.configuration import frozen
from reconciler.configuration.files import read_files
from reconciler.configuration.folder import Folder
from reconciler.configuration.inputs import Input, VariableSources, prepare, static_scope
from reconciler.configuration.model import Configuration, Module, ModuleCall, ModuleTree, Variable
from reconciler.configuration.problems import Problems, without_credentials
from reconciler.configuration.protection import protected_subjects, with_protection
from reconciler.configuration.refusals import refuse_unsupported_settings
from reconciler.configuration.static_symbols import StaticSymbols
from reconciler.configuration.tree_checks import check_arguments, check_tree
from reconciler.configuration.versions import Constraints
from reconciler.language.addresses import ModulePath
from reconciler.language.body import Expression
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, SourceFile, error, suggest
from reconciler.language.parsing import ParseCache
from reconciler.language.scope import Scope
from reconciler.language.values import Null, Sensitive, Value
from reconciler.system.file_names import terraform_data_directory
from reconciler.system.git_access import GitCredentials
from reconciler.system.limits import MAX_MODULE_CALLS, MAX_MODULE_DEPTH

if TYPE_CHECKING:
    from reconciler.configuration.packages.installer import Installer

_LOCAL_PREFIXES = ("./", "../", ".\\", "..\\")


class NoConfigurationError(DiagnosticError):
    """The root folder is missing, or holds no configuration file."""


class Loader:
    def __init__(
        self,
        directory: Path,
        private_directory: Path,
        cache_directory: Path,
        environment: Mapping[str, str],
        git_credentials: GitCredentials | None = None,
    ) -> None:
        self.git_credentials = git_credentials
        self.directory = directory
        self.private_directory = private_directory
        self.cache_directory = cache_directory
        self.environment = environment
        self.parser = ParseCache(cache_directory)
        self.installed: set[tuple[str, str]] = set()
        """The source and the version constraint of each remote module that it has loaded."""
        self._folders: dict[str, Folder] = {}
        self._last: Configuration | None = None

    def load(
        self,
        inputs: Sequence[Input] = (),
        workspace: str = "default",
        upgrade: bool = False,
        extra: SourceFile | None = None,
    ) -> Configuration:
        """Installs remote modules as needed. Raises DiagnosticError with every error found.

        `extra` is read as if it were in the root module's folder.
        """
        refuse_unsupported_settings(self.directory, self.environment)
        walk = _Walk(self, self._folders, workspace, upgrade, extra=extra)
        root = walk.run(inputs, self._last.root if self._last else None)
        self._folders = {directory: self._folders[directory] for directory in walk.modules}
        problems, folders, linked = walk.problems, walk.editable_folders, walk.linked_folders
        if not problems.failed:
            last = self._last
            if (
                last
                and root is last.root
                and (folders, linked) == (last.folders, last.linked_folders)
            ):
                return last
            check_tree(root, problems)
        problems.found = [without_credentials(found) for found in problems.found]
        self._last = Configuration(root, folders, problems.settle(), linked)
        return self._last

    def load_local(self, inputs: Sequence[Input]) -> Configuration:
        """Fetches nothing, and leaves out remote modules. The result cannot be planned."""
        refuse_unsupported_settings(self.directory, self.environment)
        walk = _Walk(self, self._folders, "default", upgrade=False, local_only=True)
        root, problems = walk.run(inputs, None), walk.problems
        if not problems.failed:
            check_tree(root, problems)
        problems.found = [without_credentials(found) for found in problems.found]
        return Configuration(root, walk.editable_folders, problems.settle())

    def installer(self, upgrade: bool) -> Installer:
        from reconciler.configuration.packages.installer import Installer

        folders = self.directory, self.private_directory, self.cache_directory
        return Installer(*folders, self.environment, upgrade, self.git_credentials)

    def root_module(self) -> Module:
        """Reads the root folder alone, as far as it can be read. `load` reports its mistakes."""
        return Folder(self.parser).read(read_files(self.directory, ".", Problems())).module

    def thaw(self, data: bytes) -> Configuration:
        """The configuration as it was frozen, whatever the files say now."""
        refuse_unsupported_settings(self.directory, self.environment)
        return frozen.thaw(data, self.directory, self.parser)


class _Place(Struct, frozen=True):
    """The module call that is being loaded."""

    path: ModulePath
    directory: str
    subdirectory: str | None = None
    """The module's path within its installed package, if it is in one."""
    callers: tuple[str, ...] = ()
    """The folders or remote sources of this module and of those that lead to it."""


class _Walk:
    """Holds the state of one load of a configuration."""

    def __init__(
        self,
        loader: Loader,
        folders: dict[str, Folder],
        workspace: str,
        upgrade: bool,
        local_only: bool = False,
        extra: SourceFile | None = None,
    ) -> None:
        self._extra = extra
        self.problems = Problems()
        self.modules: dict[str, Module] = {}
        self._editable: set[str] = set()
        self._loader = loader
        self._folders = folders
        self._workspace = workspace
        self._upgrade = upgrade
        self._local_only = local_only
        self._broken: set[str] = set()
        self._resolved: dict[str, str] = {}
        self._local_calls: list[tuple[ModulePath, str, str]] = []
        self._calls = 0
        self._installer: Installer | None = None

    def run(self, inputs: Sequence[Input], previous: ModuleTree | None) -> ModuleTree:
        loader = self._loader
        try:
            module = self._module(".")
        except (FileNotFoundError, NotADirectoryError):
            module = None
        except OSError as fault:
            raise error(
                "Cannot read the folder", f"{loader.directory}: {fault.strerror}."
            ) from None
        if module is None or not (module.files or self._broken):
            state = "has no .tf, .tf.json or .tofu file" if module else "is not a folder"
            detail = f"{loader.directory} {state}."
            raise NoConfigurationError(Diagnostic("No configuration files", detail))
        sources = VariableSources(loader.directory, loader.environment, inputs)
        scope = static_scope(module, sources, self._workspace)
        try:
            return self._tree(_Place((), ".", callers=(".",)), module, scope, previous)
        finally:
            if self._installer is not None:
                with self.problems:
                    self._installer.finish(self._local_calls)

    def _module(self, directory: str) -> Module:
        """Raises OSError."""
        if directory not in self.modules:
            problems = Problems()
            sources = read_files(self._loader.directory, directory, problems)
            if self._extra and directory == ".":
                sources.append(self._extra)
            reading = self._folders.setdefault(directory, Folder(self._loader.parser)).read(sources)
            problems.extend(reading.diagnostics)
            if problems.failed:
                self._broken.add(directory)
            self.problems.extend(problems.found)
            self.modules[directory] = reading.module
        return self.modules[directory]

    def _tree(
        self, place: _Place, module: Module, scope: Scope, previous: ModuleTree | None
    ) -> ModuleTree:
        children = {}
        # A local path may lead into the package that a remote call installs.
        for name, call in sorted(module.calls.items(), key=lambda item: _is_local(item[1].source)):
            self._calls += 1
            if self._calls > MAX_MODULE_CALLS:
                detail = (
                    f"The limit is {MAX_MODULE_CALLS:,} module calls, including those in nested "
                    "modules."
                )
                if self._calls == MAX_MODULE_CALLS + 1:
                    self.problems.error("Too many module calls", detail, call.range)
                break
            try:
                earlier = previous and previous.children.get(name)
                if child := self._child(place, call, scope, earlier):
                    children[name] = child
            except DiagnosticError as failure:
                self.problems.extend(found.at(call.range) for found in failure.diagnostics)
        children = {name: children[name] for name in module.calls if name in children}
        protected: frozenset[str] = frozenset()
        with self.problems:
            protected = protected_subjects(module, scope)
        if previous and previous.module.files is module.files and previous.protected == protected:
            module = previous.module
            if previous.children == children:
                return previous
        else:
            module = with_protection(module, protected)
        for name, child in children.items():
            if child.directory not in self._broken:
                check_arguments(module.calls[name], child.module, self.problems)
        return ModuleTree(place.path, place.directory, module, children, protected)

    def _child(
        self, caller: _Place, call: ModuleCall, scope: Scope, previous: ModuleTree | None
    ) -> ModuleTree | None:
        if len(caller.path) >= MAX_MODULE_DEPTH:
            raise error("Modules nested too deeply", f"The limit is {MAX_MODULE_DEPTH} levels.")
        source = _static_text(call.source_expression, scope, "source")
        version = _static_text(call.version_expression, scope, "version")
        path = (*caller.path, call.name)
        if _is_local(source):
            if version:
                raise error(
                    "Invalid version", '"version" can be set only for a module from a registry.'
                )
            directory, subdirectory = self._local(caller, source)
            if subdirectory is None:
                subdirectory = self._in_package(directory)
            if self._local_only and subdirectory is not None:
                return None
            identity = directory
            self._local_calls.append((path, source, directory))
        elif self._local_only:
            from reconciler.configuration.packages.sources import parse_source

            parse_source(source)
            Constraints.parse(version, for_module=True)
            return None
        else:
            identity = f"{source} {version}"
            _refuse_cycle(identity, caller, call)
            installed = self._remote().install(path, source, version)
            self._loader.installed.add((source, version))
            directory, subdirectory = installed.directory, installed.subdirectory
        _refuse_cycle(identity, caller, call)
        module = self._called_module(directory)
        if subdirectory is None:
            self._editable.add(directory)

        def value_of(variable: Variable) -> Value:
            argument = call.arguments.get(variable.name)
            given = argument.expression.evaluate(scope) if argument else None
            return prepare(variable, given, call.range)

        symbols = StaticSymbols(module, directory, self._workspace, scope.environment, value_of)
        symbols.check_constants()
        place = _Place(path, directory, subdirectory, (*caller.callers, identity))
        return self._tree(place, module, symbols.scope, previous)

    def _called_module(self, directory: str) -> Module:
        try:
            return self._module(directory)
        except OSError as fault:
            above, name = posixpath.split(directory)
            near = suggest(name, next(os.walk(self._loader.directory / above), ("", (), ()))[1])
            detail = f"{directory}: {fault.strerror}.{near}"
            raise error("Unreadable module directory", detail) from None

    def _local(self, caller: _Place, source: str) -> tuple[str, str | None]:
        """The folder, and where it is in the caller's package."""
        if "\0" in source:
            raise error("Invalid module source address", "A path cannot hold a null character.")
        source, subdirectory = source.replace("\\", "/"), caller.subdirectory
        if subdirectory is not None:
            subdirectory = posixpath.normpath(posixpath.join(subdirectory, source))
            if subdirectory.split("/")[0] == "..":
                detail = f"{source} leads out of the package that this module was installed from."
                raise error("Local module path escapes module package", detail)
        joined = posixpath.normpath(posixpath.join(caller.directory, source))
        if joined not in self._resolved:
            self._resolved[joined] = _follow_links(self._loader.directory, joined)
        return self._resolved[joined], subdirectory

    def _in_package(self, directory: str) -> str | None:
        """Where a path such as `.terraform/modules/library/vpc` lies in an installed package."""
        data = terraform_data_directory(Path(), self._loader.environment)
        packages = posixpath.normpath(f"{data}/modules") + "/"
        return (
            directory.removeprefix(packages).partition("/")[2]
            if directory.startswith(packages)
            else None
        )

    @property
    def editable_folders(self) -> frozenset[Path]:
        root = self._loader.directory
        paths = [root / directory for directory in self._editable]
        plain = [
            path.resolve() if ".." in path.parts or path.is_symlink() else path for path in paths
        ]
        return frozenset([root, *plain])

    @property
    def linked_folders(self) -> frozenset[Path]:
        linked = (named for named, real in self._resolved.items() if named != real)
        return frozenset(self._loader.directory / named for named in linked)

    def _remote(self) -> Installer:
        self._installer = self._installer or self._loader.installer(self._upgrade)
        return self._installer


def _is_local(source: str) -> bool:
    return source.startswith(_LOCAL_PREFIXES) or source in (".", "..")


def _refuse_cycle(identity: str, caller: _Place, call: ModuleCall) -> None:
    if identity in caller.callers:
        path = ".".join(f"module.{name}" for name in (*caller.path, call.name))
        raise error(
            "Module cycle",
            f"{path} calls a module that is already among its callers. A module cannot call "
            "itself, directly or through other modules.",
        )


def _static_text(expression: Expression | None, scope: Scope, name: str) -> str:
    if expression is None:
        return ""
    value = expression.evaluate(scope)
    if isinstance(value, str):
        return value
    if name == "version" and isinstance(value, Null):
        return ""
    if name == "version" and isinstance(value, int | Decimal):
        return str(value)
    reason = "It cannot be sensitive." if isinstance(value, Sensitive) else "It must be a string."
    raise error(f"Invalid module {name}", reason, expression.range)


def _follow_links(root: Path, directory: str) -> str:
    """As OpenTofu does for `path.module`: the result stays relative unless a link is absolute."""
    steps = directory.split("/")
    prefixes = [os.path.join(root, "/".join(steps[: end + 1])) for end in range(len(steps))]
    links = [os.readlink(prefix) for prefix in prefixes if os.path.islink(prefix)]
    if not links:
        return directory
    real = os.path.realpath(root / directory)
    absolute = any(map(os.path.isabs, [directory, *links]))
    return real if absolute else os.path.relpath(real, os.path.realpath(root))
