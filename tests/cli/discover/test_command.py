"""`reconciler discover`. The daemon's own discovery says what the settings that it prints mean."""

import pytest
import yaml

from reconciler.cli.app import run_command_line
from reconciler.daemon.data_directory import Launch
from reconciler.daemon.settings.source import SettingsSource
from reconciler.daemon.stacks.discovery import discover_stacks
from tests.rigs.git import Repository, write_files

PLAIN = 'resource "terraform_data" "a" {}\n'
SIZED = 'variable "size" {}\n'
PARTIAL = 'terraform {\n backend "s3" {}\n}\n'
REMOTE = 'terraform {\n backend "gcs" {\n bucket = "states"\n}\n}\n'


class Found:
    def __init__(self, home, text, report):
        self.text, self.report, self.settings = text, report, yaml.safe_load(text)
        self._home = home

    def stacks(self):
        file = self._home / "reconciler.yaml"
        file.write_text(self.text)
        resolved = SettingsSource(launch=Launch(config=str(file)), environment={}).read()
        source = resolved.open(next(iter(resolved.settings.sources)), self._home / "source")
        revision = source.fetch()
        found = discover_stacks(
            resolved,
            resolved.settings.stacks,
            lambda _, glob, files: source.discover(revision, glob, files),
            {},
        )
        assert found.unmanaged == {}
        return {name: one.spec for name, one in found.stacks.items()}


@pytest.fixture
def discover(tmp_path, monkeypatch, capsys):
    def discover(files, folder=tmp_path / "infra", code=0):
        write_files(folder, files)
        monkeypatch.setenv("RECONCILER_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr("sys.argv", ["reconciler", "discover", str(folder)])
        assert run_command_line() == code
        return Found(tmp_path, *capsys.readouterr())

    return discover


def test_a_folder_of_shared_variables_is_no_stack(discover):
    shared = 'variable "size" { default = 1 }\n'
    files = {"shared/variables.tf": shared, "shared/qa/a.tfvars": "", "shared/qa/b.tfvars": ""}
    files |= {"app/main.tf": PLAIN, "broken/variables.tf": shared, "broken/main.tf": "resource {"}
    found = discover(files)
    assert list(found.stacks()) == ["app"]
    assert "broken: does not load" in found.report


def test_root_modules_are_told_from_the_rest_and_get_one_glob(discover):
    app = 'module "net" { source = "../../net" }\nmodule "far" { source = "acme/far/aws" }\n'
    app += 'import {\n to = module.far.a_b.c\n id = "1"\n}\n'
    places = [f"live/{env}/{name}" for env in ("qa", "test") for name in ("api", "db", "web")]
    found = discover(
        {f"{place}/main.tf": app for place in places}
        | {
            "live/net/main.tf": PLAIN,
            "live/net/examples/basic/main.tf": REMOTE,
            "live/qa/hosted/main.tf": "terraform {\n cloud {}\n}\n" + SIZED,
            "modules/spare/main.tf": PLAIN,
            "grunt/terragrunt.hcl": "",
            "grunt/dns/terragrunt.hcl": 'terraform {\n source = "../..//zones"\n}',
            "zones/main.tf": PARTIAL,
        }
    )
    assert [entry["discover"] for entry in found.settings["stacks"]] == ["live/*/*"]
    assert {name: spec.path for name, spec in found.stacks().items()} == {
        place.removeprefix("live/").replace("/", "-"): place for place in places
    }
    for line in (
        "live/qa/api: loads (1 remote module not read)",
        "live/qa/hosted: does not load\n    main.tf line 2: Cloud blocks are not supported.",
        "live/net: called module",
        "live/net/examples/basic: example",
        "modules/spare: module that nothing here calls",
        "grunt/dns: Terragrunt unit",
        "zones: called module",
        "Loaded 6 of 7 root modules, as 6 stacks.",
    ):
        assert line in found.report
    assert "# Left out: live/qa/hosted" in found.text


def test_a_folder_with_several_environments_gets_a_stack_for_each(discover):
    names = ("qa", "live", "common", "example")
    found = discover(
        {f"web/vars/{name}.tfvars": "size = 1" for name in names}
        | {"web/vars/broken.tfvars": "size = ", "web/main.tf": REMOTE + SIZED + 'variable "key" {}'}
    )
    stacks = found.stacks()
    assert {name: (spec.workspace, spec.var_files) for name, spec in stacks.items()} == {
        "web-live": ("live", ("vars/common.tfvars", "vars/live.tfvars")),
        "web-qa": ("qa", ("vars/common.tfvars", "vars/qa.tfvars")),
    }
    assert stacks["web-qa"].policy.mode == "approve"
    assert "web with vars/broken.tfvars: does not load" in found.report
    assert "It needs values for key." in found.report


@pytest.mark.parametrize("buckets", [("states", "states"), ("blue", "green")])
def test_backend_files_go_to_their_environments_without_credentials(discover, buckets):
    files = {}
    for app in ("api", "web"):
        files[f"apps/{app}/main.tf"] = PARTIAL + SIZED
        for env, bucket in zip(("qa", "live"), buckets, strict=True):
            backend = f'bucket = "{bucket}"\nkey = "{env}.tfstate"\nsecret_key = "hunter2hunter2"'
            files[f"apps/{app}/env/{env}/terraform.tfvars"] = "size = 1"
            files[f"apps/{app}/env/{env}/backend.tfvars"] = backend
    found = discover(files)
    stacks = found.stacks()
    assert sorted(stacks) == ["api-live", "api-qa", "web-live", "web-qa"]
    live = stacks["web-live"]
    assert live.backend_config == {"bucket": buckets[1], "key": "live.tfstate"}
    assert (live.workspace, live.var_files) == ("default", ("env/live/terraform.tfvars",))
    assert "hunter2" not in found.text + found.report


def test_variable_files_may_be_kept_apart_from_their_modules(discover):
    files = {f"parts/{part}/main.tf": REMOTE + SIZED for part in ("dns", "net")}
    paths = ("dns/qa", "net/qa", "net/live")
    stacks = discover(files | {f"vars/{path}.tfvars": "size = 1" for path in paths}).stacks()
    assert sorted(stacks) == ["dns-qa", "net-live", "net-qa"]


def test_odd_folders_get_names_of_their_own(discover):
    folders = [".", "a-b/c", "a/b-c", "a b/c", "x[1]/{dir}", "x[1]/y", "a/" + "n" * 120, "1e3"]
    stacks = discover({f"{folder}/main.tf": PLAIN for folder in folders}).stacks()
    assert sorted(spec.path for spec in stacks.values()) == sorted(folders)


def test_a_checkout_is_named_by_its_origin_and_nothing_in_it_runs(discover, tmp_path):
    repository = Repository(tmp_path / "clone")
    repository.commit({"README.md": ""})
    repository.git("remote", "add", "origin", "https://me:hunter2@git.example.com/acme/infra.git")
    text = f"""
terraform {{
  encryption {{
    key_provider "external" "k" {{ command = ["touch", "{tmp_path}/ran"] }}
    method "aes_gcm" "m" {{ keys = key_provider.external.k }}
    state {{ method = method.aes_gcm.m }}
  }}
  backend "local" {{}}
}}
module "m" {{ source = "git::file://{tmp_path}/missing" }}
"""
    found = discover({"app/main.tf": text}, tmp_path / "clone/deploy")
    assert found.settings == {
        "sources": {"clone": {"git": "https://git.example.com/acme/infra.git"}},
        "stacks": [{"name": "app", "source": "clone", "path": "deploy/app"}],
    }
    assert not (tmp_path / "ran").exists()
    assert [path.name for path in (tmp_path / "clone/deploy/app").iterdir()] == ["main.tf"]


def test_a_folder_without_configuration_is_an_error(discover):
    assert "No configuration files" in discover({"README.md": ""}, code=1).report
