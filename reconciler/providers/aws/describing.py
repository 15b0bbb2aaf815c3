"""How EC2 lists the objects of one kind."""

from __future__ import annotations

from msgspec import Struct


class Describe(Struct, frozen=True):
    operation: str
    key: str
    """The key of the list of objects in the response."""
    id_filter: str
    id_key: str
    """The key of an object's id. With an "s", it is the argument that takes a list of ids."""
