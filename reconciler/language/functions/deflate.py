"""gzip with the very bytes that Go's library gives at its default level.

zlib's output is as valid, but it differs, and `base64gzip` mostly feeds `user_data`: other bytes
for the same text would replace every server in a state that Terraform wrote. The format is RFC
1951. What is particular to Go is which matches are taken, and how ties between codes are broken.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, groupby
from typing import TypeAlias
from zlib import crc32

_Symbol: TypeAlias = tuple[int, int, int]
"""A symbol, and the value and width of the extra bits that follow it."""
_Token: TypeAlias = tuple[int, int]
"""A length and a distance, or a byte and 0."""

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_WINDOW, _SHORTEST, _LONGEST = 1 << 15, 4, 258
_LAZY_BELOW, _LONG_ENOUGH, _TRIES, _FAR = 16, 128, 128, 4096
_BLOCK_TOKENS, _END_OF_BLOCK = 1 << 14, 256

_LENGTH_BITS = [max(0, code // 4 - 1) for code in range(28)] + [0]
_LENGTH_STARTS = [*accumulate([1 << bits for bits in _LENGTH_BITS[:27]], initial=3), _LONGEST]
_DISTANCE_BITS = [max(0, code // 2 - 1) for code in range(30)]
_DISTANCE_STARTS = list(accumulate([1 << bits for bits in _DISTANCE_BITS], initial=1))
_FIXED_LITERALS = dict(enumerate([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8))
_FIXED_DISTANCES = dict.fromkeys(range(30), 5)
_TABLE_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)


@lru_cache(maxsize=16)
def gzipped(data: bytes) -> bytes:
    """Compresses as Terraform does, which flushes the stream once and then closes it."""
    bits = ""
    for tokens, original in _Matcher(data).blocks():
        bits += _block(tokens, original, len(bits))
    bits += _stored(b"", len(bits)) + _stored(b"", 0, last=True)
    body = int(bits[::-1], 2).to_bytes(len(bits) // 8, "little")
    return _HEADER + body + crc32(data).to_bytes(4, "little") + len(data).to_bytes(4, "little")


class _Matcher:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._chains: dict[int, list[int]] = {}
        self._hashed = 0
        self._floor = 0
        """Go holds two windows of input, and what it has dropped cannot be matched or stored."""

    def blocks(self) -> Iterator[tuple[list[_Token], bytes | None]]:
        """Yields the tokens of each block, with its input if that is still in the window."""
        data, tokens, start, at = self._data, [], 0, 0
        held: _Token | None = None
        while held or at < len(data):
            length = held[0] if held and held[1] else 0
            worth_looking = length < _LAZY_BELOW and len(data) - at > max(length, _SHORTEST - 1)
            found = self._longest(at) if worth_looking else None
            if held and length and (not found or found[0] <= length):
                tokens.append(held)
                held, at = None, at + length - 1
                end = at
            else:
                if held:
                    tokens.append((data[at - 1], 0))
                held, end, at = found or ((data[at], 0) if at < len(data) else None), at, at + 1
            if len(tokens) == _BLOCK_TOKENS or (not held and at >= len(data)):
                yield tokens, data[start:end] if start >= self._floor else None
                tokens, start = [], end
            if at + _SHORTEST + _LONGEST > self._floor + 2 * _WINDOW < len(data):
                self._floor += _WINDOW

    def _longest(self, at: int) -> _Token | None:
        data = self._data
        for position in range(self._hashed, at + 1):
            word = int.from_bytes(data[position : position + 4])
            chain = self._chains.setdefault((word * 0x1E35A7BD & 0xFFFFFFFF) >> 15, [])
            chain.append(position)
        self._hashed = at + 1
        most, lowest = min(_LONGEST, len(data) - at), max(at - _WINDOW, self._floor)
        wanted = int.from_bytes(data[at : at + most])
        best, distance = _SHORTEST - 1, 0
        for earlier in chain[-2 : -2 - _TRIES : -1]:
            if earlier < lowest or best >= min(_LONG_ENOUGH, most):
                break
            if data[earlier + best] == data[at + best]:
                differing = wanted ^ int.from_bytes(data[earlier : earlier + most])
                length = most - (differing.bit_length() + 7) // 8
                if length > best and (length > _SHORTEST or at - earlier <= _FAR):
                    best, distance = length, at - earlier
        return (best, distance) if distance else None


def _number(value: int, width: int) -> str:
    return format(value, f"0{width}b")[::-1] if width else ""


def _stored(data: bytes, written: int, last: bool = False) -> str:
    header = _number(last, 3) + "0" * (-(written + 3) % 8)
    size = _number(len(data), 16) + _number(len(data) ^ 0xFFFF, 16)
    return header + size + _number(int.from_bytes(data, "little"), 8 * len(data))


def _ranged(value: int, starts: list[int], widths: list[int], first: int) -> _Symbol:
    code = bisect_right(starts, value) - 1
    return first + code, value - starts[code], widths[code]


def _block(tokens: list[_Token], original: bytes | None, written: int) -> str:
    """Encodes a block in whichever of the three kinds is shortest."""
    pairs = [
        (
            _ranged(value, _LENGTH_STARTS, _LENGTH_BITS, _END_OF_BLOCK + 1),
            _ranged(distance, _DISTANCE_STARTS, _DISTANCE_BITS, 0),
        )
        if distance
        else ((value, 0, 0), None)
        for value, distance in [*tokens, (_END_OF_BLOCK, 0)]
    ]
    literals = _code_lengths(Counter(first[0] for first, _ in pairs), 15)
    used_distances = Counter(second[0] for _, second in pairs if second)
    distances = _code_lengths(used_distances or {0: 1}, 15)

    def body(literal_lengths: Mapping[int, int], distance_lengths: Mapping[int, int]) -> str:
        a, b = _codes(literal_lengths), _codes(distance_lengths)
        return "".join([_coded(a, x) + (_coded(b, y) if y else "") for x, y in pairs])

    fixed = "010" + body(_FIXED_LITERALS, _FIXED_DISTANCES)
    dynamic = "001" + _tables(literals, distances) + body(literals, distances)
    # Go's estimates count one distance even in a block that has none.
    unused = not used_distances
    size, _, best = min((len(fixed) + 5 * unused, 0, fixed), (len(dynamic) + unused, 1, dynamic))
    if original is not None and len(original) <= 0xFFFF and (len(original) + 5) * 8 < size:
        return _stored(original, written)
    return best


def _coded(codes: Mapping[int, str], symbol: _Symbol) -> str:
    return codes[symbol[0]] + _number(symbol[1], symbol[2])


def _code_lengths(counts: Mapping[int, int], limit: int) -> Mapping[int, int]:
    """Finds code lengths by package-merge, with a package before a symbol of the same weight."""
    if len(counts) <= 2:
        return dict.fromkeys(counts, 1)
    leaves = sorted((count, [symbol]) for symbol, count in counts.items())
    level = leaves
    for _ in range(min(limit, len(leaves) - 1) - 1):
        packages = [
            (a[0] + b[0], a[1] + b[1]) for a, b in zip(level[::2], level[1::2], strict=False)
        ]
        level = sorted(packages + leaves, key=lambda entry: entry[0])
    return Counter(symbol for _, symbols in level[: 2 * len(leaves) - 2] for symbol in symbols)


def _codes(lengths: Mapping[int, int]) -> dict[int, str]:
    codes, code, previous = {}, 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
        code <<= length - previous
        codes[symbol], code, previous = format(code, f"0{length}b"), code + 1, length
    return codes


def _tables(literals: Mapping[int, int], distances: Mapping[int, int]) -> str:
    lengths = [table.get(s, 0) for table in (literals, distances) for s in range(max(table) + 1)]
    symbols = [s for length, run in groupby(lengths) for s in _run(length, len(list(run)))]
    table = _code_lengths(Counter(symbol for symbol, _, _ in symbols), 7)
    listed, codes = max(4, max(map(_TABLE_ORDER.index, table)) + 1), _codes(table)
    return "".join(
        [
            _number(max(literals) - _END_OF_BLOCK, 5) + _number(max(distances), 5),
            _number(listed - 4, 4),
            *[_number(table.get(symbol, 0), 3) for symbol in _TABLE_ORDER[:listed]],
            *[_coded(codes, symbol) for symbol in symbols],
        ]
    )


def _run(length: int, count: int) -> Iterator[_Symbol]:
    if length:
        yield length, 0, 0
        count -= 1
    while count >= 3:
        symbol, least, width = (16, 3, 2) if length else (18, 11, 7) if count >= 11 else (17, 3, 3)
        taken = min(count, least + (1 << width) - 1)
        yield symbol, taken - least, width
        count -= taken
    yield from [(length, 0, 0)] * count
