import json
from pathlib import Path

import pytest

from reconciler.configuration.model import ProviderName, When
from reconciler.language.scope import EvalEnvironment, Scope
from tests.rigs.module_folder import constants

EVERYTHING = {"main.tf": Path(__file__).with_name("everything.tf").read_text(), "app/main.tf": ""}


def test_a_resource_is_read_whole(folder):
    web = folder.module(EVERYTHING).resources["cloud_server.web"]
    assert web.provider == ProviderName("cloud", "west")
    assert constants(web.body.attributes().attributes) == {"size": "small", "count": "escaped"}
    subjects = [reference.subject for reference in web.depends_on]
    assert subjects == ["data.cloud_image.base", "module.app.url", "terraform_data.marker"]
    lifecycle = web.lifecycle
    assert lifecycle.create_before_destroy and len(lifecycle.postconditions) == 1
    assert [p for p, _ in lifecycle.ignore_changes] == [("tags", "owner"), ("disk", 0, "size")]
    (trigger,) = lifecycle.replace_triggered_by
    assert (trigger.name, trigger.path) == ("marker", ("output",))
    assert trigger.key.range.text == "count.index"
    (provisioner,) = web.provisioners
    assert provisioner.when is When.DESTROY and provisioner.continue_on_failure
    assert list(web.connection.attributes().attributes) == ["host"]


def test_the_other_blocks_are_read_whole(folder):
    configuration = folder.load(EVERYTHING)
    module = configuration.root.module
    assert configuration.warnings == []
    assert str(module.provider_address("cloud")) == "registry.opentofu.org/acme/cloud"
    assert module.requirements["null"].version == "~> 3.0"
    assert module.backend.type == "local" and list(module.provider_meta) == ["cloud"]
    assert module.variables["name"].default == "7" and module.outputs["id"].sensitive
    assert module.resources["data.cloud_image.base"].enabled is not None
    assert module.resources["data.http.home"].check == "up"
    assert module.calls["app"].providers == {ProviderName("null"): ProviderName("null")}
    assert str(module.moved[0].source) == 'module.old["a"].cloud_server.web'
    assert module.removed[0].destroy and len(module.removed[0].provisioners) == 1
    assert module.imports[0].key.range.text == "each.key"


def test_json_syntax_names_things_with_strings(folder):
    resource = {
        "provider": "null.b",
        "depends_on": ["module.m", 'a_b.c["k"]'],
        "lifecycle": {"ignore_changes": ["tags.x"], "replace_triggered_by": ["a_b.c[each.key]"]},
        "provisioner": [{"local-exec": {"when": "destroy", "command": "${self.id}"}}],
    }
    requirement = {"source": "hashicorp/null", "configuration_aliases": ["null.b"]}
    document = {
        "terraform": {"required_providers": {"null": requirement}},
        "variable": {"v": {"type": "list(number)", "default": ["1"], "description": "${as is}"}},
        "resource": {"null_resource": {"r": resource}},
        "module": {"m": {"source": "./m", "providers": {"null": "null"}}},
        "moved": [{"from": "a_b.old", "to": "a_b.c[0]"}],
    }
    configuration = folder.load({"main.tf.json": json.dumps(document), "m/main.tf": ""})
    module = configuration.root.module
    read = module.resources["null_resource.r"]
    assert configuration.warnings == []
    assert [reference.subject for reference in read.depends_on] == ["module.m", "a_b.c"]
    assert read.lifecycle.ignore_changes[0][0] == ("tags", "x")
    assert read.provisioners[0].when is When.DESTROY and read.provider.alias == "b"
    assert module.requirements["null"].configuration_aliases == ["b"]
    assert (module.variables["v"].default, module.variables["v"].description) == ([1], "${as is}")
    assert module.moved[0].destination.key == 0


def test_quoted_keywords_and_references_work_with_a_warning(folder):
    configuration = folder.load("""
resource "a_b" "c" {
  provider   = "a.west"
  depends_on = ["a_b.d"]
  lifecycle { ignore_changes = ["tags"] }
  provisioner "file" { on_failure = "continue" }
}""")
    resource = configuration.root.module.resources["a_b.c"]
    assert str(resource.provider) == "a.west" and resource.depends_on[0].subject == "a_b.d"
    assert resource.lifecycle.ignore_changes[0][0] == ("tags",)
    assert resource.provisioners[0].continue_on_failure
    assert sorted(warning.range.line for warning in configuration.warnings) == [3, 4, 5, 6]


def test_removed_without_a_lifecycle_forgets_and_says_so(folder):
    configuration = folder.load("removed { from = a_b.c }")
    assert not configuration.root.module.removed[0].destroy
    assert "not destroyed" in configuration.warnings[0].detail


@pytest.mark.parametrize(
    "wanted", ["~> 1.9.6", "1.14.5", "= 1.0.11", ">= 1.17", ">= 0.12, < 1.2", "~> 1"]
)
def test_required_version_may_suit_either_tool(folder, wanted):
    assert folder.load(f'terraform {{ required_version = "{wanted}" }}').warnings == []


def test_an_output_is_converted_to_its_type(folder):
    output = folder.module('output "o" {\n type = string\n value = 1\n}').outputs["o"]
    assert output.value.evaluate(Scope(EvalEnvironment(folder.root))) == "1"


def test_only_a_provider_block_that_sets_nothing_is_empty(folder):
    text = 'provider "a" { alias = "x" }\nprovider "b" { k = 1 }\nprovider "c" {\n features {}\n}'
    assert [config.empty for config in folder.module(text).providers.values()] == [
        True,
        False,
        False,
    ]


def test_setting_a_deprecated_variable_is_a_warning(folder):
    call = 'module "m" {\n source = "./m"\n old = 1\n}'
    files = {"main.tf": call, "m/main.tf": 'variable "old" { deprecated = "Use new." }'}
    assert [(w.detail, w.range.line) for w in folder.load(files).warnings] == [("Use new.", 3)]
