"""What an expression can see while it is evaluated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field

from reconciler.language.values import Value


class EvalEnvironment(Struct, eq=False):
    """The directory, environment and clock, for the few functions that read them."""

    directory: Path
    """Relative paths start here, and never at the process's working directory."""
    environ: Mapping[str, str] = {}
    now: Callable[[], datetime] | None = None
    """None while planning, when `timestamp()`, `uuid()` and `bcrypt()` are unknown."""
    plan_time: datetime | None = None
    paths_read: set[Path] = field(default_factory=set)
    """Grows by each file that a function opens or looks for, and each folder that it lists."""


class Scope(Struct, frozen=True, eq=False):
    environment: EvalEnvironment
    symbols: Mapping[str, Value] = {}
    """By `Reference.subject`. The value of `module.NAME.OUTPUT` has the shape of `module.NAME`."""
    names: Mapping[str, Value] = {}
    """Root names, looked up first: `each`, `count`, `self`, iterators, template variables."""
    call_provider: Callable[[str, str, Sequence[Value]], Value] | None = None
    """Calls `provider::NAME::FUNCTION`, given NAME (or `NAME::ALIAS`), FUNCTION and arguments."""


NO_SCOPE = Scope(EvalEnvironment(Path()))
"""The scope of expressions that refer to nothing."""
