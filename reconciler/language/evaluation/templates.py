"""Strings with interpolations and directives."""

from __future__ import annotations

from reconciler.language.evaluation.failures import Compiler, Failure, Run
from reconciler.language.evaluation.literals import required
from reconciler.language.evaluation.sizes import check_length
from reconciler.language.limits import MAX_STRING_LENGTH
from reconciler.language.scope import Scope
from reconciler.language.strings import nfc
from reconciler.language.syntax import nodes
from reconciler.language.types import STRING
from reconciler.language.unknowns import UNKNOWN_STRING, starting_with
from reconciler.language.values import Sensitive, Unknown, Value, has_sensitive, mark_if, unmark


def compile_template(compiler: Compiler, node: nodes.Template) -> Run:
    parts = [
        (part.value if type(part) is nodes.Text else compiler.compile(part), part)
        for part in node.parts
    ]
    place, summary = compiler.place, "Invalid template interpolation value"

    def run(scope: Scope) -> Value:
        text, known, marked, failed = "", True, False, None
        for part, source in parts:
            try:
                value = part if isinstance(part, str) else part(scope)
                if type(value) is int:
                    value = str(value)
                elif type(value) is not str:
                    marked = marked or isinstance(value, Sensitive)
                    if not isinstance(unmark(value), Unknown):
                        value = required(value, STRING, summary, place(source))
            except Failure as failure:
                marked = marked or isinstance(failure.partial, Sensitive)
                value, failed = UNKNOWN_STRING, failure.after(failed)
            if not isinstance(value, str):
                known = False
            elif known:
                text += value
                if len(text) > MAX_STRING_LENGTH:
                    check_length(len(text), place(node))
        if failed:
            raise failed.giving(mark_if(marked, UNKNOWN_STRING))
        if known and not marked:
            return text if text.isascii() else nfc(text)
        return mark_if(marked, nfc(text) if known else starting_with(nfc(text)))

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
            return mark_if(isinstance(result, Sensitive), Unknown(STRING))
        check_length(sum(map(len, texts)), where)
        return mark_if(has_sensitive(result), nfc("".join(texts)))

    return run
