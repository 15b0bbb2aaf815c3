import subprocess
import sys

import pytest

from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.providers.builtin.local import Local
from tests.rigs.plugins import install_script, requiring

LOCAL = ProviderAddress.implied("local")
FILE = 'resource "local_file" "a" {}'
COMMAND = 'data "local_command" "a" {}'
LOCKED = f'provider "{LOCAL}" {{\n version = "2.9.0"\n}}\n'


@pytest.fixture
def served(site, host):
    for version in ("1.4.0", "2.9.0"):
        install_script(site.root / "mirror", LOCAL, version, "true")
    site.mirrors(site.root / "mirror")

    def served(text, **options):
        site.write(text)
        return site.open(host, **options).served_by[str(LOCAL)]

    return served


def test_the_built_in_serves_what_it_covers(served, site):
    assert served(FILE) == "built in"
    assert served(requiring(LOCAL, "2.5.1")) == "built in"
    assert served('resource "local_fiel" "typo" {}') == "built in"
    assert served("locals {}", stored_types={LOCAL: frozenset({"local_file"})}) == "built in"
    (site.directory / ".terraform.lock.hcl").write_text(LOCKED)
    assert served(FILE) == "built in"


def test_the_plugin_serves_the_rest_and_the_reason_is_given(served, site):
    assert served(COMMAND) == "plugin 2.9.0, because local_command is not built in"
    assert served(FILE + '\nephemeral "local_file" "a" {}').endswith(
        "because the ephemeral resource local_file is not built in"
    )
    (site.directory / "child").mkdir()
    (site.directory / "child/main.tf").write_text(requiring(LOCAL, "~> 1.0"))
    assert served(FILE + '\nmodule "m" { source = "./child" }') == (
        "plugin 1.4.0, because the built-in provider matches the releases 2.4.0 to 2.9.0, "
        'and the stack requires "~> 1.0"'
    )


@pytest.mark.parametrize(
    "name", ["local", "hashicorp/local", "registry.terraform.io/hashicorp/local"]
)
def test_a_setting_forces_either(served, name):
    assert served(FILE, choices={name: "plugin"}).startswith("plugin 2.9.0")
    with pytest.raises(DiagnosticError, match="local_command is not built in"):
        served(COMMAND, choices={name: "builtin"})
    with pytest.raises(DiagnosticError, match='Did you mean "builtin"'):
        served(FILE, choices={name: "built-in"})


def test_a_built_in_may_yield_to_a_lock_file_and_to_the_plugins_objects(served, site, monkeypatch):
    monkeypatch.setattr(Local, "prefers_plugin", True)
    stored = {LOCAL: frozenset({"local_file"})}
    assert served(FILE, stored_types=stored, writers={str(LOCAL): "builtin"}) == "built in"
    assert served(FILE, stored_types=stored).endswith("the plugin wrote objects in the state")
    (site.directory / ".terraform.lock.hcl").write_text(LOCKED)
    assert served(FILE).endswith("the lock file pins it")


def test_built_ins_stay_the_same_objects_from_run_to_run(site, host):
    site.write(FILE)
    first, second = site.open(host), site.open(host)
    assert first.schema(LOCAL) is second.schema(LOCAL)
    assert first.unconfigured(LOCAL) is second.unconfigured(LOCAL)


def test_built_ins_import_nothing_of_the_plugin_side():
    modules = "host", "builtin.local", "builtin.null", "builtin.terraform"
    names = ", ".join(f"reconciler.providers.{module}" for module in modules)
    script = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"grpc", "google.protobuf", "httpx", "lark"}.isdisjoint(loaded)
