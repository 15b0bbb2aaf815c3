"""From flags, the environment and the working directory to an engine, for one command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import FrameType
from typing import Any

import click
from msgspec import structs

from reconciler.cli import locations
from reconciler.cli.flags import Flags
from reconciler.cli.output.terminal import Terminal
from reconciler.configuration.inputs import Assignment, Input, VariableFile
from reconciler.configuration.model import Variable
from reconciler.engine.engine import Engine
from reconciler.engine.plan import Plan
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.providers.host import ProviderHost
from reconciler.state.store import Transaction

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOPPING = b"\nStopping once the running operations end. Interrupt again to end them now.\n"
_ABORTING = b"\nEnding the running operations.\n"


class Session:
    def __init__(self, flags: Flags, stack: Stack, providers: ProviderHost, asks: bool) -> None:
        self.flags = flags
        self.terminal = Terminal(flags.no_color, flags.compact_warnings)
        self.can_ask = asks and flags.input and sys.stdin.isatty()
        self.verdict: Callable[[Plan], str] | None = None
        """What the policy of a daemon's stack says to a plan."""
        self.allow_empty = False
        """A daemon's stack whose folder is gone is planned as empty."""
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
                'or release a dead holder\'s with "reconciler force-unlock".',
            )

    @contextmanager
    def editing_state(self, operation: str) -> Iterator[Transaction]:
        """Commits unless the body raises."""
        self.require_lock()
        with self.engine.store().begin(operation, None, self.engine.stack.lock_timeout) as edit:
            yield edit
            with self.stoppable():
                edit.commit()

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
def open_session(asks: bool = True, workspace: str | None = None) -> Iterator[Session]:
    flags = click.get_current_context().ensure_object(Flags)
    with ExitStack() as cleanup:
        cleanup.enter_context(_handling(signal.default_int_handler))
        verdict, allow_empty = None, False
        if flags.stack is None:
            stack = _local_stack(flags, workspace)
        else:
            from reconciler.cli.daemon_stack import daemon_stack

            found = cleanup.enter_context(
                daemon_stack(
                    flags.stack,
                    config=flags.config and flags.directory / flags.config,
                    data_dir=flags.data_dir and flags.directory / flags.data_dir,
                    directory=flags.directory,
                    environment=os.environ,
                )
            )
            stack, verdict, allow_empty = found.stack, found.verdict, found.allow_empty
            click.echo(found.note, err=True)
        providers = ProviderHost(stack.cache_directory)
        cleanup.callback(providers.close)
        session = Session(flags, stack, providers, asks)
        session.verdict, session.allow_empty = verdict, allow_empty
        cleanup.callback(session.engine.close)
        try:
            yield session
        except DiagnosticError as problem:
            raise DiagnosticError(*map(session.engine.secrets.clean, problem.diagnostics)) from None


def _local_stack(flags: Flags, workspace: str | None) -> Stack:
    for name in ("config", "data-dir"):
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
