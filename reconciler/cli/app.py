"""The table of commands, and the one place where a failure becomes a message and an exit code.

A command's module is imported only when that command runs, so that help and completion are quick
and `plan` does not pay for the daemon.
"""

from __future__ import annotations

import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from reconciler import __version__
from reconciler.cli.flags import Flags, TerraformGroup, chdir_option
from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.system import garbage

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

SECTIONS = {
    "Daemon commands": {
        "run": ("daemon.run:run", "Keep infrastructure in sync with a repository or directory."),
        "discover": ("discover.command:discover", "Print a settings file for a repository."),
        "status": ("daemon.remote:status", "Show the daemon's stacks."),
        "history": ("daemon.remote:history", "Show past runs."),
        "audit": ("daemon.remote:audit", "Show the audit trail: who did what, and when."),
        "approve": ("daemon.remote:approve", "Approve a held plan."),
        "reject": ("daemon.remote:reject", "Reject a held plan."),
        "previews": ("daemon.previews:previews", "Show the previews of pull requests."),
        "preview": (
            "daemon.previews:preview",
            "Allow the preview of a pull request that is waiting.",
        ),
        "sync": ("daemon.remote:sync", "Fetch the source and run a stack now."),
        "pause": ("daemon.operations:pause", "Pause stacks, by name or glob."),
        "resume": ("daemon.operations:resume", "Lift a pause, or let a stalled stack go on."),
        "pauses": ("daemon.operations:pauses", "List the active pauses."),
        "snooze": ("daemon.operations:snooze", "Stop healing some objects' drift for a time."),
        "unsnooze": ("daemon.operations:unsnooze", "End a snooze early."),
        "replace": ("daemon.operations:replace", "Replace one object."),
        "rerun": ("daemon.operations:rerun", "Run one object's provisioners again."),
        "pin": ("daemon.operations:pin", "Keep a stack at an earlier commit."),
        "unpin": ("daemon.operations:unpin", "Let a pinned stack follow its ref again."),
        "rename": ("daemon.remote:rename", "Move a stack's state to its new name."),
        "tokens": ("daemon.tokens:tokens", "List your personal tokens."),
        "revoke": ("daemon.tokens:revoke", "Revoke a personal token, or all of a person's access."),
        "move-to-database": (
            "daemon.move:move_to_database",
            "Move a daemon's state into PostgreSQL.",
        ),
    },
    "Configuration commands": {
        "init": ("terraform.setup:init", "Install modules and providers, and set up the backend."),
        "validate": (
            "terraform.setup:validate",
            "Check the configuration without reading any state.",
        ),
        "plan": ("terraform.planning:plan", "Show the changes that the configuration calls for."),
        "apply": ("terraform.planning:apply", "Plan the changes and make them."),
        "destroy": ("terraform.planning:destroy", "Destroy all managed objects."),
        "show": ("terraform.show:show", "Show the state or a saved plan."),
        "output": ("terraform.show:output", "Show the root module's outputs."),
        "console": ("terraform.console:console", "Evaluate expressions interactively."),
        "graph": ("terraform.show:graph", "Print the dependencies between blocks, for Graphviz."),
        "version": ("terraform.setup:version", "Show this program's version."),
    },
    "State commands": {
        "state": ("terraform.state:state", "List, show, move and remove stored objects."),
        "import": ("terraform.planning:import_object", "Add an existing object to the state."),
        "workspace": (
            "terraform.workspace:workspace",
            "Keep several states for one configuration.",
        ),
        "taint": ("terraform.state_edits:taint", "Mark an object to be replaced."),
        "untaint": ("terraform.state_edits:untaint", "Remove an object's tainted mark."),
        "force-unlock": (
            "terraform.state_edits:force_unlock",
            "Release a lock whose holder is gone.",
        ),
        "forget-host-keys": (
            "terraform.state_edits:forget_host_keys",
            "Forget an object's pinned SSH host keys.",
        ),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
FAILED, INTERRUPTED, BROKEN_PIPE = 1, 128 + signal.SIGINT, 128 + signal.SIGPIPE


class _Table(TerraformGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module, name = COMMANDS[cmd_name][0].split(":")
            command: click.Command = getattr(import_module(f"reconciler.cli.{module}"), name)
            return command
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            _discard_output()
            return BROKEN_PIPE

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<16}", text) for name, (_, text) in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name][1]) for name in names] + options


@click.group(cls=_Table, context_settings={"help_option_names": ["-h", "--help"]})
@chdir_option
@click.version_option(__version__, message="reconciler %(version)s")
def reconciler() -> None:
    """A GitOps daemon for Terraform configuration, with its own engine."""
    garbage.keep_existing()


def run_command_line() -> int:
    # A closed stream's number would go to the next file opened, which may be the state.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    flags = Flags()
    try:
        code = reconciler.main(prog_name="reconciler", standalone_mode=False, obj=flags)
    except click.ClickException as problem:
        # Not click's own 2, which would read as "there are changes" under --detailed-exitcode.
        problem.show()
        return FAILED
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return INTERRUPTED
    except DiagnosticError as problem:
        return _fail(flags, *problem.diagnostics)
    except OSError as problem:
        where = f": {problem.filename}" if problem.filename else ""
        return _fail(flags, Diagnostic(f"{problem.strerror or problem}{where}"))
    except MemoryError:
        pass  # It is reported below, when the exception no longer holds on to the run's values.
    else:
        return code if isinstance(code, int) else 0
    garbage.collect()
    return _fail(
        flags, Diagnostic("Out of memory", "Give reconciler more memory, or split the stack.")
    )


def report_fault(fault: Exception) -> int:
    """Shows only the exception's type and place, since its text may quote any value."""
    import traceback

    place = "".join(traceback.format_tb(fault.__traceback__))
    click.echo(f"Error: Internal fault ({type(fault).__name__})\nTraceback:\n{place}", err=True)
    return FAILED


def _fail(flags: Flags, *diagnostics: Diagnostic) -> int:
    from reconciler.cli.output.terminal import Terminal

    try:
        (flags.reporter or Terminal(flags.no_color).diagnostics)(diagnostics)
    except OSError:
        _discard_output()
    return FAILED


def _discard_output() -> None:
    """Or else Python would try to write what is buffered once more at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
