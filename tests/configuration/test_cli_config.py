from pathlib import Path

import pytest

from reconciler.configuration.cli_config import load_cli_config
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.parsing import ParseCache
from tests.rigs.git import write_files

TOFURC = """
plugin_cache_dir   = "$HOME/plugins"
disable_checkpoint = true
credentials "One.example.com" { token = "from-file" }
credentials "my-host.example.com" { token = "loses" }
provider_installation {
  filesystem_mirror {
    path    = "/mirror"
    include = ["hashicorp/*"]
    exclude = ["registry.terraform.io/*/aws"]
  }
  direct {}
}
"""


def test_settings_come_from_the_files_and_the_environment(tmp_path):
    login = '{"credentials": {"two.example.com": {"token": "from-login"}}}'
    write_files(tmp_path, {".tofurc": TOFURC, ".terraform.d/credentials.tfrc.json": login})
    environment = {"HOME": str(tmp_path), "TF_TOKEN_my__host_example_com": "from-variable"}
    config = load_cli_config(environment, ParseCache(tmp_path / "cache"))
    tokens = [config.token(f"{name}.example.com") for name in ("one", "two", "my-host", "other")]
    assert tokens == ["from-file", "from-login", "from-variable", None]
    assert config.plugin_cache_dir == Path(tmp_path, "plugins")
    mirror, direct = config.provider_installation
    assert mirror.serves(ProviderAddress.implied("null"))
    assert not mirror.serves(ProviderAddress.implied("aws"))
    assert direct.serves(ProviderAddress.implied("aws"))
    assert not [
        path for path in tmp_path.glob("cache/**/*") if path.is_file() and path.name != "tables"
    ]


def test_a_missing_named_file_is_no_error(tmp_path):
    assert load_cli_config({"TF_CLI_CONFIG_FILE": f"{tmp_path}/no"}).provider_installation is None


@pytest.mark.parametrize("token", ['"hunter2', "hunter2", '["hunter2"]', '"a" hunter2'])
def test_a_mistake_does_not_show_the_token(tmp_path, token):
    write_files(tmp_path, {".terraformrc": f'credentials "a.b" {{\n token = {token}\n}}\n'})
    with pytest.raises(DiagnosticError, match="terraformrc line 2") as raised:
        load_cli_config({"HOME": str(tmp_path)})
    assert "hunter2" not in str(raised.value)


def test_a_named_file_that_cannot_be_looked_at_is_reported(tmp_path):
    # Root may look into any folder, so a name that is too long stands in for a closed folder.
    environment = {"TF_CLI_CONFIG_FILE": str(tmp_path / ("n" * 300))}
    with pytest.raises(DiagnosticError, match="Cannot read file"):
        load_cli_config(environment)
