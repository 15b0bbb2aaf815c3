"""The command itself: it prints the settings, and on standard error what it found."""

from __future__ import annotations

import os
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import yaml

from reconciler.cli.discover.checking import LoadResult, check
from reconciler.cli.discover.entries import EntryWriter, StackEntry
from reconciler.cli.discover.environments import EnvironmentFinder
from reconciler.cli.discover.folders import ModuleRole, Repository, read_repository
from reconciler.cli.flags import Flags
from reconciler.cli.locations import cache_directory
from reconciler.daemon.settings.placeholders import placeholders_in
from reconciler.daemon.settings.values import as_name
from reconciler.language.diagnostics import Diagnostic, error
from reconciler.language.parsing import ParseCache
from reconciler.reports.lines import counted, printable

_SHOWN_ERRORS = 3
_PLURALS = {
    ModuleRole.UNUSED: "modules that nothing here calls",
    ModuleRole.INERT: "modules without resources",
}


@click.command()
@click.argument("folder", type=Path, default=".")
@click.pass_obj
def discover(flags: Flags, folder: Path) -> None:
    """Print a settings file for the repository in FOLDER, and say which root modules load.

    It runs none of the repository's code, and fetches nothing.
    """
    directory, cache = (flags.directory / folder).resolve(), cache_directory(os.environ)
    if not directory.is_dir():
        raise error(f"{folder} is not a folder", "Name a checkout of the repository.")
    root, url = _origin(directory) or (directory, "")
    repository = read_repository(root, os.path.relpath(directory, root), ParseCache(cache))
    if not repository.roles:
        raise error("No configuration files", f"{directory} has no .tf or .tofu file at any depth.")
    finder = EnvironmentFinder(repository)
    for path, role in repository.roles.items():
        if role is ModuleRole.UNUSED and finder.has_variable_files(path):
            repository.roles[path] = ModuleRole.ROOT
    roots = [path for path, role in repository.roles.items() if role is ModuleRole.ROOT]
    findings = {path: check(root, path, finder.of(path), cache) for path in roots}
    click.echo("\n".join(map(printable, _report(repository, findings))), err=True)
    click.echo("\n".join(_settings_lines(repository, url, findings)))


def _origin(directory: Path) -> tuple[Path, str] | None:
    """The top of the checkout, and the URL that it was cloned from, without credentials."""
    with suppress(ImportError, OSError, ValueError, subprocess.SubprocessError):
        from reconciler.system.git import Git

        git = Git(directory, os.environ, timeout=60)
        root = Path(git.rev_parse(show_toplevel=True).strip()).resolve()
        url = git.config("--get", "remote.origin.url").strip()
        if (parts := urlsplit(url)).scheme in ("http", "https"):
            url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if directory.is_relative_to(root):
            return root, url if ":" in url else os.path.normpath(root / url)
    return None


def _settings_lines(
    repository: Repository, url: str, findings: Mapping[str, Sequence[LoadResult]]
) -> Iterator[str]:
    name = as_name(repository.root.name)
    loading = {path: [one for one in found if not one.errors] for path, found in findings.items()}
    entries = EntryWriter(
        repository, name, {p: found for p, found in loading.items() if found}
    ).entries()
    source: dict[str, Any] = {"git": url} if url else {"directory": str(repository.root)}
    if not url and any(map(_needs_own_copy, entries)):
        source["in_place"] = False
    yield from _yaml({"sources": {name: source}})
    yield "stacks:" if entries else "stacks: []"
    for entry in entries:
        yield from (f"  # {printable(note)}" for note in entry.notes)
        yield from (f"  {line}" for line in _yaml([entry.settings]))
    for finding in (one for found in findings.values() for one in found if one.errors):
        yield f"  # Left out: {printable(f'{_subject(finding)}: {finding.errors[0].summary}')}."


def _needs_own_copy(entry: StackEntry) -> bool:
    """Stacks that work in one folder can be told apart only by a workspace or a placeholder."""
    settings = entry.settings
    if "discover_var_files" not in settings:
        return "backend_config" in settings and "var_files" in settings
    texts = [settings.get("workspace", ""), *settings.get("backend_config", {}).values()]
    return not any(map(placeholders_in, texts))


def _yaml(data: object) -> list[str]:
    return yaml.safe_dump(data, sort_keys=False, width=1000).splitlines()


def _report(repository: Repository, findings: Mapping[str, Sequence[LoadResult]]) -> Iterator[str]:
    for path, role in repository.roles.items():
        if role is not ModuleRole.ROOT:
            yield f"{path}: {role}"
        for finding in findings.get(path, ()):
            yield from _finding_lines(finding)
    loaded = sum(not any(one.errors for one in found) for found in findings.values())
    stacks = sum(not one.errors for found in findings.values() for one in found)
    others = Counter(role for role in repository.roles.values() if role is not ModuleRole.ROOT)
    yield ""
    roots = counted(len(findings), "root module")
    yield f"Loaded {loaded} of {roots}, as {counted(stacks, 'stack')}."
    if others:
        texts = [
            f"{n} {role if n == 1 else _PLURALS.get(role, f'{role}s')}"
            for role, n in others.items()
        ]
        yield f"Passed over: {', '.join(texts)}."


def _finding_lines(finding: LoadResult) -> Iterator[str]:
    if finding.errors:
        yield f"{_subject(finding)}: does not load"
        yield from (f"    {_error_text(one)}" for one in finding.errors[:_SHOWN_ERRORS])
        if (more := len(finding.errors) - _SHOWN_ERRORS) > 0:
            yield f"    And {counted(more, 'more error')}."
        return
    remote = finding.remote_modules
    unread = f" ({counted(remote, 'remote module')} not read)" if remote else ""
    yield f"{_subject(finding)}: loads{unread}"
    yield from (f"    It needs {need}." for need in finding.needs)


def _subject(finding: LoadResult) -> str:
    environment = finding.environment
    return (
        f"{finding.folder} with {environment.var_files[-1]}" if environment.name else finding.folder
    )


def _error_text(found: Diagnostic) -> str:
    place = f"{found.range.file.name} line {found.range.line}: " if found.range else ""
    return " ".join(f"{place}{found.summary}. {found.detail}".split())
