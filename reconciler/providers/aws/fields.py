"""How a type is declared: one `Field` for each attribute that the real provider has.

A field says all that is regular about an attribute: its schema, its default, whether a change
replaces the object, and where AWS's description holds it. Schemas, validation, plans, reads and the
choice between built-in and plugin all derive from that, and a type's own code is what is left.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from msgspec import Struct, structs

from reconciler.language.schema import AttributeSchema, BlockSchema, NestedSchema, Nesting
from reconciler.language.types import STRING, Kind, Type, list_of, map_of, set_of

Plain: TypeAlias = dict[str, Any]
"""An object as JSON data: attributes, or what AWS says of it."""
Check: TypeAlias = Callable[[Any], str]
"""Returns the requirement that a known value or element fails, or "" if it is valid."""
Fields: TypeAlias = Mapping[str, "Field"]

STRING_LIST, STRING_SET, STRING_MAP = list_of(STRING), set_of(STRING), map_of(STRING)
_ZEROS: Mapping[Kind, Callable[[], Any]] = {
    Kind.STRING: str,
    Kind.NUMBER: int,
    Kind.BOOL: bool,
    Kind.LIST: list,
    Kind.SET: list,
    Kind.MAP: dict,
}


class Field(Struct, frozen=True, eq=False):
    type: Type = STRING
    source: str = ""
    """The dotted path to it in AWS's description."""
    required: bool = False
    optional: bool = False
    computed: bool = False
    default: str | bool | None = None
    replaces: bool = False
    covered: bool = True
    """Whether the built-in can set it. If not, setting it needs the plugin, but it is read."""
    check: Check | None = None
    conflicts: tuple[str, ...] = ()
    normalize: Callable[[str], str] | None = None
    """Converts the configuration's spelling of a value to the state's."""
    is_reference: Callable[[str], bool] | None = None
    """Whether a value only names something that AWS looks up when it creates the object."""
    fields: Fields = {}
    """The fields of a nested block, or of the objects in a collection."""
    nesting: Nesting | None = None
    """Set for a nested block."""
    max_items: int = 0

    @property
    def zero(self) -> Any:
        return _ZEROS[self.type.kind]()


def required(type_: Type = STRING, source: str = "", **more: Any) -> Field:
    return Field(type_, source, required=True, **more)


def optional(type_: Type = STRING, source: str = "", **more: Any) -> Field:
    """Declares an argument that defaults to its `default`, or else to its type's zero value."""
    return Field(type_, source, optional=True, **more)


def chosen(type_: Type = STRING, source: str = "", **more: Any) -> Field:
    """Declares an optional and computed argument: if it is unset, AWS's value is never drift."""
    return Field(type_, source, optional=True, computed=True, **more)


def computed(type_: Type = STRING, source: str = "", **more: Any) -> Field:
    return Field(type_, source, computed=True, **more)


def objects(fields: Fields, around: Callable[[Type], Type] = set_of, **more: Any) -> Field:
    """An attribute that holds objects. If it can be set, it can also be written as blocks."""
    return Field(around(schema_of(fields).type), fields=fields, computed=True, **more)


def blocks(fields: Fields, nesting: Nesting = Nesting.SET, **more: Any) -> Field:
    type_ = nesting.around(schema_of(fields).type)
    return Field(type_, optional=True, fields=fields, nesting=nesting, **more)


def block(fields: Fields, source: str = "", *, computed: bool = True, **more: Any) -> Field:
    """At most one nested block, which the language shows as a list."""
    return blocks(fields, Nesting.LIST, source=source, computed=computed, max_items=1, **more)


def uncovered(fields: Fields) -> Fields:
    return {name: structs.replace(field, covered=False) for name, field in fields.items()}


def schema_of(fields: Fields) -> BlockSchema:
    return BlockSchema(
        {
            name: AttributeSchema(field.type, field.required, field.optional, field.computed)
            for name, field in fields.items()
            if field.nesting is None
        },
        {
            name: NestedSchema(field.nesting, schema_of(field.fields), 0, field.max_items)
            for name, field in fields.items()
            if field.nesting is not None
        },
    )


def flatten(fields: Fields, described: Plain) -> Plain:
    """Converts AWS's description to attributes. Missing ones are zero, as in the real provider."""
    values = {}
    for name, field in fields.items():
        if field.source:
            found: Any = described
            for step in field.source.split("."):
                found = found.get(step) if found else None
            if found and field.fields:
                items = found if isinstance(found, list) else [found]
                found = [flatten(field.fields, item) for item in items]
            values[name] = found or field.zero
    return values


def expand(fields: Fields, values: Plain) -> Plain:
    """Converts the arguments that are set to the parameters of an AWS request."""
    return {field.source: values[name] for name, field in fields.items() if values.get(name)}
