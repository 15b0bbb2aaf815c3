import json
from pathlib import Path

import pytest

from reconciler.language import static
from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.static import parse_constraint
from reconciler.language.types import STRING, list_of
from reconciler.language.values import Object, Tuple, identical
from tests.rigs.language import expression

SCOPE = Scope(EvalEnvironment(Path()), {"var.a": 1, "var.l": Tuple(["x", "y"])})


def in_json(data):
    body = parse_file(SourceFile("a.tf.json", json.dumps({"x": data})))
    return body.attributes().attributes["x"].expression


@pytest.mark.parametrize(
    ("text", "subjects"),
    [
        ("var.a.b[0] + local.c", ["var.a", "local.c"]),
        ("data.t.n.id == t.n[count.index].id", ["data.t.n", "t.n", "count.index"]),
        (
            '[module.m.o, module.m["k"].o, module.m[0], module.m[*].o]',
            ["module.m.o"] * 2 + ["module.m"] * 2,
        ),
        ("[self.id, resource.t.n.id, data.t, var]", ["self", "t.n", "data", "var"]),
        ("[for k, v in v.all : v.id if k != each.key]", ["v.all", "each.key"]),
        ('"%{ for x in var.l }${x}%{ endfor }${x.y}"', ["var.l", "x.y"]),
        ("{key = 1, (var.k) = null}", ["var.k"]),
        ("convert(var.a, list(string))", ["var.a"]),
    ],
)
def test_references(text, subjects):
    assert [reference.subject for reference in expression(text).references] == subjects


def test_a_reference_has_its_constant_steps_and_their_text():
    reference = expression('1 + t.n[0]["k"].a[var.i].b').references[0]
    assert (reference.steps, reference.range.text) == (("t", "n", 0, "k", "a"), 't.n[0]["k"].a')


def test_calls():
    assert expression('core::upper("${provider::p::f(try(1))}")').calls == {
        "upper",
        "provider::p::f",
        "try",
    }


def test_a_module_output_is_looked_up_by_its_subject():
    symbols = {"module.m.o": Tuple([Object(o="found")])}
    assert expression("module.m[0].o").evaluate(Scope(SCOPE.environment, symbols)) == "found"


def test_an_undeclared_name_is_not_hidden_by_try():
    with pytest.raises(DiagnosticError, match=r'Did you mean "var\.a"'):
        expression("try(var.aa, 1)").evaluate(SCOPE)


@pytest.mark.parametrize("read", [expression, in_json])
def test_both_syntaxes_give_the_same_shapes(read):
    assert static.as_keyword(read("destroy")) == "destroy"
    root, name, index = static.as_traversal(read('a.b["c"]'))
    assert (root, name, static.constant(index.key)) == ("a", "b", "c")
    assert static.as_traversal(read("a[*].b")) is static.as_traversal(read("true")) is None
    assert parse_constraint(read("list(string)")).type is list_of(STRING)


def test_a_bare_key_is_a_keyword_and_its_own_text():
    ((key, _),) = static.as_pairs(expression("{aws = aws.west}"))
    assert static.as_keyword(key) == static.constant(key) == "aws"


def test_a_json_string_is_a_template_unless_it_is_a_constant():
    assert in_json({"k${var.a}": "${var.l}"}).evaluate(SCOPE) == {"k1": ["x", "y"]}
    assert static.constant(in_json("${var.a}")) == "${var.a}"


@pytest.mark.parametrize(
    "given",
    [
        expression("<<-E\n  a ${var.a}\n  E\n"),
        expression('[\n  1, # one\n  "a",\n]'),
        in_json(['say "${var.a}"\\\n', 1.5, None, {"$${k}": "${var.l}"}]),
        in_json(
            '%{ for i, v in var.l ~}\n $ ${~ v}%{ if i > 0 }"%{ else }${"\\""}%{ endif }%{ endfor }'
        ),
        in_json(" ${~ var.a}"),
    ],
)
def test_native_source_reads_back_the_same(given):
    assert identical(expression(static.native_source(given)).evaluate(SCOPE), given.evaluate(SCOPE))


def test_json_blocks_by_label_array_and_repetition():
    text = """{"//": "note", "resource": {"t": {"a": {}, "b": [{}, {}]}},
               "resource": [{"u": {"c": {"n": 1, "n": 2}}}], "resorce": {}}"""
    content = parse_file(SourceFile("a.tf.json", text)).content((), {"resource": 2})
    assert [block.labels for block in content.blocks] == [
        ("t", "a"),
        ("t", "b"),
        ("t", "b"),
        ("u", "c"),
    ]
    assert content.blocks[-1].range.line == 2
    assert 'Did you mean "resource"' in content.problems[0].detail
    assert content.blocks[-1].body.attributes().problems[0].summary == "Attribute redefined"
