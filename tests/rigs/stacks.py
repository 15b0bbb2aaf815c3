"""Small configurations whose effects show in the daemon rig's `out` folder."""

OUT = 'variable "out" {}\n'


def file(name, content="one"):
    return f"""
resource "local_file" "{name}" {{
  filename = "${{var.out}}/{name}"
  content  = "{content}"
}}
"""


def job(name, trigger="1", create=None, destroy=None, more=""):
    """Notes its creation and its teardown in `out/NAME.log`, unless given other commands."""
    create = create or f"echo created >> $OUT/{name}.log"
    destroy = destroy or f"echo destroyed >> $OUT/{name}.log"
    return f"""
resource "terraform_data" "{name}" {{
  triggers_replace = "{trigger}"
  {more}
  provisioner "local-exec" {{
    command = "{create}"
  }}
  provisioner "local-exec" {{
    when    = destroy
    command = "{destroy}"
  }}
}}
"""


def gate(name):
    """A command that says it has started, and ends once `out/NAME.go` exists."""
    return f"echo started >> $OUT/{name}.log; until [ -e $OUT/{name}.go ]; do sleep 0.05; done"
