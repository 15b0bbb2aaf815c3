"""`--stack NAME`: a daemon's stack for the commands that work on a configuration.

The command gets the stack's settings, state and journal, and the files that the daemon works on.
A `plan` or `validate` with `--config`, made inside a checkout of the stack's repository, gets that
checkout's files instead, which is how CI previews a pull request.
"""

from __future__ import annotations

import os
import re
import secrets
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import click
from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.data_directory import DataDirectory, InUseError, Launch
from reconciler.daemon.database.connection import PLAN_KEY, Database
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.lease import Lease
from reconciler.daemon.replicas.installation import admit, require_single
from reconciler.daemon.settings.dependencies import matching
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.daemon.settings.source import SettingsSource
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.discovery import discover_stacks
from reconciler.daemon.workers.messages import Job
from reconciler.daemon.workers.runner import policy_context
from reconciler.daemon.workers.spec import StackSpec
from reconciler.daemon.workers.stack_paths import engine_stack, make_home
from reconciler.daemon.workers.variables import Variables
from reconciler.engine.plan import Plan
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError, error, suggest
from reconciler.policy.judge import judge
from reconciler.policy.model import Decision
from reconciler.sources.base import DirectorySettings, Revision, Source
from reconciler.sources.catalog import open_source
from reconciler.sources.checkout.checkout import Checkout, check_out

_PREVIEWS = ("plan", "validate")
_READERS = (*_PREVIEWS, "console", "graph", "list", "output", "pull", "show")
"""Among replicas, any other command borrows the stack from its owner."""
_SIGNAL_GAP_SECONDS = 0.2
_MEANINGS = {
    Decision.APPLY: "The daemon would apply this plan.",
    Decision.HOLD: "The daemon would hold this plan for an approval.",
    Decision.DENY: "The daemon would refuse this plan.",
    Decision.WAIT: "The daemon would apply this plan once a window opens.",
    Decision.OBSERVE: "The daemon only observes this stack.",
}


class DaemonStack(Struct, frozen=True):
    stack: Stack
    note: str
    verdict: Callable[[Plan], str]
    allow_empty: bool
    """The stack has a state, so a folder that is gone is planned as empty."""


class _Files(Struct, frozen=True):
    source: Source
    revision: Revision
    about: str


@contextmanager
def daemon_stack(
    name: str,
    *,
    config: Path | None,
    data_dir: Path | None,
    directory: Path,
    environment: Mapping[str, str],
) -> Iterator[DaemonStack]:
    is_preview = click.get_current_context().info_name in _PREVIEWS
    launch = Launch(config=str(config)) if config else _last_launch(data_dir, environment)
    resolved = SettingsSource(launch=launch, environment=environment, data_dir=data_dir).read()
    with ExitStack() as cleanup:
        key, statuses, lease = _recall(resolved, name, is_preview, cleanup)
        finder = _Finder(resolved, directory if config and is_preview else None, cleanup)
        definition = finder.stack(name, statuses)
        spec, files = definition.spec, finder.files(definition.entry.source)
        status = statuses.get(name) or StackStatus(name=name, source="", path="")
        if lease and not lease.epoch:  # The private directory here may be a running owner's.
            spec = replace(spec, home=Path(cleanup.enter_context(TemporaryDirectory())))
        tree = cleanup.enter_context(check_out(files.revision, name, spec.path))
        stack = engine_stack(spec, tree, Variables())
        if lease:
            stack = cleanup.enter_context(_hosted(stack, lease, spec, tree, status))
        else:
            make_home(spec, tree, may_seed=not status.state.backend)
        is_seen = status.revision and status.revision.id == files.revision.id
        if not is_preview:
            tree.will_write()
        job = Job(
            spec=spec,
            revision=files.revision,
            key=key,
            settled_at=status.settled_at if is_seen else None,
            allowed_destroys=files.source.allowed_destroys(
                status.synced_revision or None, files.revision
            ),
        )
        note, verdict = f"Stack {name}, with {files.about}.", partial(_verdict, job, tree)
        yield DaemonStack(stack, note, verdict, allow_empty=bool(status.state.lineage))


def _last_launch(data_dir: Path | None, environment: Mapping[str, str]) -> Launch:
    data = DataDirectory(data_dir) if data_dir else DataDirectory.default(environment)
    if (presence := data.presence()) is None:
        detail = "Name its data directory with --data-dir, or its settings with --config."
        raise error(f"No daemon has run in {data.path}", detail)
    return presence.launch


def _recall(
    resolved: ResolvedSettings, name: str, is_preview: bool, cleanup: ExitStack
) -> tuple[bytes, dict[str, StackStatus], Lease | None]:
    data = resolved.data
    if resolved.is_replica and not (is_preview and _lacks_database(resolved)):
        return _recall_shared(resolved, name, cleanup)
    if not resolved.is_replica:
        require_single(data)
    if resolved.is_replica or not data.database.exists():
        return secrets.token_bytes(32), {}, None
    with closing(Database.in_file(data.database)) as database:
        database.migrate()
        return database.key(PLAN_KEY), StackTable(database).statuses(), None


def _lacks_database(resolved: ResolvedSettings) -> bool:
    """CI can preview a stack that has a remote backend without the daemon's secrets."""
    try:
        resolved.reveal(resolved.settings.database)
    except DiagnosticError:
        click.echo("The secret for `database` is not here, so no state in it is seen.", err=True)
        return True
    return False


def _recall_shared(
    resolved: ResolvedSettings, name: str, cleanup: ExitStack
) -> tuple[bytes, dict[str, StackStatus], Lease]:
    from reconciler.daemon.replicas.borrowing import borrowed

    with closing(Database.shared(resolved.database)) as database:
        database.migrate()
        lease = Lease(
            database=resolved.database, installation=admit(resolved.data, database), stack=name
        )
        if click.get_current_context().info_name not in _READERS:
            say = partial(click.echo, f"Waiting for {name}'s owner to hand it over.", err=True)
            lease = cleanup.enter_context(borrowed(lease, say))
        return database.key(PLAN_KEY), StackTable(database).statuses(), lease


@contextmanager
def _hosted(
    stack: Stack, lease: Lease, spec: StackSpec, tree: Checkout, status: StackStatus
) -> Iterator[Stack]:
    from reconciler.daemon.workers.leased.storage import LeasedStorage

    leased = LeasedStorage(
        lease, spec, tree, on_loss=lambda: Thread(target=_abort, daemon=True).start()
    )
    if lease.epoch and not status.state.backend:
        leased.seed(spec, tree)
    try:
        yield leased.host(stack, spec, tree)
    finally:
        if lease.epoch:
            leased.keep()


def _abort() -> None:
    """As a person would: the second signal ends what is running."""
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SIGNAL_GAP_SECONDS)


def _verdict(job: Job, tree: Checkout, plan: Plan) -> str:
    if not plan.needs_apply:
        return "Verdict: apply. There is nothing to do."
    verdict = judge(plan, job.spec.policy, policy_context(job, tree))
    heading = f"Verdict: {verdict.decision}. {_MEANINGS[verdict.decision]}"
    return "\n".join(filter(None, [heading, verdict.explanation]))


class _Finder:
    """Reads only the sources, and the secrets, that the one stack needs."""

    def __init__(
        self, resolved: ResolvedSettings, preview_in: Path | None, cleanup: ExitStack
    ) -> None:
        self._setup, self._preview_in, self._cleanup = resolved, preview_in, cleanup
        self._files: dict[str, _Files] = {}

    def stack(self, name: str, statuses: Mapping[str, StackStatus]) -> StackDefinition:
        every = self._setup.settings.stacks
        entries = [entry for entry in every if entry.name == name]
        entries = entries or [
            entry for entry in every if entry.discover and matching(entry.name, [name])
        ]
        stacks = discover_stacks(self._setup, entries, self._discover, statuses).stacks
        if name not in stacks:
            near = suggest(name, [*stacks, *statuses, *[entry.name for entry in every]])
            raise error(f'There is no stack "{name}"', f"The settings do not have it.{near}")
        return stacks[name]

    def files(self, source: str) -> _Files:
        if source not in self._files:
            self._files[source] = self._of_checkout(source) or self._of_daemon(source)
        return self._files[source]

    def _discover(self, source: str, glob: str) -> list[str]:
        files = self.files(source)
        return files.source.discover(files.revision, glob)

    def _of_checkout(self, name: str) -> _Files | None:
        url = self._setup.settings.sources[name].git
        if not (url and self._preview_in and (root := _checkout_of(url, self._preview_in))):
            return None
        home = Path(self._cleanup.enter_context(TemporaryDirectory()), "source")
        source = open_source(DirectorySettings(path=root, in_place=False), home)
        return _Files(source, source.fetch(), f"the files in {root}")

    def _of_daemon(self, name: str) -> _Files:
        data = self._setup.data
        source = self._cleanup.enter_context(
            closing(self._setup.open(name, data.source_home(name)))
        )
        try:
            with data.held():
                revision: Revision | None = source.fetch()
        except InUseError:  # The cache is the running daemon's alone.
            revision = source.last()
        if revision is None:
            raise error(f'The daemon has not read "{name}" yet', "`reconciler status` says why.")
        about = f"the files in {revision.in_place}" if revision.in_place else ""
        return _Files(source, revision, about or f"{source.identity} at {revision.id[:12]}")


def _checkout_of(url: str, directory: Path) -> Path | None:
    """CI often clones by another scheme, so only the owner and the name are compared."""

    def git(*arguments: str) -> str:
        run = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True)
        return run.stdout.strip()

    def name_of(text: str) -> list[str]:
        return re.split("[/:]", text.rstrip("/").removesuffix(".git").rstrip("/").lower())[-2:]

    with suppress(OSError):
        if root := git("rev-parse", "--show-toplevel"):
            remotes = git("config", "--get-regexp", r"^remote\..*\.url$").splitlines()
            if name_of(url) in map(name_of, [root, *remotes]):
                return Path(root)
    return None
