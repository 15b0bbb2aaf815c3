"""Strings with interpolations and directives."""

from __future__ import annotations

from reconciler.language.evaluation.failures import Compiler, Failure, Run
from reconciler.language.evaluation.literals import required
from reconciler.language.scope import Scope
from reconciler.language.sizes import check_length
from reconciler.language.strings import nfc
from reconciler.language.syntax import nodes
from reconciler.language.types import STRING
from reconciler.language.unknowns import UNKNOWN_STRING, starting_with
from reconciler.language.values import (
    Unknown,
    Value,
    flags,
    marks_of,
    unmark,
    with_marks,
)
from reconciler.system.limits import MAX_STRING_LENGTH


def compile_template(compiler: Compiler, node: nodes.Template) -> Run:
    parts = [
        (part.value if type(part) is nodes.Text else compiler.compile(part), part)
        for part in node.parts
    ]
    place, summary = compiler.place, "Invalid template interpolation value"

    def run(scope: Scope) -> Value:
        text, known, marked, failed = "", True, 0, None
        for part, source in parts:
            try:
                value = part if isinstance(part, str) else part(scope)
                if type(value) is int:
                    value = str(value)
                elif type(value) is not str:
                    marked |= marks_of(value)
                    if not isinstance(unmark(value), Unknown):
                        value = required(value, STRING, summary, place(source))
            except Failure as failure:
                marked |= marks_of(failure.partial)
                value, failed = UNKNOWN_STRING, failure.after(failed)
            if not isinstance(value, str):
                known = False
            elif known:
                text += value
                if len(text) > MAX_STRING_LENGTH:
                    check_length(len(text), place(node))
        if failed:
            raise failed.giving(with_marks(marked, UNKNOWN_STRING))
        if known and not marked:
            return text if text.isascii() else nfc(text)
        return with_marks(marked, nfc(text) if known else starting_with(nfc(text)))

    return run


def compile_repetition(compiler: Compiler, node: nodes.Repetition) -> Run:
    loop, where = compiler.compile(node.loop), compiler.place(node)

    def run(scope: Scope) -> Value:
        result = loop(scope)
        pieces = unmark(result)
        if not isinstance(pieces, list):
            return Unknown(STRING)
        texts = [text for piece in pieces if isinstance(text := unmark(piece), str)]
        if len(texts) < len(pieces):
            return with_marks(marks_of(result), Unknown(STRING))
        check_length(sum(map(len, texts)), where)
        return with_marks(flags(result), nfc("".join(texts)))

    return run
