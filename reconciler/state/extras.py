"""Imports a backend or a key provider whose vendor's SDK may not be installed."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from reconciler.language.diagnostics import Range, error


def import_with_extra(name: str, extra: str | None, user: str, where: Range | None) -> ModuleType:
    """`user` is what the error says needs the extra, such as `The backend "gcs"`."""
    try:
        return import_module(name)
    except ImportError as missing:
        if extra is None:
            raise
        raise error(
            f'{user} needs the extra "{extra}"',
            f"The package {missing.name} is missing. Install reconciler with that extra: "
            f"`pip install '.[{extra}]'` in its source folder. The image includes it.",
            where,
        ) from None
