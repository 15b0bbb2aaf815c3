SECRET = "hunter2-secret"
LEAKY = """
variable "password" { sensitive = true }
resource "terraform_data" "a" { input = var.password }
output "leak" { value = { url = "db://${terraform_data.a.output}", port = 5432 } }
output "marked" {
  value     = var.password
  sensitive = true
}
"""


def test_no_text_for_people_shows_a_secret_whose_mark_was_dropped(project):
    project.write(LEAKY)
    project.env["TF_VAR_password"] = SECRET
    said = [
        project.apply(),
        project.run("output"),
        project.run("show"),
        project.run("state", "show", "terraform_data.a"),
        project.run("console", stdin="terraform_data.a\n"),
        project.run("plan", "-var", "password=another-secret", "-out=saved"),
        project.run("show", "saved"),
        project.run("apply", "-json", "-auto-approve"),
    ]
    for done in said:
        assert "sensitive" in done.stdout and "-secret" not in done.stdout + done.stderr, done.args
    assert '"port" = 5432' in said[1].stdout
    assert project.run("output", "-raw", "marked").stdout == SECRET
    assert project.json("output", "-json")["marked"] == {
        "sensitive": True,
        "type": "string",
        "value": SECRET,
    }


def test_output_forms(project):
    assert "No outputs found" in project.run("output").stderr
    project.apply("""
        output "list" { value = tolist(["a\\nb"]) }
        output "number" { value = 12345678901234567890.5 }
    """)
    listed = "tolist([\n  <<-EOT\n  a\n  b\n  EOT,\n])\n"
    assert project.run("output", "list").stdout == listed
    assert project.run("output", "-json", "number").stdout == "12345678901234567890.5\n"
    assert "Use --json" in project.run("output", "-raw", "list", code=1).stderr
    assert 'Did you mean "number"?' in project.run("output", "numbr", code=1).stderr


def test_the_console_reads_several_lines_and_a_pipe_stops_at_an_error(project):
    project.write('locals { n = 2 }\nresource "terraform_data" "a" {}')
    typed = 'local.n + 1\r\nmax(\n1, # (\nlength("(")\n)\nterraform_data.a.id\nnope(\n)\n7\n'
    done = project.run("console", stdin=typed, code=1)
    assert done.stdout == "3\n1\n(known after apply)\n" and "nope" in done.stderr


def test_on_a_terminal_the_console_goes_on_after_an_error(project):
    project.write("locals { n = 20 }")
    with project.on_terminal("console") as terminal:
        for line, answer in (("local.m", "Error"), ("local.n + 22", "42")):
            terminal.expect("> ")
            terminal.type(line)
            terminal.expect(answer)
        terminal.type("exit")
        assert terminal.finish() == 0


def test_the_graph_is_dot(project):
    project.write("""
        resource "terraform_data" "a" {}
        resource "terraform_data" "b" { input = terraform_data.a.id }
    """)
    graph = project.run("graph").stdout
    assert graph.startswith("digraph") and '"terraform_data.b" -> "terraform_data.a";' in graph


def test_an_output_that_only_becomes_sensitive_shows_as_a_change(project):
    project.apply('output "o" { value = "x" }')
    project.write('output "o" {\n  value = "x"\n  sensitive = true\n}')
    assert "~ o = (sensitive value) # sensitivity changes" in project.run("plan").stdout
