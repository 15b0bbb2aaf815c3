"""Turns a stack's settings and its checked-out files into what the engine takes.

The daemon's workers and `--stack` commands both come through here, so they see one state and
one journal.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from reconciler.configuration.inputs import Assignment
from reconciler.daemon.workers.spec import StackSpec
from reconciler.daemon.workers.variables import Variables
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import error
from reconciler.policy.model import DuplicateEvidence
from reconciler.sources.checkout.checkout import Checkout
from reconciler.sources.git.remote import SourceCredentials
from reconciler.state import files
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Part
from reconciler.state.backends.local import STATE_FILE, WORKSPACE_DIRECTORY
from reconciler.system.file_names import selected_workspace, terraform_data_directory
from reconciler.system.files import replace_file

_FILES = {Part.STATE: STATE_FILE, Part.RECORDS: f"{STATE_FILE}.records"}


def engine_stack(spec: StackSpec, tree: Checkout, variables: Variables) -> Stack:
    _refuse_other_selected_workspace(spec, tree)
    missing_file = spec.var_file if is_var_file_gone(spec, tree) else ""
    if missing_file or tree.folder_gone:
        # The teardown needs no variables, but the files that are left still name secrets to hide.
        left = [name for name in spec.var_files if (tree.directory / name).exists()]
        spec = replace(spec, var_files=tuple(left))
    inputs, secrets = variables.inputs(spec, tree.directory)
    return Stack(
        name=spec.name,
        directory=tree.directory,
        private_directory=private_directory(spec, tree),
        cache_directory=spec.cache_directory,
        environment=spec.environment,
        workspace=spec.workspace,
        inputs=inputs,
        missing_file=missing_file,
        secrets=secrets,
        backend_config=[Assignment(*setting) for setting in spec.backend_config.items()],
        state_directory=None if tree.in_place else spec.home,
        locate_state=None if tree.in_place else partial(_locate, spec.source_home, tree.root),
        parallelism=spec.parallelism,
        provisioner_time_limit=spec.provisioner_time_limit,
        always_run_destroy_provisioners=spec.always_run_destroy_provisioners,
        provider_choices=spec.provider_choices,
        git_credentials=SourceCredentials(spec.git) if spec.git else None,
        file_history=tree.file_history,
        source_root=tree.root,
        source_files=tree.source_files,
        watch=[*spec.var_files, *[_from_folder(glob, tree) for glob in spec.watch]],
    )


def _from_folder(glob: str, tree: Checkout) -> str:
    is_relative = glob.partition("/")[0] in (".", "..")
    return glob if is_relative else os.path.join(os.path.relpath(tree.root, tree.directory), glob)


def is_var_file_gone(spec: StackSpec, tree: Checkout) -> bool:
    try:
        return bool(spec.var_file) and not os.lstat(tree.root / spec.var_file)
    except OSError as problem:  # A file that cannot be read is an error, and no deletion.
        return isinstance(problem, FileNotFoundError | NotADirectoryError)


def _refuse_other_selected_workspace(spec: StackSpec, tree: Checkout) -> None:
    """OpenTofu would use that workspace here, and the stack's own may well be empty."""
    named = spec.environment.get("TF_WORKSPACE")
    if named and named != spec.workspace:
        raise error(
            "TF_WORKSPACE names another workspace",
            f'This stack is in "{spec.workspace}". Unset it, and set the stack\'s `workspace`.',
        )
    if named or spec.workspace != DEFAULT_WORKSPACE:
        return
    selected = selected_workspace(tree.directory, spec.environment)
    if selected not in ("", DEFAULT_WORKSPACE):
        raise error(
            f'The workspace "{selected}" is selected in this folder',
            "The daemon does not follow `workspace select`. Set the stack's `workspace`, or "
            "TF_WORKSPACE without a settings file. To keep the default workspace, set "
            "TF_WORKSPACE=default.",
        )


def private_directory(spec: StackSpec, tree: Checkout) -> Path:
    if tree.in_place:
        return private_in_place(tree.directory, spec.environment, spec.var_file)
    return spec.home / "private"


def private_in_place(directory: Path, environment: Mapping[str, str], var_file: str) -> Path:
    """The stacks of a folder's variable files share none, as their backends may differ."""
    name = f"reconciler-{quote(var_file, safe='')}" if var_file else "reconciler"
    return terraform_data_directory(directory, environment) / name


def seed_of(spec: StackSpec, tree: Checkout) -> dict[Part, bytes]:
    """The state that came with the source. Its records are first, as in any write.

    Nothing tells which of a folder's variable files it was made with, so their stacks get none.
    """
    if spec.workspace != DEFAULT_WORKSPACE or spec.var_file or not (state := tree.seed_state()):
        return {}
    records = tree.directory / _FILES[Part.RECORDS]
    with files.reporting(f"read {records}"):
        found = {Part.RECORDS: records.read_bytes()} if records.is_file() else {}
    return found | {Part.STATE: state}


def make_home(spec: StackSpec, tree: Checkout, may_seed: bool) -> None:
    """Prepares the place outside the tree where the state is kept."""
    if tree.in_place:
        return
    with files.reporting(f"prepare {spec.home}"):
        spec.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        link_state(spec)
        if may_seed and needs_seed(spec, tree):
            seed(spec, tree)


def link_state(spec: StackSpec) -> None:
    """Lets the source's other stacks find this stack's state by its folder."""
    link = _state_link(spec.source_home, spec.path)
    if spec.var_file or spec.workspace != DEFAULT_WORKSPACE:
        which = hashlib.sha256(f"{spec.workspace} {spec.var_file}".encode()).hexdigest()[:16]
        link = link.with_name(f"{link.name},{which}")
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.resolve() != spec.home.resolve():
        link.unlink(missing_ok=True)
        with suppress(FileExistsError):  # Another stack of the same folder was quicker.
            link.symlink_to(os.path.relpath(spec.home, link.parent))


def needs_seed(spec: StackSpec, tree: Checkout) -> bool:
    return not (spec.home / STATE_FILE).exists() and bool(seed_of(spec, tree))


def seed(spec: StackSpec, tree: Checkout) -> None:
    for part, data in seed_of(spec, tree).items():
        replace_file(spec.home / _FILES[part], data)


def with_state_files(
    evidence: DuplicateEvidence, spec: StackSpec, backend: str
) -> DuplicateEvidence:
    """Adds where the daemon looks for a local state, and where the clone has one.

    `backend` is the backend's identity, which for a local file is its real path.
    """
    state_file = backend if os.path.isabs(backend) else ""
    names = [STATE_FILE]
    if state_file:
        names.insert(0, os.path.relpath(state_file, os.path.realpath(spec.home)))
    elif spec.workspace != DEFAULT_WORKSPACE:
        names.insert(0, f"{WORKSPACE_DIRECTORY}/{spec.workspace}/{STATE_FILE}")
    folder = evidence.clone_folder
    paths = [os.path.normpath(f"{folder}/{name}") for name in names] if folder else []
    found = next((path for path in paths if os.path.isfile(path) and os.path.getsize(path)), "")
    records = bool(found) and os.path.isfile(f"{found}.records")
    return replace(evidence, state_file=state_file, state_in_clone=found, records_in_clone=records)


def _state_link(source_home: Path, folder: str) -> Path:
    """A link from a folder of the source to where the state of that folder's stack is."""
    return Path(source_home, "states", "at-" + quote(folder, safe=""))


def _locate(source_home: Path, root: Path, wanted: Path) -> Path:
    """Lets `terraform_remote_state` find a neighbour's state where Terraform would have put it."""
    inside = Path(os.path.relpath(os.path.normpath(wanted), root))
    if inside.parts[:1] != ("..",):
        for folder in inside.parents:
            link = _state_link(source_home, str(folder))
            homes = [link, *link.parent.glob(f"{link.name},*")]
            places = (home / inside.relative_to(folder) for home in homes)
            kept = {place.resolve(): place for place in places if place.exists()}
            if len(kept) > 1:
                detail = f"Several stacks of {folder} have a {inside.name}. Give each a workspace."
                raise error("Cannot tell which state is meant", detail)
            if kept:
                return kept.popitem()[1]
    return wanted
