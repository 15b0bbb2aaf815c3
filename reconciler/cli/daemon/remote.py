"""The commands that talk to a running daemon. `--json` prints the API's answer as it came."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlencode

import click
import msgspec

from reconciler.cli.daemon.client import URL_VARIABLE, find_daemon
from reconciler.cli.flags import (
    Flags,
    Option,
    TerraformFlags,
    comment_option,
    current_flags,
    kept,
    no_color_option,
    reason_option,
    together,
)
from reconciler.cli.output import remote_text
from reconciler.cli.output.terminal import Terminal, write
from reconciler.daemon.audit import AUDIT_FILTER_HELP, AuditEntry
from reconciler.daemon.data_directory import TOKEN_VARIABLE
from reconciler.daemon.history import FILTER_HELP
from reconciler.daemon.status import Phase
from reconciler.daemon.views import (
    RunDetail,
    RunSummary,
    SettingsView,
    SourceView,
    StackDetail,
    StackSummary,
)
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, warning
from reconciler.reports.lines import Line, counted, printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_View = TypeVar("_View")
_COMPLETION_SECONDS = 2
_DAEMON_OPTIONS = (
    kept("--url", "The daemon's address.", envvar=URL_VARIABLE, metavar="URL"),
    kept(
        "--token",
        f"Your token for the daemon. It is safer to set {TOKEN_VARIABLE}.",
        envvar=TOKEN_VARIABLE,
        metavar="TOKEN",
    ),
    kept("--data-dir", "Use the daemon that has this data directory.", type=Path, metavar="DIR"),
    kept("--config", "Use the daemon that has this settings file.", type=Path, metavar="FILE"),
    kept("--json", "Write the API's JSON.", is_flag=True),
    no_color_option,
)
_filter_options = together(
    *[click.option(f"--{name}", help=text) for name, text in FILTER_HELP.items() if name != "stack"]
)


def daemon_view(function: Callable[..., None], *first: Option) -> click.Command:
    """Makes a command that asks a daemon. The options that find the daemon come after its own."""
    command = click.command(cls=TerraformFlags)(function)
    for option in (*first, *_DAEMON_OPTIONS):
        option(command)
    return command


def daemon_command(function: Callable[..., None]) -> click.Command:
    """Like `daemon_view`, for one that changes something, and so takes a reason."""
    return daemon_view(function, reason_option)


class Remote:
    def __init__(self, flags: Flags | None = None) -> None:
        flags = flags or current_flags()
        data_dir, config = (p and flags.directory / p for p in (flags.data_dir, flags.config))
        self.client = find_daemon(flags.url, flags.token, data_dir, config)
        self.terminal = Terminal(flags.no_color)
        self.as_json = flags.json
        self._reason = {"reason": flags.reason} if flags.reason else {}

    def post(self, path: str, **fields: object) -> bytes:
        """Sends a command, with the reason that was given for it."""
        return self.client.call(path, fields | self._reason)

    def report(self, answer: bytes, *lines: str) -> None:
        if self.as_json:
            _write_json(answer)
        else:
            for line in lines:
                self.terminal.say(printable(line))

    def stacks(self) -> list[StackSummary]:
        return self.client.get("stacks", list[StackSummary])

    def show(self, path: str, kind: type[_View], text: Callable[[_View], list[Line]]) -> None:
        body = self.client.call(path)
        view = self.client.read(body, kind)
        if self.as_json:
            _write_json(body)
        else:
            self.terminal.lines(text(view))

    def send(self, stack: str, command: str, done: str, **fields: object) -> bytes:
        answer = self.post(f"{stack_path(stack)}/{command}", **fields)
        if not self.as_json:
            self.terminal.say(printable(f"{stack}: {done}"))
        return answer

    def send_to_one(self, stack: str | None, command: str, done: str, **fields: object) -> None:
        self.report(self.send(stack or self.only_stack(), command, done, **fields))

    def only_stack(self) -> str:
        if len(stacks := self.stacks()) != 1:
            detail = f'The daemon has {len(stacks)}, which "reconciler status" lists.'
            raise error("Name a stack", detail)
        return stacks[0].name


def _completions(
    offer: Callable[[click.Context, StackSummary], str],
) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    def complete(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        try:
            client = Remote(context.ensure_object(Flags)).client
            client = msgspec.structs.replace(client, timeout=_COMPLETION_SECONDS)
            stacks = client.get("stacks", list[StackSummary])
        except (DiagnosticError, OSError):
            return []
        offers = [(offer(context, stack), stack.status) for stack in stacks]
        return [
            CompletionItem(word, help=s) for word, s in offers if word and word.startswith(start)
        ]

    return complete


stack_names = _completions(lambda _, stack: stack.name)
_plans = _completions(lambda c, stack: stack.plan_id if stack.name == c.params["stack"] else "")
_optional_stack = click.argument("stack", required=False, shell_complete=stack_names)


@daemon_view
@_optional_stack
def status(stack: str | None) -> None:
    """List the daemon's stacks, or show one STACK with its pending plan and drift."""
    remote = Remote()
    if stack:
        remote.show(stack_path(stack), StackDetail, remote_text.stack_lines)
    else:
        remote.show("stacks", list[StackSummary], remote_text.stacks_table)
        remote.terminal.diagnostics(list(_source_warnings(remote)))
    remote.terminal.diagnostics(list(_settings_warnings(remote)))


def _source_warnings(remote: Remote) -> Iterator[Diagnostic]:
    for source in remote.client.get("sources", list[SourceView]):
        yield from (warning("A folder gets no stack", text) for text in source.unmanaged_folders)
        if source.error:
            yield warning(f'The source "{source.name}" cannot be read', source.error)


def _settings_warnings(remote: Remote) -> Iterator[Diagnostic]:
    settings = remote.client.get("settings", SettingsView)
    if settings.error:
        yield warning("The settings file was rejected, so the old settings apply", settings.error)
    if settings.needs_restart:
        yield warning("Some changed settings need a restart", ", ".join(settings.needs_restart))


@daemon_view
@_optional_stack
@_filter_options
@click.option("--limit", type=int, default=20, show_default=True, help="How many runs to show.")
@click.option("--before", metavar="RUN", help="Show the runs before this one.")
@click.option("--run", metavar="RUN", help="Show this run, with its plan and output.")
def history(run: str | None, **given: object) -> None:
    """Show past runs, newest first. STACK limits them to a stack, and may contain *."""
    remote = Remote()
    if run:
        remote.show(f"runs/{segment(run)}", RunDetail, remote_text.run_lines)
        return
    if given["stack"] == "":
        raise click.UsageError("The stack's name is empty.")
    query = {name: value for name, value in given.items() if value is not None}
    path = f"runs?{urlencode(query, errors='replace')}"
    remote.show(path, list[RunSummary], remote_text.runs_table)


@daemon_view
@_optional_stack
@click.option("--person", metavar="NAME", help=AUDIT_FILTER_HELP["person"])
@click.option("--since", metavar="DATE", help=AUDIT_FILTER_HELP["since"])
@click.option("--until", metavar="DATE", help=AUDIT_FILTER_HELP["until"])
@click.option("--limit", type=int, help="How many entries to show.  [default: 50]")
@click.option("--before", metavar="ID", help="Show the entries before this one.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv"]),
    help="Export every matching entry in this format.",
)
def audit(**given: object) -> None:
    """Show the audit trail, newest first. STACK limits it to a stack, and may contain *."""
    asked = {name: value for name, value in given.items() if value is not None}
    if "" in asked.values():
        raise click.UsageError("A filter is empty.")
    if "format" in asked and (current_flags().json or asked.keys() & {"limit", "before"}):
        raise click.UsageError(
            "--format exports all that match, so it takes no --json, --limit or --before."
        )
    remote, query = Remote(), urlencode(asked, errors="replace")
    if "format" in asked:
        write(remote.client.call(f"audit/export?{query}").decode())
    else:
        remote.show(f"audit?{query}", list[AuditEntry], remote_text.audit_table)


@daemon_command
@click.argument("stack", shell_complete=stack_names)
@click.argument("plan_id", shell_complete=_plans)
@click.option(
    "--pull-request",
    type=int,
    metavar="NUMBER",
    help="Approve the preview of this pull request instead.",
)
@comment_option
def approve(stack: str, plan_id: str, pull_request: int | None, comment: str) -> None:
    """Approve the held plan PLAN_ID. "reconciler status STACK" shows the plan and its id."""
    remote, comments = Remote(), {"comment": comment} if comment else {}
    if pull_request is not None:
        path = f"{stack_path(stack)}/approve-preview"
        answer = remote.post(path, pull_request=pull_request, digest=plan_id, **comments)
        remote.report(answer, f"{stack}: pull request {pull_request} approved for its merge.")
        return
    answer = remote.send(stack, "approve", f"plan {plan_id} approved.", plan_id=plan_id, **comments)
    if remote.as_json:
        _write_json(answer)
    elif missing := remote.client.read(answer, StackSummary).approvals_missing:
        remote.terminal.say(f"It needs {counted(missing, 'more approval')}.")


@daemon_command
@click.argument("stack", shell_complete=stack_names)
@click.argument("plan_id", required=False, shell_complete=_plans)
def reject(stack: str, plan_id: str | None) -> None:
    """Reject the plan PLAN_ID, or whichever is pending. It can still be approved later."""
    remote = Remote()
    plan_id = plan_id or remote.client.get(stack_path(stack), StackDetail).summary.plan_id
    remote.send_to_one(stack, "reject", f"plan {plan_id} rejected.", plan_id=plan_id)


@daemon_command
@_optional_stack
@click.option("--all", "every", is_flag=True, help="Sync every stack that is not paused.")
@click.option(
    "--now", is_flag=True, help="Do not wait for the stacks named in `after` and `depends_on`."
)
def sync(stack: str | None, every: bool, now: bool) -> None:
    """Fetch the source and run STACK, even if it gave up. This returns before the run ends."""
    if stack is not None and every:
        raise click.UsageError("Give either STACK or --all.")
    if stack == "":
        raise click.UsageError("The stack's name is empty.")
    if every and now:
        raise click.UsageError("--now is for one stack at a time.")
    remote, done = Remote(), "sync requested."
    if not every:
        remote.send_to_one(stack, "sync", done, **({"now": True} if now else {}))
        return
    stacks = [s for s in remote.stacks() if not (s.pauses or s.status is Phase.ORPHANED)]
    answers = [remote.send(each.name, "sync", done) for each in stacks]
    remote.report(b"[%b]" % b",".join(answers))


@daemon_command
@click.argument("old", shell_complete=stack_names)
@click.argument("new", shell_complete=stack_names)
def rename(old: str, new: str) -> None:
    """Give the state, records and history of the stack OLD to its new name, NEW.

    First move the folder, or change the name in the settings. Both stacks are then held.
    """
    Remote().send_to_one(old, "rename", f"renamed to {new}.", new_name=new)


def stack_path(stack: str) -> str:
    return f"stacks/{segment(stack)}"


def segment(name: str) -> str:
    if "/" in name or not name.strip("."):
        raise error(f'"{name}" is not a valid name', 'See "reconciler status".')
    return quote(name, errors="replace")


def _write_json(body: bytes) -> None:
    write(msgspec.json.format(body).decode() + "\n")
