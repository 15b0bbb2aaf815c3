"""The arguments of a `backend` block, checked against the Struct that lists them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert, inspect

from reconciler.language.diagnostics import DiagnosticError, Range, error, suggest

Shape = TypeVar("Shape", bound=Struct)


class BackendRequest(Struct, frozen=True):
    kind: str
    settings: Mapping[str, Any]
    """The block's arguments, as JSON data."""
    directory: Path
    environment: Mapping[str, str]
    workspace: str
    where: Range | None

    def decode(self, shape: type[Shape]) -> Shape:
        settings = self._prepared(self.settings, inspect.type_info(shape), "")
        try:
            # Not strict, since `--backend-config encrypt=true` arrives as text.
            return convert(settings, shape, strict=False)
        except ValidationError as cause:
            raise self.invalid(f"{str(cause).replace('`$.', '`')}.") from None

    def invalid(self, why: str) -> DiagnosticError:
        return error(f'Invalid settings for the backend "{self.kind}"', why, self.where)

    def _prepared(self, data: Any, shape: inspect.Type, prefix: str) -> Any:
        """Refuses unknown names, drops nulls, and turns numbers into text where Terraform would."""
        if isinstance(shape, inspect.UnionType):
            shape = shape.types[0]
        if isinstance(shape, inspect.StrType) and isinstance(data, int):
            return str(data).lower()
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
