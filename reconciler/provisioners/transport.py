"""What `remote-exec` and `file` need from a way to reach a machine."""

from __future__ import annotations

from abc import ABC, abstractmethod

from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.output import LineWriter
from reconciler.provisioners.uploads import Tree, Upload


class TransportError(Exception):
    """The machine or the connection failed. The text is a reason that completes a sentence."""


class Transport(ABC):
    """A connection to one machine. Creating it checks the settings and sends nothing."""

    @abstractmethod
    def connect(self, timeout: float) -> None:
        """Makes one attempt to connect, and waits `timeout` seconds for each reply.

        After a TransportError another attempt may succeed; after a DiagnosticError none is made.
        """

    @abstractmethod
    def resume(self) -> bool:
        """Whether an earlier provisioner's connection works, and is ready for the next."""

    @abstractmethod
    def upload(self, source: Upload | Tree, destination: str, deadline: Deadline) -> None:
        """A file goes into `destination` if that is a directory, and otherwise under that name."""

    @abstractmethod
    def run_script(self, script: bytes, path: str, output: LineWriter, deadline: Deadline) -> int:
        """Uploads a script, runs it at most once, removes it, and returns its exit status."""

    @abstractmethod
    def interrupt(self) -> None:
        """Wakes a waiting call. Another thread calls this once the deadline has passed."""

    @abstractmethod
    def close(self) -> None:
        """Closes the connection and never fails. The transport may be connected again."""


def reason_of(failure: BaseException) -> str:
    """Describes the innermost cause of a failure, since clients' wrappers add nothing."""
    while not getattr(failure, "errno", None) and (inner := failure.__context__):
        if isinstance(inner, TransportError):
            break
        failure = inner
    if isinstance(failure, TimeoutError):
        return "there was no answer in time"
    if problem := getattr(failure, "verify_message", None):
        return f"its certificate is not trusted: {problem.rstrip('.')}"
    words = (getattr(failure, "strerror", None) or str(failure)).split()
    return " ".join(words).rstrip(".") or "the connection was closed"
