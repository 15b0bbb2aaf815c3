"""From flags, the environment and the working directory to an engine, for one command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from reconciler.cli import locations
from reconciler.cli.access import Access
from reconciler.cli.flags import Flags, current_flags
from reconciler.cli.output.terminal import Terminal
from reconciler.configuration.inputs import Assignment, Input, VariableFile
from reconciler.configuration.model import Variable
from reconciler.engine.engine import Engine
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.providers.host import ProviderHost
from reconciler.reports.state_text import learn_secrets
from reconciler.state.model import State
from reconciler.state.transaction import Transaction

if TYPE_CHECKING:
    from reconciler.cli.daemon_stack.opening import DaemonStack

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOPPING = b"\nStopping once the running operations end. Interrupt again to end them now.\n"
_LEASE_LOST = b"\nA replica may take the stack over. Ending the running operations.\n"
_ABORTING = b"\nEnding the running operations.\n"


class Session:
    def __init__(
        self,
        flags: Flags,
        stack: Stack,
        providers: ProviderHost,
        asks: bool,
        daemon_stack: DaemonStack | None,
    ) -> None:
        self.flags = flags
        self.terminal = Terminal(flags.no_color, flags.compact_warnings)
        self.can_ask = asks and flags.input and sys.stdin.isatty()
        self.daemon_stack = daemon_stack
        self.asking = False
        self._answers: dict[str, str] = {}
        self._interruptions = 0
        stack = structs.replace(
            stack,
            inputs=[*stack.inputs, *_inputs(flags)],
            ask=self._ask_for if self.can_ask else None,
            parallelism=flags.parallelism or stack.parallelism,
            lock_timeout=stack.lock_timeout if flags.lock_timeout is None else flags.lock_timeout,
        )
        self.engine = Engine(stack, providers, lambda: datetime.now(UTC))
        self.terminal.hide_keys = self.engine.secrets.redact_keys

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """While the engine works, a signal asks it to stop, so that no result goes unrecorded."""
        with _handling(self._interrupt):
            yield

    @property
    def interrupted(self) -> bool:
        return self._interruptions > 0

    def require_lock(self) -> None:
        if not self.flags.lock:
            raise error(
                "The flag --lock=false is not supported here",
                "The state is only ever written under its lock. Wait for it with --lock-timeout, "
                'or release the lock of a process that has died with "reconciler force-unlock".',
            )

    def lock_state(self, operation: str) -> Transaction:
        self.require_lock()
        return self.engine.store().begin(operation, None, self.engine.stack.lock_timeout)

    def commit(self, edit: Transaction, command: str, summary: str) -> None:
        with self.recording(command, summary, edit.snapshot.state), self.stoppable():
            edit.commit()

    def recording(
        self, command: str, summary: str, state: State | None = None
    ) -> AbstractContextManager[None]:
        """If the stack is a daemon's, its history gets a run for what the body changes.

        A summary that names objects comes with their state, since a key may be one of its secrets.
        """
        if self.daemon_stack is None:
            return nullcontext()
        from reconciler.cli.daemon_stack.history import CommandRecord, new_run

        secrets = learn_secrets(state or State(), self.engine.secrets)
        run = new_run(self.daemon_stack, command, secrets.redact_keys(summary))
        return CommandRecord(self.daemon_stack, run, secrets).running()

    def lease_lost(self) -> None:
        """Called from another thread, when another replica may take the stack over."""
        with suppress(OSError):
            os.write(2, _LEASE_LOST)
        self.engine.abort()

    def _interrupt(self, _number: int, _frame: FrameType | None) -> None:
        self._interruptions += 1
        first = self._interruptions == 1
        # The interrupted code may be inside sys.stderr, which cannot be entered twice.
        with suppress(OSError):
            os.write(2, _STOPPING if first else _ABORTING)
        (self.engine.stop if first else self.engine.abort)()

    def _ask_for(self, variable: Variable) -> str:
        name = variable.name
        if name not in self._answers:
            self.asking = True
            with _handling(signal.default_int_handler):
                answer = self.terminal.ask(f"var.{name}", variable.description, variable.sensitive)
            self._answers[name], self.asking = answer, False
        return self._answers[name]


@contextmanager
def open_session(
    access: Access, asks: bool = True, workspace: str | None = None
) -> Iterator[Session]:
    flags = current_flags()
    session: Session | None = None
    found = None

    def on_lease_lost() -> None:
        if session:
            session.lease_lost()

    with ExitStack() as cleanup:
        cleanup.enter_context(_handling(signal.default_int_handler))
        if flags.stack is None:
            stack = _local_stack(flags, workspace)
        else:
            from reconciler.cli.daemon_stack.opening import open_daemon_stack

            opening = open_daemon_stack(flags.stack, flags, access, os.environ, on_lease_lost)
            found = cleanup.enter_context(opening)
            stack = found.stack
            click.echo(f"Using the stack {found.name}, with {found.files}.", err=True)
        providers = ProviderHost(stack.cache_directory)
        cleanup.callback(providers.close)
        session = Session(flags, stack, providers, asks, found)
        cleanup.callback(session.engine.close)
        try:
            if found and access is Access.WRITE:
                found.preparer.reclaim_lock(session.engine)
            yield session
        except DiagnosticError as problem:
            raise DiagnosticError(*map(session.engine.secrets.clean, problem.diagnostics)) from None


def _local_stack(flags: Flags, workspace: str | None) -> Stack:
    for name in ("config", "data-dir", "reason"):
        if name in flags.given:
            raise click.UsageError(f"--{name} needs --stack NAME, to say which stack is meant.")
    root, environment = flags.directory, dict(os.environ)
    workspace = workspace or locations.current_workspace(root, environment)
    return Stack(
        directory=root,
        private_directory=locations.private_directory(root, environment),
        started_in=Path.cwd(),
        cache_directory=locations.cache_directory(environment),
        environment=environment,
        workspace=workspace,
    )


def _inputs(flags: Flags) -> Sequence[Input]:
    assignments, files = iter(flags.var), iter(flags.var_file)
    inputs: list[Input] = []
    for flag in flags.given:
        if flag == "var-file":
            inputs.append(VariableFile(flags.directory / next(files)))
        elif flag == "var":
            name, equals, text = next(assignments).partition("=")
            if not (name and equals):
                # It is not quoted, since it may be a secret whose name was forgotten.
                raise error("Invalid --var flag", "Write it as --var NAME=VALUE.")
            inputs.append(Assignment(name, text))
    return inputs


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], Any]) -> Iterator[None]:
    """A signal that we were started to ignore, as under `nohup`, stays ignored."""
    wanted = [s for s in _STOP_SIGNALS if signal.getsignal(s) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before)
