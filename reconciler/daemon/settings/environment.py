"""Environment variables that steer OpenTofu's command line, and so have no meaning in a daemon.

Each has a setting in its place. Passing over one would plan a stack with other variables, or
against another state, than its author meant.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping

_ARGUMENT_VARIABLES = ("TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply")
_WITHOUT_EFFECT = (
    *("no-color", "compact-warnings", "concise", "consolidate-errors", "consolidate-warnings"),
    *("deprecation", "json", "input", "auto-approve", "detailed-exitcode", "out", "lock-timeout"),
    *("lock=true", "refresh=true"),
)
"""Flags that change only what a command prints or asks, or how long it waits."""
_SETTINGS = {
    "var": "variables",
    "var-file": "var_files",
    "backend-config": "backend_config",
    "parallelism": "parallelism",
}


def command_line_problems(environment: Mapping[str, str]) -> Iterator[str]:
    """Why a stack cannot have this environment. No message quotes a value."""
    for name in _ARGUMENT_VARIABLES:
        try:
            words = shlex.split(environment.get(name, ""))
        except ValueError as problem:
            yield f"{name} cannot be split into arguments: {problem}."
            continue
        for word in (word.lstrip("-") for word in words if word.startswith("-")):
            flag = word.partition("=")[0]
            if flag not in _WITHOUT_EFFECT and word not in _WITHOUT_EFFECT:
                instead = f", and set the stack's `{_SETTINGS[flag]}`" if flag in _SETTINGS else ""
                yield f"{name} has -{flag}, and the daemon takes no such flag. Remove it{instead}."


def shared_data_directory(environment: Mapping[str, str]) -> str | None:
    """`TF_DATA_DIR`, if it leads out of a stack's folder, so that two stacks could share it."""
    path = os.path.normpath(environment.get("TF_DATA_DIR") or ".")
    return path if os.path.isabs(path) or path.split(os.sep)[0] == os.pardir else None
