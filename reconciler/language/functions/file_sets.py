"""`fileset`. Its patterns have `{a,b}` and escapes, match hidden files, and follow links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from reconciler.language.functions.files import PATH, abspath, clean, unreadable
from reconciler.language.functions.signature import FunctionError, function
from reconciler.language.scope import Scope
from reconciler.language.sets import make_set
from reconciler.language.sizes import check_count
from reconciler.language.strings import nfc
from reconciler.language.types import STRING, set_of
from reconciler.language.values import Value
from reconciler.system.limits import MAX_PATTERN_ALTERNATIVES
from reconciler.system.unavailable_files import why_unavailable

_TOKEN = re.compile(r"\\.|\[[!^]?(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_INVALID = "the pattern has an unclosed bracket or brace, or ends in a backslash"


@function(PATH, PATH, returns=set_of(STRING), scoped=True)
def fileset(scope: Scope, path: str, pattern: str) -> Value:
    if "\0" in path + pattern:
        raise FunctionError("a path cannot hold a NUL character")
    base, found = abspath(scope, path), set()
    for alternative in _alternatives(_TOKEN.findall(pattern)):
        parts = [_as_fnmatch(part) for part in clean(f"./{alternative}").split("/")]
        try:
            for match in _search(base, parts, scope.environment.paths_read, frozenset()):
                found.add(os.path.relpath(match, base))
                check_count(len(found))
        except OSError as problem:
            raise unreadable(problem, path) from None
    return make_set(STRING, [nfc(os.fsencode(name).decode(errors="replace")) for name in found])


def _alternatives(tokens: list[str]) -> list[str]:
    """The patterns without braces that one with braces stands for."""
    groups: list[tuple[list[str], list[str]]] = []
    current = [""]
    for token in tokens:
        if token in ("[", "\\") or (token == "}" and not groups):
            raise FunctionError(_INVALID, 1)
        if token == "{":
            groups.append((current, []))
            current = [""]
        elif token == "," and groups:
            groups[-1][1].extend(current)
            current = [""]
        elif token == "}":
            before, choices = groups.pop()
            if len(before) * (len(choices) + len(current)) > MAX_PATTERN_ALTERNATIVES:
                raise FunctionError(
                    f"the braces may expand to at most {MAX_PATTERN_ALTERNATIVES} patterns", 1
                )
            current = [head + tail for head in before for tail in choices + current]
        else:
            current = [head + token for head in current]
    if groups:
        raise FunctionError(_INVALID, 1)
    return current


def _as_fnmatch(part: str) -> str:
    def token(text: str) -> str:
        if text.startswith("\\") and len(text) == 2:
            return f"[{text[1]}]" if text[1] in "*?[" else text[1]
        return re.sub(r"\\(.)", r"\1", re.sub(r"^\[\^", "[!", text))

    return "".join(map(token, _TOKEN.findall(part)))


def _search(path: str, parts: list[str], read: set[Path], above: frozenset[str]) -> Iterator[str]:
    """`above` has the folders that `**` is already inside, so that a cycle of links ends."""
    if not parts:
        if os.path.isfile(path):
            yield path
        elif reason := why_unavailable(path):  # To leave it out would read as a deletion.
            raise FunctionError(reason, 0, path)
        return
    part, rest = parts[0], parts[1:]
    if not re.search(r"[*?\[]", part):
        inner = clean(os.path.join(path, part))
        if not rest:
            read.add(Path(inner))
        yield from _search(inner, rest, read, above)
        return
    real = os.path.realpath(path)
    if os.path.isfile(path) or (part == "**" and real in above):
        return
    read.add(Path(path))
    names = os.listdir(path) if os.path.isdir(path) else []
    if part == "**":
        yield from _search(path, rest or ["*"], read, above)
        rest, above = parts, above | {real}
    for name in names:
        if fnmatchcase(name, part):
            yield from _search(os.path.join(path, name), rest, read, above)
