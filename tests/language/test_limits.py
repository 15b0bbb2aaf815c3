import base64
import gzip

import pytest

from reconciler.language.convert import convert
from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file, read_source
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.types import STRING, map_of
from reconciler.language.values import Object, Tuple
from reconciler.system.limits import MAX_NESTING, MAX_SOURCE_BYTES, MAX_STRING_LENGTH
from tests.rigs.language import evaluate, expression, problem

MANY = 5_000
DOUBLED = "".join(f"[for a in [{'[a, a]' if n else 1}] : " for n in range(60)) + "a" + "][0]" * 60
ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
TOO_MUCH = {
    "brackets": ("[" * MANY + "]" * MANY, "Nested too deeply"),
    "strings": ('"${' * MANY, "Nested too deeply"),
    "directives": ('"' + "%{if true}" * MANY + '"', "Nested too deeply"),
    "signs": ("-" * MANY + "1", "Nested too deeply"),
    "conditionals": ("false ? 1 : " * MANY + "1", "Nested too deeply"),
    "splats": ("[]" + "[*]" * MANY, "Nested too deeply"),
    "json": (f'jsondecode("{"[" * MANY}{"]" * MANY}")', "Nested too deeply"),
    "yaml": (f'yamldecode("{"[" * 500}")', "Nested too deeply"),
    "literal": ("1e999999999999999999999", "Invalid number"),
    "product": ("1e4000 * 1e4000", "Number out of range"),
    "doubling": (DOUBLED, "Value too large"),
    "aliases": ("yamldecode(aliases)", "Value too large"),
    "loops": ("[for a in range(1000) : [for b in range(1000) : range(1000)]]", "Value too large"),
    "turns": (
        "[for a in range(999) : [for b in range(999) : [for c in huge : a if false]]]",
        "Too many loop iterations",
    ),
    "setproduct": ("setproduct(range(1000), range(1000), range(1000))", "Value too large"),
    "width": ('format("%999999999999d", 1)', "String too long"),
    "precision": ('format("%.999999999999f", 1)', "String too long"),
    "indent": ('indent(999999999999, "a\\nb")', "String too long"),
    "replace": ('replace(format("%99999s", ""), " ", format("%99999s", ""))', "String too long"),
    "pattern": ('replace(format("%99999s", ""), "/ /", format("%99999s", ""))', "String too long"),
    "join": ('join(format("%9999999s", ""), range(1000))', "String too long"),
}


@pytest.mark.parametrize(("text", "summary"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_at_its_place_even_inside_try(text, summary):
    huge = Tuple([1]) * 10_000_000 if "huge" in text else ()
    found = problem(f"try({text}, 1)", aliases=ALIASES, huge=Tuple(huge))
    assert (found.summary, found.range.line) == (summary, 1)


def test_long_chains_are_not_deep():
    assert evaluate(" + ".join(["n"] * MANY), n=1) == MANY
    assert evaluate(" && ".join(["n == 1"] * MANY), n=1) is True
    assert evaluate("n == 0 ? 0 : " * 200 + "n", n=1) == 1
    assert "Unsupported attribute" in problem("n" + ".a" * MANY, n=1).summary


@pytest.mark.parametrize("layer", ["[%s]", "abs(-%s + 1)", '"a${%s}"', "[for v in [1] : %s][0]"])
def test_nesting_within_the_limit_works(layer):
    text = "n"
    for _ in range(MAX_NESTING // 2 - 1):
        text = layer % text
    assert evaluate(text, n=1) is not None


def test_a_value_cannot_get_deep_one_expression_at_a_time():
    value = 1
    for _ in range(MAX_NESTING):
        value = evaluate("[v]", v=value)
    assert problem("[v]", v=value).summary == "Nested too deeply"


@pytest.mark.parametrize(("name", "layer"), [("a.tf", "a {\n"), ("a.tf.json", '{"a":')])
def test_deep_blocks_are_refused(name, layer):
    with pytest.raises(DiagnosticError, match="Nested too deeply"):
        parse_file(SourceFile(name, layer * MANY))


def test_large_files_are_refused(tmp_path):
    for name, size in (("source", MAX_SOURCE_BYTES), ("data", MAX_STRING_LENGTH)):
        with open(tmp_path / name, "wb") as file:
            file.truncate(size + 1)
    with pytest.raises(DiagnosticError, match="File too large"):
        read_source(tmp_path / "source", "source")
    assert problem('file("data")', directory=tmp_path).summary == "String too long"


def test_a_gzip_bomb_is_refused():
    bomb = base64.b64encode(gzip.compress(b"a" * 2**20) * 4000).decode()
    assert problem("base64gunzip(bomb)", bomb=bomb).summary == "String too long"


def test_a_template_that_includes_itself_ends(tmp_path):
    (tmp_path / "t").write_text('${templatefile("t", {})}')
    found = problem('templatefile("t", {})', directory=tmp_path)
    assert ("levels deep" in found.detail, str(found.range)) == (True, "t:1")


def test_work_on_a_large_value_is_done_once(tmp_path):
    large = Object({f"k{number}": number for number in range(100)})
    assert convert(large, map_of(STRING)) is convert(large, map_of(STRING))
    keys, scope = expression("keys(var.m)"), Scope(EvalEnvironment(tmp_path), {"var.m": large})
    assert keys.evaluate(scope) is keys.evaluate(scope)
    other = Object({f"j{number}": number for number in range(100)})
    assert keys.evaluate(Scope(scope.environment, {"var.m": other}))[0] == "j0"
