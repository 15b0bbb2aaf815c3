"""Runs `apply --stack` and `destroy --stack`, each in a process of its own.

Such a command is its own worker. The checker is told what a worker and the daemon would have told
each other, so it holds the command's applies to the same rules.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import click

from reconciler.cli import session
from reconciler.cli.daemon_stack.run import CommandRun
from reconciler.cli.flags import Flags
from reconciler.cli.output import terminal
from reconciler.cli.terraform import planning
from reconciler.daemon.workers import describing
from reconciler.daemon.workers.messages import WorkerCommand
from reconciler.language.diagnostics import DiagnosticError
from reconciler.reports.summary import visible_changes
from tests.simulation.checking.ledger import ENVIRONMENT_VARIABLES
from tests.simulation.kernel import Process, kernel


class Shell(Process):
    def __init__(self, world, command, stack, *flags):
        super().__init__("shell")
        self.world, self.command, self.stack = world, command, stack
        words = [f"--stack={stack}", f"--data-dir={world.data}", "--input=false", *flags]
        words.append(f"--config={world.folder / 'settings.yaml'}")

        def main():
            try:
                getattr(planning, command).main(
                    words, f"reconciler {command}", standalone_mode=False, obj=Flags()
                )
            except DiagnosticError as problem:
                terminal.Terminal().diagnostics(problem.diagnostics)
            self.end(0)

        kernel.spawn(main, self)

    def tell(self, message):
        self.world.checker.overhear(self, self.stack, message)


def install():
    begin, applying = CommandRun.__init__, CommandRun.applying

    def begin_and_tell(run, *arguments):
        begin(run, *arguments)
        kernel.process.tell(run._job)

    @contextmanager
    def apply_and_tell(run, plan, *arguments):
        tell, verdict = kernel.process.tell, run._verdict
        with applying(run, plan, *arguments) as apply:
            steps = describing.steps_of(visible_changes(plan), plan.secrets)
            facts = {"is_minimal": False, "change_ids": (), "awaits": bool(verdict)}
            tell(SimpleNamespace(name="Planned", verdict=verdict, steps=steps, **facts))
            if verdict:
                tell(WorkerCommand.APPLY)

            def carry_out(observer):
                result = apply(observer)
                facts = {"errors": result.failed, "interrupted": result.interrupted}
                tell(SimpleNamespace(name="Applied", **facts))
                return result

            yield carry_out

    def show(text, *_, **__):
        if text.strip():
            kernel.process.world.logged("shell", {"event": text.strip()})

    CommandRun.__init__, CommandRun.applying = begin_and_tell, apply_and_tell
    session.os, session._handling = SimpleNamespace(environ=ENVIRONMENT_VARIABLES), nullcontext
    terminal.write = click.echo = show
