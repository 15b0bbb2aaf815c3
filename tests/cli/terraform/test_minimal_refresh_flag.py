"""`-minimal-refresh` on `plan` and `apply`."""

FILES = """
resource "local_file" "note" {
  for_each = { kept = "one", edited = "%s" }
  filename = each.key
  content  = each.value
}
"""


def test_a_saved_plan_leaves_the_objects_that_it_did_not_read(project):
    project.apply(FILES % "one")
    project.write("tampered", "kept")
    project.write(FILES % "two")
    project.run("plan", "-minimal-refresh", "-out=saved")
    project.run("apply", "saved")
    assert [(project.path / name).read_text() for name in ("kept", "edited")] == ["tampered", "two"]
    project.run("plan", "-minimal-refresh", "-detailed-exitcode")
    project.run("plan", "-detailed-exitcode", code=2)
