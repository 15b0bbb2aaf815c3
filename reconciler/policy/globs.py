"""Globs over addresses. Only `*` and `?` are special, as addresses are full of brackets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import translate

from reconciler.language.addresses import InstanceAddress, module_text


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = set(patterns)
        wild = [translate(p.replace("[", "[[]")) for p in self._exact if "*" in p or "?" in p]
        self._wild = re.compile("|".join(wild)) if wild else None

    def match(self, names: tuple[str, ...]) -> bool:
        if not self._exact.isdisjoint(names):
            return True
        return self._wild is not None and any(map(self._wild.match, names))


def names_of(address: InstanceAddress) -> tuple[str, ...]:
    """An instance also answers to its resource and its modules, with or without their keys."""
    names = [str(address), str(address._replace(key=None)), address.block]
    for depth, step in enumerate(address.module):
        above = address.module[:depth]
        names += [module_text((*above, step)), module_text((*above, step._replace(key=None)))]
    return tuple(dict.fromkeys(names))
