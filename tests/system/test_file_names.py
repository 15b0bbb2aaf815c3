from pathlib import Path

import pytest

from reconciler.system import file_names


@pytest.mark.parametrize("name", ["a.sh", "db/0001.sql", "hook.js", "x.zsh", "UP.PS1", "u.tftpl"])
def test_scripts(name):
    assert file_names.is_script(name)


@pytest.mark.parametrize("name", ["a.json", "sh", "a.sh.bak", "a.sh\n", "main.tf"])
def test_what_is_no_script(name):
    assert not file_names.is_script(name)


def test_a_file_of_variables_is_configuration_but_no_part_of_a_module():
    names = ["a.tf", "a.tofu.json", "a.auto.tfvars", ".#a.tf", "a.tf~", "a.json"]
    assert list(filter(file_names.is_module_file, names)) == names[:2]
    assert list(filter(file_names.is_configuration, names)) == names[:4]


@pytest.mark.parametrize(
    ("value", "expected"), [("", "/r/.terraform"), ("work", "/r/work"), ("/var/tf", "/var/tf")]
)
def test_the_data_directory_follows_tf_data_dir(value, expected):
    assert file_names.terraform_data_directory(Path("/r"), {"TF_DATA_DIR": value}) == Path(expected)
