"""From entries and the files of a source to stacks."""

import pytest
import yaml
from msgspec.structs import replace

from reconciler.daemon.data_directory import Launch
from reconciler.daemon.settings.source import SettingsSource
from reconciler.daemon.stack_status import StackStatus, StateSummary
from reconciler.daemon.stacks.discovery import discover_stacks, entry_key
from reconciler.language.diagnostics import DiagnosticError
from reconciler.system.globs import captures
from tests.rigs.git import write_files


@pytest.fixture
def find(tmp_path):
    def find(entry, files=(), before=None, in_place=False):
        """`before` is an earlier result, all of whose stacks have objects."""
        write_files(tmp_path / "infra", {"README.md": "", **dict.fromkeys(files, "")})
        sources = {"infra": {"directory": "infra", "in_place": in_place}}
        settings = tmp_path / "reconciler.yaml"
        settings.write_text(
            yaml.safe_dump({"sources": sources, "stacks": [{"source": "infra", **entry}]})
        )
        resolved = SettingsSource(launch=Launch(config=str(settings)), environment={}).read()
        source = resolved.open("infra", tmp_path / "home")
        revision = source.fetch()
        statuses = {
            name: StackStatus(
                name=name,
                source="infra",
                path=one.spec.path,
                var_file=one.spec.var_file,
                entry=entry_key(one.entry),
                state=StateSummary(managed=1),
            )
            for name, one in (before.stacks if before else {}).items()
        }
        return discover_stacks(
            resolved,
            resolved.settings.stacks,
            lambda _, glob, files: source.discover(revision, glob, files),
            statuses,
        )

    return find


@pytest.mark.parametrize(
    ("glob", "path", "matched"),
    [
        ("envs/*/app-*", "envs/prod/app-shop", ("prod", "shop")),
        ("*-*", "eu-west-1", ("eu", "west-1")),
        ("live/**/db", "live/a/b/db", ("a/b",)),
        ("live/**", "live", ("",)),
        ("**", ".", ("",)),
        ("zone-[!a]?", "zone-b1", ("b", "1")),
        ("a[b", "a[b", ()),
        ("a?b", "a/b", None),
        ("envs/*", "envs/a/b", None),
    ],
)
def test_what_wildcards_stand_for(glob, path, matched):
    assert captures(glob, path) == matched


def test_placeholders_are_filled_in_every_setting_that_takes_them(find):
    entry = {
        "name": "{1}-{2}",
        "discover": "live/*/*",
        "exclude": ["live/play", "**/old-*"],
        "labels": {"tier": "{1}"},
        "workspace": "{1}",
        "depends_on": ["{1}-net"],
        "var_files": ["../{1}.tfvars"],
        "backend_config": {"key": "{1}/{dir}"},
        "env": {"PROFILE": "{1}"},
        "variables": {"tags": {"of": ["{2}", 7]}, "shape": "[a-z]{{2}}[0-9]{3}"},
    }
    folders = ["live/eu west/net", "live/eu west/api", "live/play/api", "live/us/old-api"]
    stacks = find(entry, [f"{folder}/main.tf" for folder in folders]).stacks
    assert {name: one.depends_on for name, one in stacks.items()} == {
        "eu-west-api": ("eu-west-net",),
        "eu-west-net": (),
    }
    api = stacks["eu-west-api"]
    assert (api.labels, api.spec.workspace) == ({"tier": "eu west"}, "eu-west")
    assert api.spec.var_files == ("../eu west.tfvars",)
    assert api.spec.backend_config == {"key": "eu west/api"}
    assert api.spec.environment == {"PROFILE": "eu west"}
    assert api.spec.variables == {"tags": {"of": ["api", 7]}, "shape": "[a-z]{2}[0-9]{3}"}


def test_each_variable_file_gets_a_stack_unless_all_stacks_read_it(find):
    names = ["blue.tfvars", "green.tfvars.json", "red.tfvars", "terraform.tfvars", "x.auto.tfvars"]
    entry = {"name": "{dir}-{file}", "path": "a[1]", "discover_var_files": "*.tfvars*"}
    entry |= {"exclude": ["red.*"], "var_files": ["../all.tfvars"]}
    stacks = find(entry, [f"a[1]/{name}" for name in ["main.tf", *names]]).stacks
    assert {name: one.spec.var_files for name, one in stacks.items()} == {
        "a-1--blue": ("../all.tfvars", "blue.tfvars"),
        "a-1--green": ("../all.tfvars", "green.tfvars.json"),
    }


def test_folders_and_variable_files_multiply(find):
    entry = {"name": "{2}-{1}", "discover": "apps/*", "discover_var_files": "../../vars/*/v.tfvars"}
    files = ["apps/a/x.tf", "apps/b/x.tf", "vars/dev/v.tfvars", "vars/qa/v.tfvars"]
    stacks = find(entry | {"exclude": ["vars/qa"]}, files).stacks
    assert sorted(stacks) == ["dev-a", "dev-b"]
    assert stacks["dev-b"].spec.var_files == ("../../vars/dev/v.tfvars",)


def test_only_a_deletion_leaves_a_stack_to_be_torn_down(find, tmp_path):
    entry = {"name": "{dir}", "discover": "apps/*"}
    before = find(entry, ["apps/mail/x.tf", "apps/shop/x.tf"])
    (tmp_path / "infra/apps/shop/x.tf").unlink()
    assert sorted(find(entry, before=before).stacks) == ["mail", "shop"]
    assert sorted(find(entry | {"exclude": ["apps/s*"]}, before=before).stacks) == ["mail"]
    assert sorted(find(entry | {"discover": "apps/m*"}, before=before).stacks) == ["mail"]


@pytest.mark.parametrize("edit", [{"discover": "b/*"}, {"exclude": ["a"]}])
def test_an_edit_hands_no_state_to_another_folder(find, tmp_path, edit):
    entry = {"name": "{dir}", "discover": "*/*"}
    before = find(entry, ["a/db/x.tf", "b/db/x.tf"])
    after = find(entry | edit, before=before)
    assert after.stacks == {}
    assert "b/db and a/db would both be named db" in after.unmanaged["infra"][0]
    (tmp_path / "infra/a/db/x.tf").unlink()
    assert find(entry | edit, before=before).stacks["db"].spec.path == "b/db"


def test_a_listed_stack_can_become_that_of_its_variable_file(find):
    listed = {"name": "web-qa", "path": "web", "var_files": ["qa.tfvars"]}
    before = find(listed, ["web/x.tf", "web/qa.tfvars"])
    entry = {"name": "web-{file}", "path": "web", "discover_var_files": "*.tfvars"}
    old, new = before.stacks["web-qa"], find(entry, before=before).stacks["web-qa"]
    assert (new.digest, replace(new.spec, var_file="")) == (old.digest, old.spec)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "{2}", "discover": "a/*"}, "no placeholder {2}. This entry has {dir}, {1}."),
        ({"name": "{1}", "discover": "*", "labels": {"a": "{file}"}}, "no placeholder {file}"),
        ({"name": "a", "workspace": "{dir}"}, "Only an entry with discover"),
        ({"name": "a", "workspace": "x/y"}, "A name may have"),
        ({"name": "a", "exclude": ["b"]}, "only with discover"),
        ({"name": "a", "discover_var_files": "*"}, "needs a placeholder"),
        ({"name": "{file}", "path": "a", "discover_var_files": "../../*"}, "out of the source"),
        ({"name": "{file}", "discover_var_files": "a/../*"}, 'any ".." first'),
        ({"name": "{file}", "discover_var_files": "*.tfvars"}, "would share a state"),
    ],
)
def test_a_mistaken_entry_is_explained(find, entry, words):
    with pytest.raises(DiagnosticError) as caught:
        find(entry, in_place=True)
    assert words in str(caught.value)
