import random
from decimal import Decimal
from fractions import Fraction

import pytest

from reconciler.language import numbers
from reconciler.language.address_parsing import (
    parse_instance,
    parse_module,
    parse_provider_config,
    parse_target,
)
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import decode_typed, dumps, encode_typed, from_plain, loads
from reconciler.language.types import DYNAMIC, NUMBER, STRING, list_of, map_of, object_of
from reconciler.language.values import Null, has_unknown, identical, type_of, unmark_deep
from tests.rigs.expression_generator import Generator
from tests.rigs.language import evaluate


def test_any_value_survives_the_encoding_of_a_state():
    generator, checked = Generator(5), 0
    for _ in range(1500):
        try:
            value = unmark_deep(evaluate(generator.any(3)))
            stored = dumps(encode_typed(value, DYNAMIC))
        except DiagnosticError:
            continue
        if not has_unknown(value):
            assert identical(decode_typed(loads(stored), DYNAMIC), value), stored
            assert convert(value, type_of(value)) is value
            checked += 1
    assert checked > 500


def test_a_number_is_the_shortest_name_of_the_nearest_float():
    chance = random.Random(1)
    for _ in range(300):
        a, b = chance.randrange(1, 10**30), chance.randrange(1, 10**20)
        quotient = numbers.divide(a, b)
        assert abs(numbers.exact(quotient) / Fraction(a, b) - 1) <= Fraction(1, 2**512)
        assert numbers.parse_number(numbers.number_text(quotient)) == quotient


def test_negative_zero_is_no_change_from_zero():
    assert identical(evaluate("0 * -1"), 0)
    assert not identical(False, 0)


def test_missing_attributes_are_null_and_numbers_exact():
    wanted = object_of({"a": NUMBER, "b": STRING})
    value = from_plain(loads(b'{"a": 0.10000000000000000001}'), wanted)
    assert value == {"a": Decimal("0.10000000000000000001"), "b": Null(STRING)}


def test_a_failed_conversion_says_where_and_not_what():
    with pytest.raises(ConversionError) as raised:
        convert(evaluate('{"a b" = [1, "hunter2"]}'), map_of(list_of(NUMBER)))
    assert raised.value.path == ("a b", 1)
    assert str(raised.value) == 'at ["a b"][1]: a number is required'


@pytest.mark.parametrize(
    "text",
    [
        "t.n",
        "data.t.n[3]",
        'module.a["x.y]"].module.b[0].t.größe["q\\"\\\\\\n$${"]',
        "module.module.t.n",
    ],
)
def test_addresses_read_back(text):
    assert str(parse_instance(text)) == text


def test_other_addresses():
    assert parse_target("module.a[1]").resource is None
    assert parse_module("") == ()
    text = 'module.m.provider["registry.opentofu.org/hashicorp/aws"].west["a"]'
    assert str(parse_provider_config(text.replace("opentofu.org", "terraform.io"))) == text


@pytest.mark.parametrize(
    "text", ["", "t", "t.n.", "t.n.id", "t[0].n", "data.t", "t.n[a]", "module.a"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(DiagnosticError, match="Invalid address"):
        parse_instance(text)
