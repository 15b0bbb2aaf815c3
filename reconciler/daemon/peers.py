"""The other daemons, as this one sees them. `Peers` itself is for a daemon that has none."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from typing import TYPE_CHECKING

from reconciler.daemon.replicas.lease import Lease
from reconciler.daemon.stack_status import StackStatus

if TYPE_CHECKING:
    from reconciler.daemon.service import Daemon


class Topic(StrEnum):
    """What a replica may want to look at. Most come with the name of a stack."""

    OWNERS = auto()
    STACKS = auto()
    SOURCE = auto()
    REQUESTS = auto()
    FORGET = auto()
    STATUS = auto()
    OUTPUTS = auto()
    ANYTHING = auto()


class Peers:
    """No method blocks, unless it says so."""

    def owns(self, stack: str) -> bool:
        """The one place that says which stacks this process runs."""
        return True

    def owned_since(self, stack: str) -> float:
        """By the monotonic clock, if another replica may have run the stack until then."""
        return 0.0

    def lease(self, stack: str) -> Lease | None:
        return None

    def statuses(self) -> dict[str, StackStatus]:
        """Of the stacks that others own. It reads the database."""
        return {}

    def is_first(self, subject: str, news: str) -> bool:
        """Whether no other replica has told people this. It writes to the database."""
        return True

    def tell(self, topic: Topic, name: str = "") -> None:
        """Passes a notice to all the others."""

    def look_again(self) -> None:
        """Says that this daemon may now be able to run other stacks than before."""

    def in_touch(self) -> bool:
        return True

    @contextmanager
    def joined(self, daemon: Daemon) -> Iterator[None]:
        """For as long as the daemon runs stacks."""
        yield
