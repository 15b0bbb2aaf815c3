import pytest

from reconciler.language.values import Object, Sensitive, has_ephemeral, mark_ephemeral
from tests.rigs.language import evaluate, problem


@pytest.mark.parametrize(
    ("text", "blamed", "words"),
    [
        ('substr("abc", "one", 2)', '"one"', "a number is required"),
        ('cidrsubnet("10.0.0.0/16", 2, 1 + 3)', "1 + 3", "numbers 0 to 3"),
        ('format("%d %d", 1, [2])', "[2]", "not a tuple"),
        ('uper("a")', 'uper("a")', 'Did you mean "upper"?'),
        ('upper("a", "b")', 'upper("a", "b")', "must be 1, and is 2"),
        ("{name = 1}.nmae", ".nmae", 'Did you mean "name"?'),
        ("tolist([{a = 1}]).a", ".a", "[*].a"),
        ("1 + 2 + null", "null", "null"),
        ('file("absent.txt")', '"absent.txt"', "absent.txt"),
        ("true ? {a = [1]} : {a = 1}", "true ? {a = [1]} : {a = 1}", 'At attribute "a"'),
        ('{for v in ["k", "k"] : v => 1}', "v", '"k"'),
        ("try([][0], {}.a)", "try([][0], {}.a)", 'no attribute named "a"'),
    ],
)
def test_an_error_blames_its_place_and_says_why(text, blamed, words):
    found = problem(text)
    assert found.range.text == blamed
    assert words in found.detail


@pytest.mark.parametrize(
    "text",
    [
        "{a = 1}[s]",
        "tonumber(s)",
        "s + 1",
        "lookup({}, s)",
        "file(s)",
        'regex("(${s}", "")',
        'jsondecode("{${s}")',
        'yamldecode("*${s}")',
        "cidrhost(s, 1)",
        "parseint(s, 2)",
        'timeadd(s, "1h")',
        "{for v in [s, s] : v => 1}",
        "{for v in sensitive([plain, plain]) : v => 1}",
        "[for v in sensitive([plain]) : file(v)]",
        "[for k, v in keyed : {}[k]]",
        "keyed.hunter",
        "keyed[*].hunter",
        "true ? keyed : {a = [1]}",
        "convert(keyed, map(list(string)))",
        "try({}[s])",
        'templatestring("$${${s}}", {})',
        'templatestring("$${file(v)}", {v = s})',
        'templatestring("$${file(v)}", sensitive({v = plain}))',
        'templatefile("t.tftpl", {v = s})',
        "templatefile(s, {})",
        "max(sensitive([plain])...)",
    ],
)
def test_no_error_quotes_a_sensitive_value(text, tmp_path):
    (tmp_path / "t.tftpl").write_text("${file(v)}")
    names = {"s": Sensitive("hunter2"), "plain": "hunter2", "keyed": Sensitive(Object(hunter2=1))}
    assert "hunter2" not in str(problem(text, directory=tmp_path, **names))


@pytest.mark.parametrize(
    "text",
    [
        '"a${e}"',
        "upper(e)",
        "[e][*]",
        "toset([e])",
        "e == 1",
        "nonsensitive(e)",
        "{(e) = 1}",
        "true ? 1 : e",
    ],
)
def test_what_comes_from_an_ephemeral_value_is_ephemeral(text):
    assert has_ephemeral(evaluate(text, e=mark_ephemeral("x")))
