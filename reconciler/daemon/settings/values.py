"""The kinds of value that settings are made of."""

from __future__ import annotations

import re
from decimal import Decimal
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

_UNITS = {"d": 86400, "h": 3600, "ms": 0.001, "m": 60, "s": 1}
_PART = re.compile(rf"(\d+(?:\.\d+)?)({'|'.join(_UNITS)})")
_DURATION = f"^(0|({_PART.pattern})+)$"
_LONGEST_DURATION = 36_500 * _UNITS["d"]
_SIZE_UNITS = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SIZE = r"^(\d{1,9}(?:\.\d+)?) ?([MGT]i?)B?$"
_NAME = re.compile(r"\w[\w.-]{0,99}")
NAME_RULE = "A name may have up to 100 letters, digits, dots, dashes and underscores."


def parse_duration(value: object) -> float:
    """Seconds. A bare number is refused, as people disagree on its unit."""
    if not re.fullmatch(_DURATION, str(value)):
        raise ValueError("Give a duration with its unit, such as 500ms, 15s, 5m, 1h30m or 7d.")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(str(value)))
    if seconds > _LONGEST_DURATION:
        raise ValueError("A duration can be a hundred years at most.")
    return seconds


def parse_positive_duration(value: object) -> float:
    return _positive(parse_duration(value))


def parse_size(value: object) -> int:
    """Returns bytes. The units are those of Kubernetes, with or without a final B."""
    found = re.fullmatch(_SIZE, str(value))
    size = int(Decimal(found[1]) * _SIZE_UNITS[found[2]]) if found else 0
    if not size:
        raise ValueError("Give a size above zero with its unit, such as 800MB, 1.5GB or 2Gi.")
    return size


def duration_text(seconds: float) -> str:
    for unit in "dhm":
        if seconds and seconds % _UNITS[unit] == 0:
            return f"{seconds // _UNITS[unit]:g}{unit}"
    return f"{round(seconds, 3):g}s"


def parse_listen(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ValueError("Give HOST:PORT, such as 127.0.0.1:8640.")
    return host.strip("[]") or "0.0.0.0", int(port)


def is_name(text: str) -> bool:
    """Names become folders and parts of URLs."""
    return _NAME.fullmatch(text) is not None


def as_name(text: str) -> str:
    """For the name of a folder, which may hold anything."""
    return as_name_part(text).lstrip(".-")[:100] or "default"


def as_name_part(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(NAME_RULE)
    return text


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("It must be longer than 0s.")
    return seconds


def _as_written(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | Decimal) else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("It holds a NUL character.")
    return text


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {})["directory"]
    return base / path.expanduser()


def _inside_source(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError('Give a path from the root of the source, without "..".')
    return str(path)


def _from_root_or_folder(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in dropwhile("..".__eq__, path.parts) or text.startswith("!"):
        raise ValueError(
            'Give a glob from the root of the source, or from the stack\'s folder with "./" or '
            '"../" first. A glob cannot exclude files.'
        )
    return text.rstrip("/")


def _from_folder(text: str) -> str:
    path = PurePosixPath(text)
    steps = list(dropwhile("..".__eq__, path.parts))
    if path.is_absolute() or not steps or ".." in steps:
        raise ValueError('Give a glob of files from the stack\'s folder, with any ".." first.')
    return str(path)


Text = Annotated[
    str,
    BeforeValidator(_as_written),
    AfterValidator(_without_nul),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Name = Annotated[Text, AfterValidator(_name)]
Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "integer"], "pattern": _DURATION, "title": "Duration"}),
]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Size = Annotated[
    int,
    BeforeValidator(parse_size),
    WithJsonSchema({"type": "string", "pattern": _SIZE, "title": "Size"}),
]
LocalPath = Annotated[Path, AfterValidator(_beside_settings)]
SourcePath = Annotated[Text, AfterValidator(_inside_source)]
FileGlob = Annotated[Text, AfterValidator(_from_folder)]
InputGlob = Annotated[Text, AfterValidator(_from_root_or_folder)]


class SettingsSection(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, validate_default=True
    )

    def exactly_one(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"Give either {' or '.join(names)}.")


class Secret(SettingsSection):
    """Where a secret is. It is never written in the settings themselves."""

    file: LocalPath | None = None
    """A file that holds it. The final line break is dropped, and a new value is picked up."""
    env: Annotated[str, Field(min_length=1)] | None = None
    """A variable of the daemon's environment. Stacks do not inherit it."""

    @model_validator(mode="before")
    @classmethod
    def _not_inline(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError(
                "A secret cannot be written in the settings file. Use {file: PATH} or {env: NAME}."
            )
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        self.exactly_one("file", "env")
        return self
