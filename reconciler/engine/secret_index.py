"""Finds many secrets in a text at once, as they are written or in any quoted or escaped form."""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from msgspec import Struct

from reconciler.engine.unescaping import Reduction, decoded, quoting_in, reduced, without_last_codes

SHORTEST = 4
"""Shorter secrets are matched only as whole values: inside other text they are mostly chance."""
BEGINNING = 32
"""A secret that a message has cut short is recognized by this much of it."""
_FEW = 200
"""Up to this many searches of a text cost less than a look at each of its positions."""
_BYTES_PER_ENTRY = 400
"""The objects around a secret take far more memory than a short token does."""

Span = tuple[int, int]


class _Dropped(Struct, frozen=True):
    """What a secret lost when it was reduced, and a match must therefore have."""

    quoting: frozenset[str] = frozenset()
    at_start: bool = False
    at_end: bool = False
    length: int = 0


_NOTHING = _Dropped()


class SecretIndex:
    """One thread adds, and any may search."""

    def __init__(self) -> None:
        self.size = 0
        """Roughly the bytes of memory that it takes."""
        self._plain = _Substrings()
        """The secrets that are their own reduced form."""
        self._written = _Substrings()
        self._reduced = _Substrings()
        """The others, as they are written and in their reduced form."""
        self._dropped: dict[str, frozenset[_Dropped]] = {}

    def add(self, secret: str, by_beginning: bool) -> None:
        if len(secret) < SHORTEST:
            return
        self.size += len(secret) + _BYTES_PER_ENTRY
        form = reduced(bare := secret.strip())
        if form == secret:  # As is usual, it has nothing to decode or drop.
            self._plain.add(secret, by_beginning)
            return
        self._written.add(secret, by_beginning)
        if form and len(bare) >= SHORTEST:
            plain = decoded(bare)
            # Where little is left of a secret, it is told from chance by its length too.
            length = len(bare) if len(form) < SHORTEST else 0
            edges = not reduced(plain[0]), not reduced(plain[-1])
            dropped = _Dropped(quoting_in(plain), *edges, length)
            self._dropped[form] = self._dropped.get(form, frozenset()) | {dropped}
            self._reduced.add(form, by_beginning)

    def spans(self, text: str, whole: bool = False) -> list[Span]:
        """Where the secrets are. With `whole`, the beginning of one does not count."""
        found = [*self._plain.spans(text, whole), *self._written.spans(text, whole)]
        form = reduced(text)
        matches = [
            (span, dropped)
            for span in self._reduced.spans(form, whole)
            for dropped in self._dropped.get(form[slice(*span)], [_NOTHING])
        ]
        if form != text:
            matches += [(span, _NOTHING) for span in self._plain.spans(form, whole)]
        if matches:
            reduction = Reduction(text)
            for span, dropped in matches:
                start, end = reduction.span(*span, dropped.at_start, dropped.at_end)
                if end - start >= dropped.length and dropped.quoting <= quoting_in(text[start:end]):
                    found.append((start, end))
        return found

    def may_be_in(self, form: str, whole: bool) -> bool:
        """Whether `spans` could find any in a text, of which this is the searchable form."""
        return any(self._plain.spans(form, whole)) or any(self._reduced.spans(form, whole))

    def safe_length(self, text: str) -> int:
        """How much of an unfinished text is no part of a secret that more text may complete."""
        length = min(self._plain.first_open(text), self._written.first_open(text))
        for part in {text, *without_last_codes(text)}:
            form = reduced(part)
            at = min(self._plain.first_open(form), self._reduced.first_open(form))
            if at < len(form):
                length = min(length, Reduction(part).span(at, len(form), True, False)[0])
        # A whole secret that is cut in two would no longer be recognized.
        for start, end in sorted(self.spans(text), reverse=True):
            length = start if start < length < end else length
        return length


class _Substrings:
    """A set of strings, indexed by their first characters."""

    def __init__(self) -> None:
        self._all: set[str] = set()
        self._short: frozenset[str] = frozenset()
        self._lengths: dict[str, frozenset[int]] = {}
        self._longer: dict[str, list[str]] = {}
        """For each string that is a beginning, all that it is the beginning of, in order."""

    def add(self, text: str, by_beginning: bool = False) -> None:
        if len(text) < SHORTEST:
            self._short |= {text}
            return
        self._all.add(text)
        start, sizes = text[:SHORTEST], {len(text)}
        if by_beginning and len(text) > BEGINNING:
            insort(self._longer.setdefault(text[:BEGINNING], []), text)
            sizes.add(BEGINNING)
        self._lengths[start] = self._lengths.get(start, frozenset()) | sizes

    def first_open(self, text: str) -> int:
        """The first place from which the rest of the text begins like one of the strings."""
        for at in range(len(text)):
            start = text[at : at + SHORTEST]
            if max(self._lengths.get(start, [0])) >= len(text) - at or (
                len(start) < SHORTEST
                and any(one.startswith(start) for one in (*self._lengths, *self._short))
            ):
                return at
        return len(text)

    def spans(self, text: str, whole: bool) -> Iterator[Span]:
        for short in self._short:
            yield from ((at, at + len(short)) for at in _find(short, text))
        if not (lengths := self._lengths):
            return
        if len(lengths) <= min(_FEW, 4 * len(text)):
            places = [at for start in tuple(lengths) if start in text for at in _find(start, text)]
        else:
            places = [at for at in range(len(text)) if text[at : at + SHORTEST] in lengths]
        for at in places:
            for length in (sizes := lengths[text[at : at + SHORTEST]]):
                if (found := text[at : at + length]) in self._all:
                    yield at, at + len(found)
                if found in self._longer and not whole:
                    # The one that has most in common with the text is next to it in that order.
                    longer, rest = self._longer[found], text[at : at + max(sizes)]
                    place = bisect(longer, rest)
                    for one in longer[max(0, place - 1) : place + 1]:
                        yield at, at + sum(takewhile(bool, map(eq, one, rest)))


def _find(part: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at
