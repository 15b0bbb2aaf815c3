"""A commit and something else arrive together, and only the earlier revision tells them apart."""

import pytest

from tests.rigs.git import write_files
from tests.rigs.plugins import real_plugin
from tests.rigs.stacks import OUT

LISTER = 'printf \'{"names": "%s"}\' "$(cat "$OUT/names" also.txt | xargs)"\n'


def queues(names, more=""):
    return f"""{OUT}{more}
resource "terraform_data" "kept" {{}}
resource "terraform_data" "queue" {{
  for_each = toset({names})
  provisioner "local-exec" {{
    when    = destroy
    command = "test ! -e $OUT/broken && echo ${{each.key}} >> $OUT/gone"
  }}
}}
"""


def listed(name="all", query="{}"):
    block = f'data "external" "{name}" {{\n program = ["sh", "list.sh"]\n query = {query}\n}}'
    return queues(f'compact(split(" ", data.external.{name}.result.names))', block)


@pytest.fixture
def once(daemon, repository):
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=[{"name": "s", "source": "r"}])
    return lambda code=0: daemon.once(code=code).stderr


@pytest.fixture
def listing(daemon, repository, once):
    """A program lists one queue from a server, and one from a file that no argument names."""
    real_plugin("external")
    write_files(daemon.out, {"names": "mail\n"})
    repository.commit({"main.tf": listed(), "list.sh": LISTER, "also.txt": "jobs\n"})
    once()


@pytest.mark.usefixtures("listing")
@pytest.mark.parametrize(
    "edit",
    [
        {"list.sh": f"# Lists the queues.\n{LISTER}"},
        {"main.tf": listed(query='{ retries = "3" }')},
        {"main.tf": listed("renamed")},
    ],
    ids=["program", "argument", "name"],
)
def test_an_edit_of_a_data_source_does_not_explain_its_outage(daemon, repository, once, edit):
    write_files(daemon.out, {"names": ""})
    repository.commit(edit)
    assert 'delete terraform_data.queue[\\"mail\\"] (cause: data)' in once(2)
    assert daemon.lines("gone") == []


@pytest.mark.usefixtures("listing")
def test_a_file_that_a_program_reads_is_the_commit_s_through_a_retry(daemon, repository, once):
    write_files(daemon.out, {"broken": ""})
    repository.commit({"also.txt": ""})
    once(1)
    write_files(daemon.out, {"broken": None})
    once()
    assert daemon.lines("gone") == ["jobs"]


def test_a_variable_that_goes_missing_is_not_the_commit_s(daemon, repository, once):
    variable = 'variable "names" {\n type = list(string)\n default = []\n}'
    daemon.env["TF_VAR_names"] = '["mail", "jobs"]'
    repository.commit({"main.tf": queues("var.names", variable)})
    once()
    daemon.env["TF_VAR_names"] = '["mail", "jobs", "logs"]'
    repository.commit({"main.tf": queues('setsubtract(var.names, ["jobs"])', variable)})
    once()
    del daemon.env["TF_VAR_names"]
    repository.commit({"README": "Queues"})
    assert "(cause: data)" in once(2)
    assert daemon.lines("gone") == ["jobs"]


def test_a_file_of_variables_outside_the_source_is_data(daemon, repository):
    stack = {"name": "s", "source": "r", "var_files": [str(daemon.out / "site.tfvars")]}
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=[stack])
    write_files(daemon.out, {"site.tfvars": 'names = ["mail"]'})
    repository.commit({"main.tf": queues("var.names", 'variable "names" {}')})
    daemon.once()
    write_files(daemon.out, {"site.tfvars": "names = []"})
    repository.commit({"README": "Queues"})
    assert "(cause: data)" in daemon.once(code=2).stderr
