import gc

from reconciler.language.diagnostics import SourceFile
from tests.rigs.engine import Lab


def is_in_memory(text):
    gc.collect()
    return any(isinstance(each, SourceFile) and each.text == text for each in reachable())


def reachable():
    """The collector does not track every source file, so this looks through what refers to one."""
    return gc.get_referents(*gc.get_objects())


def test_a_closed_engine_leaves_no_configuration_in_the_host(tmp_path):
    text = f'resource "terraform_data" "a" {{\n  input = "{tmp_path}"\n}}\n'
    lab = Lab(tmp_path)
    lab.plan(text)
    assert is_in_memory(text)
    lab.engine.close()
    del lab.engine
    assert not is_in_memory(text)
