"""The repository and the settings of the recorded installations.

The recordings name these commits by id. Changing a file, a message or a date here therefore means
recording again, with the same old release.
"""

from tests.rigs.git import Repository


def _logged(name, extra="", then="true"):
    """A resource that adds a line to `$OUT/log` whenever it is created."""
    return f"""
resource "terraform_data" "{name}" {{
  provisioner "local-exec" {{
    command = "echo create {name} | tee -a $OUT/log; {then}"
  }}
{extra}}}
"""


_TEARDOWN = """  input = "web-1"
  provisioner "local-exec" {
    when    = destroy
    command = "sh teardown.sh ${self.input}"
  }
"""
_PROTECTED = "  lifecycle {\n    prevent_destroy = true\n  }\n"
_PAGE = """
resource "local_file" "page" {
  filename = "page.txt"
  content  = "as committed"
}
"""
_OUTPUT = 'output "greeting" {\n  value = "hello"\n}\n'
_WAIT = "while [ -e $OUT/hang ]; do sleep 0.1; done"

COMMITS = [
    {
        "synced/main.tf": _logged("kept") + _OUTPUT,
        "synced/server.tf": _logged("server", _TEARDOWN),
        "synced/teardown.sh": 'echo "teardown $1" >> "$OUT/log"\n',
        "held/main.tf": _logged("beside_database"),
        "held/database.tf": _logged("database", _PROTECTED),
        "paused/main.tf": _logged("before_pause"),
        "rejected/main.tf": _logged("unwanted"),
        "stalled/main.tf": _logged("sound") + _logged("broken", then="test -e $OUT/fixed"),
        "drifted/main.tf": _PAGE,
        "killed/main.tf": _logged("before_kill"),
    },
    {"held/database.tf": None, "paused/more.tf": _logged("after_pause")},
    {
        "killed/more.tf": _logged("journaled")
        + _logged("cut_off", "  depends_on = [terraform_data.journaled]\n", then=_WAIT)
    },
]


def commit(repository: Repository, number):
    date = f"2026-01-0{number + 1}T12:00:00Z"
    repository.environment |= {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return repository.commit(COMMITS[number], f"Change {number + 1}")


def settings(repository: Repository):
    special = {
        "rejected": {"policy": {"mode": "approve"}},
        "stalled": {"retry": {"attempts": 2, "delay": "100ms"}},
        "drifted": {"drift": {"heal": False}},
    }
    names = ("synced", "held", "paused", "rejected", "stalled", "drifted", "killed")
    return {
        "sources": {"infra": {"git": repository.url}},
        "stacks": [{"name": n, "source": "infra", "path": n, **special.get(n, {})} for n in names],
        "history": {"max_age": "876000h"},
        "workers": 1,
    }
