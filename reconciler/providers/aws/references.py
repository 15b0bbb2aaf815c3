"""Arguments that AWS resolves when it creates an object, such as a KMS alias.

AWS then shows only the result, which is what the state holds. The object's private data keeps what
the argument was, so that a plan can tell whether the configuration has changed it since.
"""

from __future__ import annotations

from reconciler.language.schema import Nesting
from reconciler.language.values import List, Object, Unknown, Value
from reconciler.providers.aws.fields import Fields


def arguments_of(fields: Fields, planned: Value) -> dict[str, str]:
    """Collects each argument that could be a reference, by its name. An unset one is empty."""
    found = {}
    for name, field in fields.items():
        value = planned[name] if isinstance(planned, Object) else planned
        if field.is_reference:
            found[name] = value if isinstance(value, str) else ""
        elif field.nesting is Nesting.LIST:
            block = value[0] if isinstance(value, List) and value else value
            found |= arguments_of(field.fields, block)
    return found


def as_unknown(fields: Fields, planned: Object) -> Object:
    """Makes each reference unknown, so that whatever AWS resolved it to fulfils the plan."""
    values = dict(planned)
    for name, field in fields.items():
        value = values[name]
        if field.is_reference and isinstance(value, str) and field.is_reference(value):
            values[name] = Unknown(field.type)
        elif field.nesting is Nesting.LIST and isinstance(value, List):
            blocks = [as_unknown(field.fields, each) for each in value if isinstance(each, Object)]
            values[name] = List(value.element, blocks)
    return Object(values)
