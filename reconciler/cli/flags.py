"""Terraform's way of writing flags, on top of click.

Arguments are rewritten before click sees them: one dash becomes two, `-flag=false` is understood,
and a flag that Terraform has and we lack is refused by name. The flags that say which stack is
meant and how to run it are gathered in one `Flags`, so that commands take only their own.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import click
from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, suggest
from reconciler.system import garbage
from reconciler.system.limits import MAX_REASON_LENGTH

Option: TypeAlias = Callable[[Any], Any]

_LOCAL_PATH = 'Set "path" in a backend "local" block.'
_OPENTOFU = "Use OpenTofu's command, which works on the same files."
_BACKUP = 'Copy the state with "reconciler state pull".'
UNSUPPORTED = {
    "state": _LOCAL_PATH,
    "state-out": _LOCAL_PATH,
    "backup": _BACKUP,
    "backup-out": _BACKUP,
    "plugin-dir": "Use a filesystem_mirror in the CLI configuration file.",
    "show-sensitive": 'Use "reconciler output NAME" or "reconciler show --json".',
    "force-copy": "Use --migrate-state, which asks nothing.",
    "plan": "",
    **dict.fromkeys(("concise", "consolidate-errors", "consolidate-warnings", "deprecation"), ""),
    **dict.fromkeys(("draw-cycles", "from-module", "get", "type"), ""),
    **dict.fromkeys(("ignore-remote-version", "json-into", "lockfile", "module-depth"), ""),
    **dict.fromkeys(("no-tests", "suppress-forget-errors", "test-directory"), ""),
}
UNSUPPORTED_COMMANDS = {
    "refresh": 'Use "reconciler apply --refresh-only".',
    "get": 'Use "reconciler init".',
    **dict.fromkeys(("fmt", "login", "logout", "metadata", "providers", "test"), _OPENTOFU),
    **dict.fromkeys(("state replace-provider", "workspace delete"), _OPENTOFU),
}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h)"


class Flags(Struct):
    chdir: Path | None = None
    stack: str | None = None
    config: Path | None = None
    data_dir: Path | None = None
    url: str | None = None
    token: str | None = None
    json: bool = False
    """Set only by the commands that talk to a daemon."""
    reason: str = ""
    var: Sequence[str] = ()
    var_file: Sequence[str] = ()
    given: list[str] = []
    """The names of the flags, in the order in which they were written."""
    input: bool = True
    lock: bool = True
    lock_timeout: float | None = None
    parallelism: int | None = None
    no_color: bool = False
    compact_warnings: bool = False
    reporter: Callable[[Sequence[Diagnostic]], None] | None = None
    """Set by a command that has its own way to show the error that ends it."""

    @property
    def directory(self) -> Path:
        """Where the paths on the command line start."""
        return (self.chdir or Path()).resolve()


def current_flags() -> Flags:
    return click.get_current_context().ensure_object(Flags)


class TerraformFlags(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: p for p in self.get_params(ctx) for name in p.opts if name[0] == "-"}
        waiting, rewritten = args[::-1], []
        while waiting:
            word = waiting.pop()
            is_flag = word.startswith("-") and word != "-"
            if word == "--" or (not is_flag and isinstance(self, click.Group)):
                rewritten += [word, *reversed(waiting)]
                break
            if is_flag and len(word) > 2:
                rewritten += _rewrite(ctx, options, word, waiting)
            else:
                rewritten.append(word)
        return super().parse_args(ctx, rewritten)


def _rewrite(
    ctx: click.Context, options: dict[str, click.Parameter], word: str, waiting: list[str]
) -> list[str]:
    name, equals, value = word.lstrip("-").partition("=")
    flag = f"--{name}"
    option = options.get(flag)
    if not isinstance(option, click.Option):
        if name in UNSUPPORTED and not ctx.resilient_parsing:
            ctx.fail(f"The flag {flag} is not supported. {UNSUPPORTED[name]}".strip())
        return [flag]
    ctx.ensure_object(Flags).given.append(name)
    if option.is_flag:
        return [flag] if not equals or click.BOOL.convert(value, option, ctx) else []
    if equals or option.type is click.BOOL:
        return [flag, value if equals else "true"]
    return [flag, waiting.pop()] if waiting else [flag]


class TerraformCommand(TerraformFlags):
    """A command that does one job and exits."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name = "_".join(ctx.command_path.split()[1:]).replace("-", "_")
        extra = [*_from_environment(ctx, f"TF_CLI_ARGS_{name}"), *args]
        return super().parse_args(ctx, [*_from_environment(ctx, "TF_CLI_ARGS"), *extra])

    def invoke(self, ctx: click.Context) -> Any:
        garbage.tune_for_command()
        return super().invoke(ctx)


class TerraformGroup(TerraformFlags, click.Group):
    command_class = TerraformCommand

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = super().get_command(ctx, cmd_name)
        if found is None and not ctx.resilient_parsing:
            name = f"{ctx.command_path} {cmd_name}".partition(" ")[2]
            if name in UNSUPPORTED_COMMANDS:
                ctx.fail(f'The command "{name}" is not supported. {UNSUPPORTED_COMMANDS[name]}')
            ctx.fail(f'There is no command "{name}".{suggest(cmd_name, self.list_commands(ctx))}')
        return found


def _from_environment(ctx: click.Context, variable: str) -> list[str]:
    if not (text := os.environ.get(variable)):
        return []
    try:
        return shlex.split(text)
    except ValueError as problem:
        ctx.fail(f"{variable} cannot be split into arguments: {problem}.")


def _seconds(text: str) -> float:
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise click.BadParameter("Write a number with its unit, such as 30s or 5m.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))


def _reason(text: str) -> str:
    if len(text) > MAX_REASON_LENGTH:
        raise click.BadParameter(f"It is longer than {MAX_REASON_LENGTH:,} characters.")
    return text.encode(errors="backslashreplace").decode()


def _keep(ctx: click.Context, parameter: click.Parameter, value: Any) -> None:
    if value is not None:
        setattr(ctx.ensure_object(Flags), str(parameter.name), value)


def kept(name: str, text: str, **settings: Any) -> Option:
    """An option whose value goes to the `Flags`, and not to the command."""
    return click.option(name, help=text, expose_value=False, callback=_keep, **settings)


def together(*options: Option) -> Option:
    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def switch(name: str, text: str) -> Option:
    """A flag that is on unless it is written with `=false`."""
    return click.option(name, type=click.BOOL, default=True, metavar="BOOL", help=text)


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_PATH = click.Path(path_type=Path)
_SWITCH: dict[str, Any] = {"type": click.BOOL, "metavar": "BOOL"}

chdir_option = kept("--chdir", "Work in this directory.", type=_FOLDER, metavar="DIR")
no_color_option = kept("--no-color", "Use no colours.", is_flag=True)
reason_option = kept(
    "--reason", "Record this reason in the daemon's audit trail.", type=_reason, metavar="TEXT"
)
comment_option = click.option(
    "--comment", default="", type=_reason, metavar="TEXT", help="The same as --reason."
)
stack_options = together(
    chdir_option,
    kept("--stack", "Work on this stack of a daemon.", metavar="NAME"),
    kept("--config", "The daemon's settings, for --stack.", type=_PATH, metavar="FILE"),
    kept(
        "--data-dir",
        "The daemon's data directory, for --stack.",
        type=_PATH,
        metavar="DIR",
        envvar="RECONCILER_DATA_DIR",
    ),
    kept("--var", "Set a variable. Later ones win.", multiple=True, metavar="NAME=VALUE"),
    kept("--var-file", "Read variables from a file.", multiple=True, metavar="FILE"),
    kept("--input", "If false, never ask questions.", envvar="TF_INPUT", **_SWITCH),
    kept("--compact-warnings", "Show each warning on one line.", is_flag=True),
    no_color_option,
)
lock_options = together(
    kept("--lock-timeout", "Wait this long for the lock.", type=_seconds, metavar="DURATION"),
    kept("--lock", "", hidden=True, **_SWITCH),
)
parallelism_option = kept(
    "--parallelism",
    "How many operations run at once. [default: 10, and up to 32 while providers keep up]",
    type=click.IntRange(min=1),
    metavar="N",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Write JSON, in Terraform's format."
)
