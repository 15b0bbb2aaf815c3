"""Lets each call of `timestamp()`, `uuid()` and `bcrypt()` give the value that it gave before.

A call is known by its position: the module instance and the instance that it is evaluated for,
the element of each loop and `dynamic` block around it, and its place in the source, through every
template that leads to it.
"""

from __future__ import annotations

from collections.abc import Callable
from hashlib import blake2b

from reconciler.language.scope import Scope, ScopeNesting
from reconciler.language.unknowns import UNKNOWN_STRING
from reconciler.language.values import Object, Set, Value


def kept_value(
    scope: Scope, make: Callable[[], str], fits: Callable[[str], bool] = lambda _: True
) -> Value:
    """Returns the call's kept value if it `fits`. A new one is unknown until the apply."""
    environment = scope.environment
    if environment.kept is None:
        return make() if environment.now else UNKNOWN_STRING
    position = _position(scope)
    value = environment.kept.get(position)
    if value is None or not fits(value):
        if not environment.now:
            return UNKNOWN_STRING
        environment.kept.put(position, value := make())
    return value


def _position(scope: Scope) -> str:
    steps: list[object] = []
    while isinstance(nesting := scope.origin, ScopeNesting):
        steps.append(_loop_key(scope, nesting) if nesting.key_name is not None else nesting.step)
        scope = nesting.outer
    for name, attribute in (("each", "key"), ("count", "index")):
        if isinstance(found := scope.names.get(name), Object):
            steps.append(found.get(attribute))
    return blake2b(ascii((scope.origin, steps)).encode(), digest_size=10).hexdigest()


def _loop_key(scope: Scope, nesting: ScopeNesting) -> object:
    """A sensitive key is replaced by its index, since it could be guessed from a digest."""
    key, sensitive = scope.names[nesting.key_name or ""], nesting.step
    if isinstance(sensitive, dict | Set):
        keys = sorted(sensitive) if isinstance(sensitive, dict) else sensitive
        return next((index for index, each in enumerate(keys) if each is key), None)
    return key
