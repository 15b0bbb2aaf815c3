"""The provider's functions. A call can be anywhere, so none of them may need the plugin."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import error, suggest
from reconciler.language.types import STRING, Type, object_of
from reconciler.language.values import Null, Object, Unknown, Value

_PARTS = ("partition", "service", "region", "account_id", "resource")


def _parse(arn: str) -> Object:
    prefix, *parts = arn.split(":", len(_PARTS))
    if prefix != "arn" or len(parts) != len(_PARTS):
        detail = "An ARN has the form arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE."
        raise error("Invalid function argument", detail)
    return Object(zip(_PARTS, parts, strict=True))


def _without_path(arn: str) -> str:
    parts = _parse(arn)
    resource = str(parts["resource"])
    if parts["service"] != "iam" or parts["region"] or not resource.startswith("role/"):
        raise error("Invalid function argument", "It must be the ARN of an IAM role.")
    return f"{arn.removesuffix(resource)}role/{resource.rpartition('/')[2]}"


def _user_agent(product: str, version: str, comment: str) -> str:
    if not product:
        raise error("Invalid function argument", "The product's name must not be empty.")
    return product + (version and f"/{version}") + (comment and f" ({comment})")


_FUNCTIONS: Mapping[str, tuple[int, Type, Callable[..., Value]]] = {
    "arn_build": (len(_PARTS), STRING, lambda *parts: ":".join(["arn", *parts])),
    "arn_parse": (1, object_of(dict.fromkeys(_PARTS, STRING)), _parse),
    "trim_iam_role_path": (1, STRING, _without_path),
    "user_agent": (3, STRING, _user_agent),
}


def call(name: str, arguments: Sequence[Value]) -> Value:
    if name not in _FUNCTIONS:
        detail = f'The provider has no function "{name}".{suggest(name, _FUNCTIONS)}'
        raise error("Unknown provider function", detail)
    count, result, function = _FUNCTIONS[name]
    if len(arguments) != count:
        raise error("Wrong number of arguments", f'Function "{name}" takes {count}.')
    try:
        texts = [convert(argument, STRING) for argument in arguments]
    except ConversionError as problem:
        raise error("Invalid function argument", f'For "{name}": {problem}.') from None
    if any(isinstance(text, Null) for text in texts):
        raise error("Invalid function argument", f'No argument of "{name}" may be null.')
    return Unknown(result) if any(isinstance(text, Unknown) for text in texts) else function(*texts)
