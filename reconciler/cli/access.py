"""What a command declares that it does to a stack."""

from __future__ import annotations

from enum import Enum, auto


class Access(Enum):
    READ = auto()
    """It changes nothing that a daemon keeps."""
    PREVIEW = auto()
    """Like `READ`. With `--config`, it takes the files of the checkout that it runs in."""
    WRITE = auto()
    """It has a daemon's stack to itself, and records what it changes in the history."""
