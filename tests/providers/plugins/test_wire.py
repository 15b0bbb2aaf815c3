import random
from decimal import Decimal

import pytest
from msgspec import msgpack

from reconciler.language.sets import make_set
from reconciler.language.types import (
    BOOL,
    DYNAMIC,
    NUMBER,
    STRING,
    Kind,
    list_of,
    map_of,
    object_of,
    set_of,
    tuple_of,
)
from reconciler.language.values import NULL, List, Map, Null, Object, Tuple, Unknown, identical
from reconciler.providers.plugins.wire import decode, encode

PRIMITIVES = {
    STRING: ["", "a", "é☃\n", "x" * 300],
    BOOL: [True, False],
    NUMBER: [0, -1, 2**63, -(2**63), 10**40, Decimal("0.1"), Decimal("1e-30"), Decimal("-Inf")],
}


def some_type(chance, depth=3):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(list(PRIMITIVES))
    inner = [some_type(chance, depth - 1) for _ in range(chance.randint(1, 3))]
    fields = object_of(dict(zip("abc", inner, strict=False)))
    return chance.choice(
        [list_of(inner[0]), set_of(inner[0]), map_of(inner[0]), tuple_of(inner), fields]
    )


def some_value(chance, type_):
    if chance.random() < 0.15:
        return chance.choice([Null(type_), Unknown(type_), Unknown(type_, not_null=True)])
    if type_ in PRIMITIVES:
        return chance.choice(PRIMITIVES[type_])
    if type_.kind is Kind.OBJECT:
        return Object({name: some_value(chance, t) for name, t in type_.attributes.items()})
    if type_.kind is Kind.TUPLE:
        return Tuple(some_value(chance, t) for t in type_.elements)
    items = [some_value(chance, type_.element) for _ in range(chance.randint(0, 3))]
    if type_.kind is Kind.MAP:
        return Map(type_.element, zip("xyz", items, strict=False))
    return (List if type_.kind is Kind.LIST else make_set)(type_.element, items)


def test_any_value_comes_back_the_same_with_or_without_its_type():
    chance = random.Random(5)
    for _ in range(1000):
        type_ = some_type(chance)
        value = some_value(chance, type_)
        for as_type in (type_, DYNAMIC):
            assert identical(decode(encode(value, as_type), as_type), value)


@pytest.mark.parametrize(
    "unknown",
    [
        Unknown(STRING, True, "arn:"),
        Unknown(NUMBER, True, low=-1, high=9),
        Unknown(list_of(STRING), low=1, high=2),
    ],
)
def test_what_is_certain_about_an_unknown_survives(unknown):
    assert decode(encode(unknown, unknown.type), unknown.type) == unknown


def test_a_long_prefix_is_cut_between_characters():
    assert decode(encode(Unknown(STRING, prefix="é" * 900), STRING), STRING).prefix == "é" * 127


def test_the_forms_on_the_wire():
    assert msgpack.decode(encode("a", DYNAMIC)) == [b'"string"', "a"]
    assert msgpack.decode(encode(NULL, DYNAMIC)) is None
    assert msgpack.decode(encode(2**63, NUMBER)) == str(2**63)
    assert decode(msgpack.encode(0.1), NUMBER) == Decimal("0.1")
    assert type(decode(msgpack.encode(3.0), NUMBER)) is int
    assert decode(msgpack.encode(msgpack.Ext(99, b"")), BOOL) == Unknown(BOOL)


def test_a_collection_of_any_takes_the_type_of_its_items():
    data = msgpack.encode([[b'"number"', 1]])
    assert identical(decode(data, list_of(DYNAMIC)), List(NUMBER, [1]))


def test_text_is_normalised_and_bytes_that_are_not_text_are_replaced():
    data = msgpack.encode({"a": ["e\u0301", "x" * 40 + "?"]}).replace(b"?", b"\xff")
    assert decode(data, map_of(list_of(STRING))) == {"a": ["é", "x" * 40 + "\ufffd"]}


def test_a_value_of_the_wrong_type_is_refused_without_being_shown():
    with pytest.raises(ValueError, match=r"^it is not a bool$"):
        decode(msgpack.encode("secret"), BOOL)
