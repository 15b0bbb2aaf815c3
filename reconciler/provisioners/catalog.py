"""The provisioners by name. Each is imported when first asked for."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from reconciler.language.diagnostics import error, suggest
from reconciler.provisioners.base import Provisioner

_CLASSES = {
    "file": ("file", "FileProvisioner"),
    "local-exec": ("local_exec", "LocalExec"),
    "remote-exec": ("remote_exec", "RemoteExec"),
}

PROVISIONER_NAMES = tuple(_CLASSES)


@cache
def provisioner(name: str) -> Provisioner:
    if name not in _CLASSES:
        hint = (
            suggest(name, PROVISIONER_NAMES)
            or f" The supported provisioners are {', '.join(PROVISIONER_NAMES)}."
        )
        raise error("Unknown provisioner", f'There is no provisioner named "{name}".{hint}')
    module, class_name = _CLASSES[name]
    found: Provisioner = getattr(import_module(f"{__package__}.{module}"), class_name)()
    return found
