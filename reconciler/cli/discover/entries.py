"""Turns the root modules that load into entries of `stacks`, as few as describe them exactly."""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from glob import escape, has_magic
from itertools import chain, combinations, count
from typing import Any

from msgspec import Struct

from reconciler.cli.discover.checking import LoadResult
from reconciler.cli.discover.folders import Repository
from reconciler.daemon.settings.placeholders import fill, fill_all, placeholders_in
from reconciler.daemon.settings.values import as_name, as_name_part, is_name
from reconciler.sources.base import with_folders
from reconciler.system.file_names import is_automatic_variable_file
from reconciler.system.globs import captures

_MOST_WILDCARDS = 3
_LONGEST_ENVIRONMENT = 50
_GENERAL = re.compile("terraform|tofu|tf|src|infra|infrastructure|live|(env|environment|stack)s?")
_GUESSED_WORKSPACE = "Each environment's workspace is a guess. Check it, then remove the policy."
_READS_WORKSPACE = "It reads terraform.workspace. Set its workspace, then remove the policy."


class StackEntry(Struct, frozen=True):
    settings: dict[str, Any]
    notes: tuple[str, ...]


class _Draft(Struct, frozen=True):
    """The entry of one folder, but for its name and its path."""

    folder: str
    settings: dict[str, Any]
    environments: list[str]
    """The name of each stack's environment."""
    suffix: str
    """The end of the entry's name. `{env}` stands for the wildcard of `discover_var_files`."""
    notes: tuple[str, ...]
    excluded: tuple[str, ...] = ()


class EntryWriter:
    def __init__(
        self, repository: Repository, source: str, findings: Mapping[str, Sequence[LoadResult]]
    ) -> None:
        """`findings` has, for each root module, those of its environments that load."""
        self._repository, self._source, self._findings = repository, source, findings
        shared = posixpath.commonpath(list(findings) or ["."])
        self._shared_steps = len(shared.split("/")) if shared else 0
        self._taken: set[str] = set()
        self._matched: dict[str, set[str]] = defaultdict(set)
        """The modules that each glob would discover."""
        for folder in repository.modules:
            for glob in _globs_for(folder):
                self._matched[glob].add(folder)

    def entries(self) -> list[StackEntry]:
        alike: dict[str, dict[str, _Draft]] = defaultdict(dict)
        for draft in chain.from_iterable(map(self._drafts, self._findings.values())):
            alike[json.dumps([draft.settings, draft.suffix])][draft.folder] = draft
        found = [entry for drafts in alike.values() for entry in self._compacted(drafts)]
        return sorted(found, key=lambda one: one.settings.get("discover") or one.settings["path"])

    def _drafts(self, findings: Sequence[LoadResult]) -> Iterator[_Draft]:
        """One for all of a folder's environments if a glob describes them, or else one for each."""
        folder, glob = findings[0].folder, findings[0].environment.glob
        placeholder = "{file}" if posixpath.basename(glob).startswith("*") else "{env}"
        templates = [_template(finding, placeholder) for finding in findings]
        is_regular = glob and glob.count("*") == 1 and "[" not in glob
        if (
            is_regular
            and templates[0] is not None
            and all(one == templates[0] for one in templates)
        ):
            own = {
                posixpath.normpath(f"{folder}/{one.environment.var_files[-1]}") for one in findings
            }
            yield _Draft(
                folder,
                templates[0],
                [one.environment.name for one in findings],
                placeholder,
                _notes(findings),
                tuple(path for path in self._files_matching(folder, glob) if path not in own),
            )
            return
        for finding in findings:
            name = finding.environment.name
            yield _Draft(
                folder,
                _settings(finding, as_name(name)),
                [name],
                as_name_part(name),
                _notes([finding]),
            )

    def _files_matching(self, folder: str, glob: str) -> Iterator[str]:
        whole = posixpath.normpath(f"{escape(folder)}/{glob}")
        for above, names in self._repository.files.items():
            if captures(posixpath.dirname(whole), above) is not None:
                for name in names:
                    is_skipped = name.startswith(".") or (
                        above == folder and is_automatic_variable_file(name)
                    )
                    if not is_skipped and captures(posixpath.basename(whole), name) is not None:
                        yield posixpath.normpath(f"{above}/{name}")

    def _compacted(self, drafts: Mapping[str, _Draft]) -> Iterator[StackEntry]:
        """Takes the glob that saves most lines, for as long as one saves any."""
        left = dict(drafts)
        globs = {
            glob for one in drafts.values() if _is_plain(one) for glob in _globs_for(one.folder)
        }
        while globs := {glob for glob in globs if len(self._matched[glob] & left.keys()) > 1}:
            glob = max(sorted(globs), key=lambda glob: self._merit(glob, left))
            if self._merit(glob, left)[0] < 2:
                break
            globs.remove(glob)
            covered = [left[folder] for folder in sorted(self._matched[glob] & left.keys())]
            if all(map(_is_plain, covered)) and (entry := self._discovering(glob, covered)):
                yield entry
                left = {at: one for at, one in left.items() if at not in self._matched[glob]}
        yield from map(self._listed, left.values())

    def _merit(self, glob: str, wanted: Collection[str]) -> tuple[int, int]:
        covered = self._matched[glob].intersection(wanted)
        return len(covered) - 2 * len(self._exclusions(glob, covered)), -glob.count("*")

    def _exclusions(self, glob: str, covered: Collection[str]) -> list[str]:
        """For each other module that the glob matches, the highest folder that holds no stack."""
        needed = with_folders(covered)
        others = self._matched[glob].difference(covered)
        return sorted({min(with_folders([other]) - needed, key=len) for other in others})

    def _discovering(self, glob: str, drafts: Sequence[_Draft]) -> StackEntry | None:
        numbers = count(1)
        steps = [
            f"{{{next(numbers)}}}" if step == "*" else as_name_part(step)
            for step in glob.split("/")
        ]
        own = f"{{{next(numbers)}}}"
        exclude = [*self._exclusions(glob, [one.folder for one in drafts])]
        exclude += [path for one in drafts for path in one.excluded]
        notes = [f"{one.folder}: {note}" for one in drafts for note in one.notes]
        for name in self._names(steps, drafts[0].suffix.replace("{env}", own)):
            stacks = [
                fill(
                    name,
                    dict(
                        zip(
                            map(str, count(1)),
                            (*(captures(glob, one.folder) or ()), env),
                            strict=False,
                        ),
                        file=env,
                    ),
                )
                for one in drafts
                for env in one.environments
            ]
            if self._take(name, stacks):
                return self._entry(name, {"discover": glob}, drafts[0], own, exclude, notes)
        return None

    def _listed(self, draft: _Draft) -> StackEntry:
        steps = [self._source] if draft.folder == "." else draft.folder.split("/")
        names = list(
            self._names(
                [as_name_part(step) for step in steps], draft.suffix.replace("{env}", "{1}")
            )
        )
        # Only a number tells `a-b/c` from `a/b-c`, or two long names from each other.
        ending = "-{1}" if "discover_var_files" in draft.settings else ""
        numbered = (f"{number}-{as_name(steps[-1])[:40]}{ending}" for number in count(1))
        for name in chain(names, numbered):
            stacks = [fill(name, {"1": env, "file": env}) for env in draft.environments]
            if self._take(name, stacks):
                break
        return self._entry(name, {"path": draft.folder}, draft, "{1}", draft.excluded, draft.notes)

    def _names(self, steps: Sequence[str], suffix: str) -> Iterator[str]:
        """First without the steps that tell no stacks apart, and then with all of them."""
        telling = [step for step in steps[self._shared_steps :] if not _GENERAL.fullmatch(step)]
        for chosen in (telling or steps[-1:], steps):
            yield "-".join(filter(None, [*chosen, suffix])).lstrip(".-")

    def _take(self, name: str, stacks: Sequence[str]) -> bool:
        names = set(map(as_name, stacks))
        is_free = len(names) == len(stacks) and self._taken.isdisjoint(names)
        if is_taken := is_free and is_name(fill_all(name, "x")):
            self._taken |= names
        return is_taken

    def _entry(
        self,
        name: str,
        place: dict[str, str],
        draft: _Draft,
        environment: str,
        exclude: Sequence[str],
        notes: Sequence[str],
    ) -> StackEntry:
        """`environment` is the placeholder that stands for the name of a variable file's folder."""
        settings = json.loads(json.dumps(draft.settings).replace("{env}", environment))
        excluded = {"exclude": list(map(escape, exclude))} if exclude else {}
        return StackEntry(
            {"name": name, "source": self._source, **place, **settings, **excluded}, tuple(notes)
        )


def _settings(finding: LoadResult, workspace: str) -> dict[str, Any]:
    """Builds the entry of a listed stack."""
    environment, settings = finding.environment, dict[str, Any]()
    if environment.var_files:
        settings["var_files"] = list(environment.var_files)
    if environment.backend_config:
        settings["backend_config"] = environment.backend_config
    if _needs_workspace(finding):
        settings["workspace"] = workspace
    if _guess(finding):
        settings["policy"] = {"mode": "approve"}
    return settings


def _template(finding: LoadResult, placeholder: str) -> dict[str, Any] | None:
    """Builds an entry that discovers variable files, or None if a name or a text prevents it."""
    environment, settings = finding.environment, _settings(finding, placeholder)
    texts = [*environment.var_files, *environment.backend_config.values()]
    if (
        any("{" in text for text in texts)
        or not is_name(environment.name)
        or len(environment.name) > _LONGEST_ENVIRONMENT
    ):
        return None
    if shared := settings.pop("var_files")[:-1]:
        settings["var_files"] = shared
    if config := environment.backend_config:
        settings["backend_config"] = {
            k: v.replace(environment.name, placeholder) for k, v in config.items()
        }
    return {"discover_var_files": environment.glob, **settings}


def _needs_workspace(finding: LoadResult) -> bool:
    """Nothing else gives this environment a state of its own."""
    environment = finding.environment
    return bool(environment.name) and not (environment.backend_config or finding.backend_varies)


def _guess(finding: LoadResult) -> str:
    """In a wrong workspace a backend has no state, and a plan would create everything again."""
    if not finding.has_backend:
        return ""
    if _needs_workspace(finding):
        return _GUESSED_WORKSPACE
    return _READS_WORKSPACE if finding.reads_workspace else ""


def _notes(findings: Sequence[LoadResult]) -> tuple[str, ...]:
    needs = [f"It needs {need}." for finding in findings for need in finding.needs]
    return tuple(filter(None, dict.fromkeys([*map(_guess, findings), *needs])))


def _is_plain(draft: _Draft) -> bool:
    """Whether its texts mean the same in an entry that has placeholders."""
    texts = [
        *draft.settings.get("var_files", ()),
        *draft.settings.get("backend_config", {}).values(),
    ]
    return "discover_var_files" in draft.settings or not any(map(placeholders_in, texts))


def _globs_for(folder: str) -> Iterator[str]:
    steps = folder.split("/")
    for size in range(1, _MOST_WILDCARDS + 1) if folder != "." else ():
        for wild in combinations(range(len(steps)), size):
            if not any(has_magic(step) for at, step in enumerate(steps) if at not in wild):
                yield "/".join("*" if at in wild else step for at, step in enumerate(steps))
