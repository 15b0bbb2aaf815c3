"""What an expression can see while it is evaluated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from reconciler.language.values import Value


class ValueKeeper(Protocol):
    """Holds the values of the calls of `timestamp()`, `uuid()` and `bcrypt()`, by position."""

    def get(self, position: str) -> str | None: ...

    def put(self, position: str, value: str) -> None: ...


class EvalEnvironment(Struct, eq=False):
    """The directory, environment and clock, for the few functions that read them."""

    directory: Path
    """Relative paths start here, and never at the process's working directory."""
    environ: Mapping[str, str] = {}
    now: Callable[[], datetime] | None = None
    """None while planning, when `timestamp()`, `uuid()` and `bcrypt()` give no new values."""
    plan_time: datetime | None = None
    paths_read: set[Path] = field(default_factory=set)
    """Grows by each file that a function opens or looks for, and each folder that it lists."""
    clock_calls: set[str] = field(default_factory=set)
    """Grows by the name of each function that is called and reads the clock or randomness."""
    kept: ValueKeeper | None = None
    """Without it each evaluation of a call gives a new value, as in Terraform."""


class Scope(Struct, frozen=True, eq=False):
    environment: EvalEnvironment
    symbols: Mapping[str, Value] = {}
    """By `Reference.subject`. The value of `module.NAME.OUTPUT` has the shape of `module.NAME`."""
    names: Mapping[str, Value] = {}
    """Root names, looked up first: `each`, `count`, `self`, iterators, template variables."""
    call_provider: Callable[[str, str, Sequence[Value]], Value] | None = None
    """Calls `provider::NAME::FUNCTION`, given NAME (or `NAME::ALIAS`), FUNCTION and arguments."""
    origin: object = None
    """An address or a `ScopeNesting`, which tells apart the calls at one place in the source."""

    def nested(self, step: object, names: Mapping[str, Value] | None = None) -> Scope:
        names = self.names if names is None else names
        return Scope(
            self.environment, self.symbols, names, self.call_provider, ScopeNesting(self, step)
        )


class ScopeNesting(Struct, frozen=True, eq=False):
    """How a scope lies inside another: in a call, or in an element of a loop or `dynamic` block."""

    outer: Scope
    step: object
    """The call's place or the block's key. For a loop, its collection if that is sensitive."""
    key_name: str | None = None
    """For a loop: the name to which it binds each key in turn."""


NO_SCOPE = Scope(EvalEnvironment(Path()))
"""The scope of expressions that refer to nothing."""
