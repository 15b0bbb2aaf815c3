"""Whatever the input, the outcome is a value or a diagnostic with a place."""

import random
from contextlib import contextmanager
from pathlib import Path

from reconciler.language import functions
from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file, parse_template
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.static import native_source
from tests.rigs.expression_generator import LEAVES, UNKNOWNS, UNTYPED, Generator, forms
from tests.rigs.language import evaluate, picture

SCOPE = Scope(EvalEnvironment(Path("/nonexistent")))
DEBRIS = [
    *'\n\r"{}[](),.*#~$%\\=:?-!é\0\ufeff',
    "${",
    "%{",
    "...",
    "<<E\n",
    "\nE\n",
    "for ",
    "/*",
    "1e",
]
AWKWARD = forms(r"""
    null ;; (1 / 0) ;; (-1 / 0) ;; (-0) ;; 1e4000
    1e-4000 ;; 9223372036854775807 ;; 64 ;; [null] ;; [[]]
    {a = null} ;; "\u0000" ;; "%" ;; "%[9]s%.f" ;; "/(/"
    "/\\C/" ;; "{a,[" ;; "*" ;; "~" ;; "'" ;; "a\rb"
    "0001-01-01T00:00:00+23:59" ;; "9999-12-31T23:59:59Z" ;; "-9999h"
    "UTF-16" ;; "cp65001" ;; "YQ=="
    "a: &x [*x]" ;; "? [a]" ;; "1e99999" ;; "$${"
    "%%{ if a }" ;; "\\" ;; "::ffff:1.2.3.4/120" ;; "a,\"b"
    tolist(null) ;; tomap(null) ;; [[1], null]
    [(1 / 0), (-1 / 0)] ;; toset([null]) ;; [sensitive(null)]
""")


@contextmanager
def no_traceback(text):
    try:
        yield
    except DiagnosticError as problem:
        assert str(problem)
        assert all(diagnostic.range for diagnostic in problem.diagnostics), text
    except Exception as fault:
        fault.add_note(repr(text))
        raise


def damaged(text, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(["", *DEBRIS]) + text[at + chance.randint(0, 2) :]
    return text


def test_damaged_files_and_templates(seed=1, count=1500):
    chance, generator = random.Random(seed), Generator(seed)
    for _ in range(count):
        term = generator.any(2)
        escaped = term.replace("\\", "\\\\").replace('"', '\\"')
        for name, text in (
            ("a.tf", f'a = {term}\nb = <<-E\n  ${{{term}}}\n  E\nc "d" {{ e = 1 }}\n'),
            ("a.tf.json", f'{{"a": ["${{{escaped}}}", -1.5e3, null], "c": {{"d": {{}}}}}}'),
        ):
            with no_traceback(text := damaged(text, chance)):
                content = parse_file(SourceFile(name, text)).content(("a", "b"), {"c": 1})
                for attribute in content.attributes.values():
                    native_source(attribute.expression)
                    assert all(
                        reference.range.text for reference in attribute.expression.references
                    )
                    attribute.expression.evaluate(SCOPE)
        with no_traceback(
            text := damaged(f"%{{ for v in [1] ~}} ${{{term}}} %{{ endfor }}", chance)
        ):
            parse_template(SourceFile("t", text)).evaluate(SCOPE)


def test_any_function_with_any_arguments(seed=1, count=40):
    chance = random.Random(seed)
    usual = [text for texts in (*LEAVES.values(), *UNKNOWNS.values(), [UNTYPED]) for text in texts]
    for name in sorted(functions.NAMES - {"try", "can", "convert"}):
        declared = functions.find(name)
        for _ in range(count):
            size = len(declared.parameters) + (chance.randint(0, 2) if declared.rest else 0)
            arguments = [chance.choice(chance.choice([usual, AWKWARD])) for _ in range(size)]
            marked = [f"sensitive({text})" if chance.random() < 0.1 else text for text in arguments]
            with no_traceback(text := f"{name}({', '.join(marked)})"):
                picture(evaluate(text))
