"""YAML. libyaml, which Terraform's library is a port of, reads and writes the events; what a
plain scalar means follows Terraform and not PyYAML.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, time
from typing import Any

import yaml

from reconciler.language.convert import convert
from reconciler.language.functions.encoding import from_base64
from reconciler.language.functions.signature import FunctionError, Parameter, function
from reconciler.language.numbers import INFINITY, parse_number
from reconciler.language.sizes import check_count, checked, size_of, too_deep
from reconciler.language.strings import nfc
from reconciler.language.types import DYNAMIC, STRING
from reconciler.language.values import NULL, Null, Object, Tuple, Value
from reconciler.system.limits import MAX_NESTING

_TAG = "tag:yaml.org,2002:"


def _spellings(words: str, value: Value) -> dict[str, Value]:
    forms = [form for word in words.split() for form in (word, word.title(), word.upper())]
    return dict.fromkeys(forms, value)


_WORDS = {
    **_spellings("y yes on true", True),
    **_spellings("n no off false", False),
    **_spellings("~ null", NULL),
    **_spellings(".inf +.inf", INFINITY),
    **_spellings("-.inf", -INFINITY),
    "": NULL,
}
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_RADIX_NUMBER = re.compile("0o[0-7]+|0x[0-9a-fA-F]+")
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(Z|[+-]\d\d:\d\d)?)?",
    re.ASCII,
)


def _invalid(reason: str, event: Any) -> FunctionError:
    return FunctionError(f"{reason}, on line {event.start_mark.line + 1} of the YAML", 0)


@function(STRING, returns=DYNAMIC, nullable=True)
def yamldecode(text: str) -> Value:
    events = yaml.parse(text, yaml.CSafeLoader)
    try:
        next(events)
        if not isinstance(next(events), yaml.DocumentStartEvent):
            raise FunctionError("the string holds no YAML document", 0)
        value = _node(next(events), events, {}, 0)
        next(events)
        if not isinstance(after := next(events), yaml.StreamEndEvent):
            raise _invalid("only one document is allowed, but a second one starts", after)
    except yaml.MarkedYAMLError as problem:
        line = problem.problem_mark.line + 1 if problem.problem_mark else 1
        raise FunctionError(
            f"the YAML is invalid on line {line}", 0, problem.problem or ""
        ) from None
    except yaml.YAMLError:
        raise FunctionError("the YAML has a control character", 0) from None
    return value


def _node(event: Any, events: Iterator[Any], anchors: dict[str, Value], depth: int) -> Value:
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise _invalid(
                "an alias refers to an anchor that is undefined or contains that alias", event
            )
        return anchors[event.anchor]
    if depth > MAX_NESTING:
        raise too_deep(None)
    if isinstance(event, yaml.ScalarEvent):
        value = _scalar(event)
    else:
        anchors.pop(event.anchor, None)
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        if event.tag not in (None, _TAG + ("map" if is_mapping else "seq")):
            raise _invalid("a tag is not supported", event)
        items, size = Tuple(), 0
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            items.append(_node(inner, events, anchors, depth + 1))
            check_count(size := size + size_of(items[-1]))
        value = checked(_mapping(items, event) if is_mapping else items)
    if event.anchor:
        anchors[event.anchor] = value
    return value


def _mapping(items: list[Value], event: Any) -> Value:
    result = Object()
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, Null | list | dict):
            raise _invalid("a mapping has a key that is not a string", event)
        if key != "<<":
            result[str(convert(key, STRING))] = value
            continue
        # As in OpenTofu, the last mapping wins, although YAML says that the first does.
        for merged in value if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                raise _invalid("only mappings can be merged with <<", event)
            result.update(merged)
    return result


def _scalar(event: Any) -> Value:
    text, tag = nfc(event.value), (event.tag or "").removeprefix(_TAG)
    if tag == "binary":
        from_base64(text)
        return text
    if tag not in ("", "str", "bool", "int", "float", "null", "timestamp"):
        raise _invalid("a tag is not supported", event)
    if tag == "str" or event.style:
        return text
    if text in (".nan", ".NaN", ".NAN"):
        raise _invalid("NaN is not a number", event)
    value = NULL if tag == "null" else _plain(text, event)
    if tag in ("bool", "int", "float") and isinstance(value, str | Null):
        raise _invalid(f"a value does not match its tag !!{tag}", event)
    return value


def _plain(text: str, event: Any) -> Value:
    if text in _WORDS:
        return _WORDS[text]
    if _NUMBER.fullmatch(text):
        return parse_number(text)
    if _RADIX_NUMBER.fullmatch(text):
        if (number := int(text, 0)) >= 2**64:
            raise _invalid("a number has more than 64 bits", event)
        return number
    match = _TIMESTAMP.fullmatch(text)
    if not match or (match[4] in ("T", "t")) != bool(match[8]):
        return text
    try:
        day = date(*map(int, match.group(1, 2, 3)))
        clock = time(*[int(part or 0) for part in match.group(5, 6, 7)])  # type: ignore[arg-type]
    except ValueError:
        return text
    return f"{day}T{clock}{'Z' if match[8] in (None, '+00:00', '-00:00') else match[8]}"


@function(Parameter(null=True, untyped=True), nullable=True)
def yamlencode(value: Value) -> str:
    is_bare = not isinstance(value, str | list | dict)
    events = [
        *(yaml.StreamStartEvent(), yaml.DocumentStartEvent()),
        *_events(value),
        yaml.DocumentEndEvent(explicit=is_bare),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True)
    # libyaml closes a document that keeps its last blank lines; Terraform's port does not.
    return text.removesuffix("...\n") if text.endswith("\n...\n") and not is_bare else text


def _events(value: Value) -> Iterator[Any]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key in sorted(value):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        yield yaml.ScalarEvent(None, None, (True, True), value, style="|" if "\n" in value else '"')
    else:
        text = "null" if isinstance(value, Null) else str(convert(value, STRING))
        yield yaml.ScalarEvent(None, None, (True, True), text)
