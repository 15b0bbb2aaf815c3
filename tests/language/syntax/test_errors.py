import pytest

from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.parsing import parse_file, read_source
from reconciler.language.static import constant


def first_problem(text, name="main.tf", secret=False):
    with pytest.raises(DiagnosticError) as raised:
        parse_file(SourceFile(name, text, secret))
    return raised.value.diagnostics[0]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a = 1\nb = 1 +\n2\n", 2, "put the whole expression in parentheses"),
        ("a = 1 b = 2\n", 1, "ends with a line break"),
        ("a = [1 2]\n", 1, 'Expected "," or "]", but found a number'),
        ("a {\n  b = 1\n", 1, "never closed"),
        ("a = 1\n}\n", 2, "Expected an argument or a block"),
        ('a = "x\nb = 1\n', 1, "Unterminated string"),
        ("\na = <<EOT\nx\n", 2, "Unterminated heredoc"),
        ("a = 'x'\n", 1, "double quotes"),
        ("a = \u201cx\u201d\n", 1, "curly quotes"),
        ("a =\u00a01\n", 1, "spaces that only look ordinary"),
        ('a = "C:\\Users"\n', 1, "For a backslash itself"),
        ("a = 1\na = 2\n", 2, "Attribute redefined: a"),
        ('"a" = 1\n', 1, "not quoted"),
        ("a\n{\n}\n", 1, '"{" on this line'),
        ('a "${b}" {}\n', 1, "must be fixed text"),
        ("a = b.0.1\n", 1, "[0][1]"),
        ("/* a\n", 1, "never closed with */"),
        ("<<<<<<< HEAD\n", 1, "merge conflict"),
        ('a = "%{ if b }"\n', 1, "%{ endif }"),
        ("a = 1\rb = 2\r", 1, "LF or CRLF"),
    ],
)
def test_the_cause_is_named_in_plain_words(text, line, words):
    problem = first_problem(text)
    assert problem.range.line == line
    assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ('{"a": 1,}', 9, "no comma after the last"),
        ('{"a" 1}', 6, '":"'),
        ('{"a": "\\q"}', 7, "valid escapes"),
        ("{} {}", 4, "the end of the text"),
        ("", 1, "a value"),
        ("12", 1, "A JSON object"),
    ],
)
def test_json_errors_have_positions(text, column, words):
    problem = first_problem(text, "main.tf.json")
    assert (problem.range.column, words in problem.detail) == (column, True)


@pytest.mark.parametrize(
    "text", ["hunter2 = 1\nhunter2 = 2", 'a = "hunter2', "a = 1 hunter2", "a = 'hunter2'"]
)
def test_a_secret_file_is_never_echoed(text):
    shown = str(first_problem(text, "x.tfvars", secret=True))
    assert "x.tfvars line" in shown
    assert "hunter2" not in shown


def test_files_as_people_save_them(tmp_path):
    path = tmp_path / "a b.tf"
    path.write_bytes(
        "\ufeffgröße = [ # né\r\n  1,\r\n]\r\n\r\nb = <<-E\r\n  x\r\n  E\r\n// end".encode()
    )
    attributes = parse_file(read_source(path, "a b.tf")).attributes().attributes
    assert {k: constant(a.expression) for k, a in attributes.items()} == {
        "größe": [1],
        "b": "x\r\n",
    }


@pytest.mark.parametrize(
    ("data", "line"), [(b'a = 1\nb = "\xe9"\n', 2), ("a = 1".encode("utf-16"), 1)]
)
def test_another_encoding_is_named(tmp_path, data, line):
    (tmp_path / "a.tf").write_bytes(data)
    with pytest.raises(DiagnosticError, match="Save it as UTF-8") as raised:
        read_source(tmp_path / "a.tf", "a.tf")
    assert raised.value.diagnostics[0].range.line == line


def test_stray_names_get_the_near_one():
    body = parse_file(SourceFile("a.tf", "comand = 1\nlifecycle = {}\nprovisioner {}\ntags {}\n"))
    problems = body.content(["command", "tags"], {"lifecycle": 0, "provisioner": 1}).problems
    shown = "\n".join(problem.detail for problem in problems)
    for words in ('Did you mean "command"?', 'remove the "="', 'add an "="', "takes one label"):
        assert words in shown
