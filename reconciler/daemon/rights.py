"""Who a caller is, and which stacks the settings' grants let that caller see and operate."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Protocol

from msgspec import Struct

from reconciler.daemon.status import Role

ANY_STACK = "*"


class Caller(Struct, frozen=True, omit_defaults=True):
    """Someone who has been authenticated. A person's sessions and tokens differ only in `via`."""

    name: str
    """What the history and the audit trail record. Nobody can choose another's name."""
    role: Role | None = None
    """Set for a token of the settings or of the data directory, and None for a person."""
    email: str = ""
    """Set only if the identity provider or the settings vouch for it."""
    groups: tuple[str, ...] = ()
    subject: str = ""
    """The identity provider's lasting id of the person, which outlives a change of name."""
    via: str = ""
    """How a person was authenticated, such as `session`, for the audit trail."""

    @property
    def is_token(self) -> bool:
        return self.role is not None

    @property
    def identities(self) -> frozenset[str]:
        """What a grant's `who` can name the caller by. Users' names are in lower case."""
        if self.is_token:
            return frozenset([f"token:{self.name}"])
        users = [f"user:{name.lower()}" for name in (self.name, self.email) if name]
        return frozenset([*users, *(f"group:{group}" for group in self.groups)])


OWNER = Caller("owner", Role.OPERATOR)
"""The caller who presents the token from the data directory."""


class Grant(Protocol):
    @property
    def who(self) -> Sequence[str]: ...
    @property
    def stacks(self) -> Sequence[str]: ...
    @property
    def role(self) -> Role: ...


class StackGlobs:
    """A set of stacks, whether they exist yet or not. Only `*` and `?` are special."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._globs = sorted(set(globs))
        self.is_all = any(not glob.strip("*") for glob in self._globs)

    def __bool__(self) -> bool:
        return bool(self._globs)

    def __contains__(self, selection: str) -> bool:
        """Takes a name, or a glob, which is inside only if all that it could match is."""
        widened = re.sub(r"\[.*\]", "*", selection)
        return self.is_all or bool(self._globs and re.fullmatch(self.pattern, widened))

    @cached_property
    def pattern(self) -> str:
        """A regular expression that Python and PostgreSQL read alike."""
        special = {"*": ".*", "?": "[^*]", ".": r"\."}
        choices = ("".join(special.get(each, each) for each in glob) for glob in self._globs)
        return f"^({'|'.join(choices)})$"


class Rights:
    """A token keeps its role on all stacks unless a grant names it. A person has only grants."""

    def __init__(self, caller: Caller, grants: Iterable[Grant]) -> None:
        identities = caller.identities
        given = [(g.stacks, g.role) for g in grants if not identities.isdisjoint(g.who)]
        if caller.role and not given:
            given = [([ANY_STACK], caller.role)]
        self.visible = StackGlobs(glob for globs, _ in given for glob in globs)
        self.operable = StackGlobs(
            glob for globs, role in given if role is Role.OPERATOR for glob in globs
        )


class Operators:
    """Who may operate each stack, by the identities that `Caller.identities` gives."""

    def __init__(self, tokens: Iterable[Caller], grants: Sequence[Grant]) -> None:
        self._given = [(token.identities, Rights(token, grants).operable) for token in tokens]
        self._given += [
            (frozenset(who for who in g.who if not who.startswith("token:")), StackGlobs(g.stacks))
            for g in grants
            if g.role is Role.OPERATOR
        ]

    def of(self, stack: str) -> frozenset[str]:
        return frozenset(one for who, stacks in self._given if stack in stacks for one in who)
