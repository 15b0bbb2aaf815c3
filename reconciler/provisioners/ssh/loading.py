"""Imports paramiko without Invoke, a task runner that takes half of its import time.

paramiko wants it only for `Match exec` in ssh_config, which is never read here, and does without
it when the import fails.
"""

import sys
from importlib import import_module
from threading import Lock

_loading = Lock()


def load_paramiko() -> None:
    with _loading:
        if "paramiko" in sys.modules or "invoke" in sys.modules:
            return
        sys.modules["invoke"] = None  # type: ignore[assignment]
        try:
            import_module("paramiko")
        finally:
            del sys.modules["invoke"]
