"""What a stack's environment changes about a plugin: its schema, and its log."""

import json

import pytest

from reconciler.providers.host import ProviderHost
from reconciler.providers.plugins.pool import PluginPool
from tests.rigs.command import reconciler
from tests.rigs.plugins import LAB, install_lab, requiring


@pytest.fixture
def lab(site):
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    site.write(requiring(LAB))
    return site


def test_a_schema_is_cached_for_each_environment_that_could_change_it(lab, host, monkeypatch):
    def schema(host, **environment):
        lab.environment |= environment
        providers = lab.open(host)
        found = providers.schema(LAB)
        providers.release()
        return found

    first = schema(host, LAB_TOKEN="one")
    assert first.config.attributes["store"].required
    assert schema(host, LAB_COLOUR="red") is first
    assert not schema(host, LAB_STORE="/srv").config.attributes["store"].required

    later = ProviderHost(lab.root / "cache")
    lab.environment |= {"LAB_TOKEN": "two", "OLDPWD": "/", "TF_VAR_size": "1"}
    providers = lab.open(later)
    monkeypatch.delattr(PluginPool, "start")  # The disk has the schema, so no process is needed.
    assert not providers.schema(LAB).config.attributes["store"].required


@pytest.mark.parametrize("path", ["", "plugin.log"])
def test_a_plugins_log_is_shown_at_the_level_asked_for_and_masked(lab, path):
    lab.write(f"""{requiring(LAB)}
provider "lab" {{
  store = "{lab.root}"
}}
resource "lab_thing" "a" {{
  name      = "a"
  mode      = "verbose"
  single_of = {{ hidden = "h1dden-value" }}
}}
""")
    environment = lab.environment | {"TF_LOG_PROVIDER": "DEBUG", "TF_LOG_PATH": path}
    text = reconciler("apply", "-auto-approve", cwd=lab.directory, env=environment).stderr
    if path:
        assert text == ""
        text = (lab.directory / path).read_text()
    made, slow = map(json.loads, text.splitlines())
    assert (slow["level"], slow["line"], slow["provider"]) == ("warn", "slow down", str(LAB))
    assert "'mode': 'verbose'" in made["line"]
    assert '"zone": "north"' in made["fields"]["body"]
    assert not [secret for secret in ("h1dden", "b3arer", "cl1ent", "t0ken") if secret in text]
