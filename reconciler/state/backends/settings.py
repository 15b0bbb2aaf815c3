"""The arguments of a `backend` block, checked against the Struct that lists them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta, Struct, ValidationError, convert, inspect

from reconciler.language.diagnostics import DiagnosticError, Range, error, suggest

Shape = TypeVar("Shape", bound=Struct)
Text = Annotated[str, Meta(min_length=1)]
_GO_BOOLEANS = {"t": True, "T": True, "f": False, "F": False}
"""Go reads these as well as the words and digits that msgspec does."""


class BackendRequest(Struct, frozen=True):
    kind: str
    settings: Mapping[str, Any]
    """The block's arguments, as JSON data."""
    directory: Path
    environment: Mapping[str, str]
    workspace: str
    where: Range | None
    timeout: float
    """A server that is silent for this long fails a call, and no retry starts after this time."""

    def decode(
        self, shape: type[Shape], variables: Mapping[str, tuple[str, ...]] | None = None
    ) -> Shape:
        """An argument that is not given defaults to the first of its `variables` that is set."""
        given = {name: value for name, value in self.settings.items() if value is not None}
        for name, candidates in (variables or {}).items():
            if value := next(filter(None, map(self.environment.get, candidates)), None):
                given.setdefault(name, value)
        settings = self._prepared(given, inspect.type_info(shape), "")
        try:
            # Not strict, since `--backend-config encrypt=true` arrives as text.
            return convert(settings, shape, strict=False)
        except ValidationError as cause:
            raise self.invalid(f"{str(cause).replace('`$.', '`')}.") from None

    def url(self, name: str, text: str) -> SplitResult:
        """Checks an argument's URL, which the error does not quote."""
        with suppress(ValueError):
            parts = urlsplit(text)
            is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if is_web and text.isprintable():
                return parts
        raise self.invalid(f'"{name}" must be an http or https URL.')

    def check(self, problems: Mapping[str, object]) -> None:
        """Raises the first message whose condition holds."""
        for problem, found in problems.items():
            if found:
                raise self.invalid(problem)

    def invalid(self, why: str) -> DiagnosticError:
        return error(f'Invalid settings for the backend "{self.kind}"', why, self.where)

    def _prepared(self, data: Any, shape: inspect.Type, prefix: str) -> Any:
        """Refuses unknown names, drops nulls, and turns numbers into text where Terraform would."""
        if isinstance(shape, inspect.UnionType):
            shape = shape.types[0]
        if isinstance(shape, inspect.StrType) and isinstance(data, int):
            return str(data).lower()
        if isinstance(shape, inspect.BoolType) and isinstance(data, str):
            return _GO_BOOLEANS.get(data, data)
        if isinstance(shape, inspect.DictType) and isinstance(data, dict):
            return {k: self._prepared(v, shape.value_type, prefix) for k, v in data.items()}
        if isinstance(shape, inspect.StructType) and isinstance(data, list) and len(data) < 2:
            # Terraform's own note of the backend holds a block as a list.
            return self._prepared(data[0], shape, prefix) if data else None
        if not (isinstance(shape, inspect.StructType) and isinstance(data, dict)):
            return data
        fields = {field.name: field.type for field in shape.fields}
        given = {name: value for name, value in data.items() if value is not None}
        for name in sorted(given.keys() - fields.keys()):
            raise self.invalid(
                f'The argument "{prefix}{name}" is not supported.{suggest(name, fields)}'
            )
        return {
            name: self._prepared(value, fields[name], f"{prefix}{name}.")
            for name, value in given.items()
        }
