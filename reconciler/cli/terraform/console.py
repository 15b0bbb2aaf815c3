"""`console`: evaluates expressions against the configuration and the state."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module

import click

from reconciler.cli.access import Access
from reconciler.cli.flags import TerraformCommand, lock_options, stack_options
from reconciler.cli.session import open_session
from reconciler.language.diagnostics import DiagnosticError
from reconciler.reports.values import value_text

_HELP = 'Type an expression to see its value. Leave with "exit" or Control-D.'
_NOT_CODE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*')


@click.command(cls=TerraformCommand)
@lock_options
@stack_options
def console() -> None:
    """Try out expressions. From a pipe, each is evaluated in turn and the first error ends it."""
    interactive = sys.stdin.isatty()
    if interactive:
        with suppress(ImportError):
            import_module("readline")
    with open_session(Access.READ) as session, session.engine.console() as evaluate:
        secrets = session.engine.secrets
        for text in _expressions(_typed if interactive else _piped):
            try:
                shown = _HELP if text == "help" else value_text(secrets.mark(evaluate(text)))
            except DiagnosticError as problem:
                if not interactive:
                    raise
                session.terminal.diagnostics([*map(secrets.clean, problem.diagnostics)])
                shown = ""
            session.terminal.say(shown)


def _expressions(read: Callable[[bool], str]) -> Iterator[str]:
    """An expression goes on over several lines while a bracket is open."""
    text = ""
    while True:
        try:
            text = f"{text}\n{read(bool(text))}".strip()
        except EOFError:
            yield from [text] if text else []
            return
        except KeyboardInterrupt:
            if read is _piped:
                raise
            click.echo()
            text = ""
        if text == "exit":
            return
        code = _NOT_CODE.sub('""', text)
        if text and sum(map(code.count, "([{")) <= sum(map(code.count, ")]}")):
            yield text
            text = ""


def _typed(continued: bool) -> str:
    return input(". " if continued else "> ")


def _piped(_continued: bool) -> str:
    if line := sys.stdin.buffer.readline():
        return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
    raise EOFError
