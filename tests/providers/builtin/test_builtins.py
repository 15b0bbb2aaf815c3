"""The built-in providers, beside the real ones."""

import json
import os
import stat

import pytest

from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import from_plain, to_plain
from reconciler.language.types import STRING, map_of, type_to_json
from reconciler.language.values import NULL, Map, Null, Object, Unknown
from reconciler.providers.base import PlanRequest, ReadRequest
from reconciler.providers.host import ProviderHost
from tests.rigs.plugins import Site, change, config_of, real_mirror, requiring

LOCAL, NULL_PROVIDER, TERRAFORM = map(ProviderAddress.implied, ("local", "null", "terraform"))
USES_ALL = """
provider "local" {}
provider "null" {}
resource "terraform_data" "a" {}
"""


class Side:
    """The built-ins, or the plugins, in a directory of their own."""

    def __init__(self, host, site, **options):
        self.directory = site.directory
        self.providers = site.open(host, **options)

    def provider(self, type_name):
        return self.providers.configured(ProviderAddress.implied(type_name.split("_")[0]), Object())

    def config(self, type_name, given, mode=Mode.MANAGED):
        schema = self.providers.schema(ProviderAddress.implied(type_name.split("_")[0]))
        kinds = schema.resources if mode is Mode.MANAGED else schema.data_sources
        return config_of(kinds[type_name].block, **given)

    def create(self, type_name, **given):
        return change(self.provider(type_name), type_name, self.config(type_name, given))


@pytest.fixture
def ours(host, site):
    site.write(USES_ALL)
    return Side(host, site)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("real"), USES_ALL)
    site.mirrors(real_mirror("local", "null"))
    host = ProviderHost(site.root / "cache")
    yield Side(host, site, choices={"local": "plugin", "null": "plugin"})
    host.close()


def test_the_schemas_are_the_real_ones(ours, site):
    site.mirrors(real_mirror("local", "null"))
    site.tofu("init")
    theirs = json.loads(site.tofu("providers", "schema", "-json"))["provider_schemas"]
    flags = ("required", "optional", "computed", "sensitive", "deprecated")
    for address in (LOCAL, NULL_PROVIDER, TERRAFORM):
        schema = ours.providers.schema(address)
        for key, kinds in (("resource", schema.resources), ("data_source", schema.data_sources)):
            expected = {
                kind: {
                    name: [given["type"], *(given.get(flag, False) for flag in flags)]
                    for name, given in described["block"]["attributes"].items()
                }
                for kind, described in theirs[str(address)][f"{key}_schemas"].items()
                if kind != "local_command"
            }
            assert expected == {
                kind: {
                    name: [type_to_json(given.type), *(getattr(given, flag) for flag in flags)]
                    for name, given in described.block.attributes.items()
                }
                for kind, described in kinds.items()
            }


@pytest.mark.parametrize("kind", ["local_file", "local_sensitive_file"])
@pytest.mark.parametrize(
    "given",
    [
        {"content": "héllo\r\n"},
        {"content": "", "file_permission": "0640", "directory_permission": "750"},
        {"content_base64": "/wD+\nAQ=="},
        {"source": "source.bin"},
        {"content_base64": "not base64"},
        {"source": "missing"},
    ],
)
def test_files_are_written_and_read_as_the_real_provider_does(ours, real, kind, given, tmp_path):
    name = f"{tmp_path.name}/sub dir/fïle"

    def story(side):
        (side.directory / "source.bin").write_bytes(b"\xff\x00e\xcc\x81")
        result = side.create(kind, filename=name, **given)
        if result.current is None:
            return [diagnostic.severity for diagnostic in result.diagnostics]
        provider, path, made = side.provider(kind), side.directory / name, result.current
        modes = [stat.S_IMODE(at.stat().st_mode) for at in (path, *path.parents[:2])]
        data = provider.read_data(kind, side.config(kind, {"filename": name}, Mode.DATA), NULL)
        told = [to_plain(made.value), path.read_bytes(), modes, to_plain(data)]
        for act in (lambda: path.chmod(0o600), lambda: path.write_text("x"), path.unlink):
            act()
            told.append(provider.read(kind, [ReadRequest(made)])[0].current is made)
        return [*told, change(provider, kind, NULL, made).current]

    assert story(ours) == story(real)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"content": "a"},
        {"content": "a", "source": "b"},
        {"content": Unknown(STRING)},
        {"content": Unknown(STRING), "source": "b"},
        {"sensitive_content": "a"},
        *({"content": "", "file_permission": p} for p in ("644", "64", "1777", "0999", "00644")),
    ],
)
def test_files_are_validated_as_the_real_provider_does(ours, real, given):
    def verdict(side):
        config = side.config("local_file", {"filename": "f", **given})
        found = side.provider("local").validate(Mode.MANAGED, "local_file", config)
        return {(diagnostic.severity, diagnostic.summary) for diagnostic in found}

    assert verdict(ours) == verdict(real)


TRIGGERS = [None, {}, {"a": None}, {"a": "1"}, {"a": "2"}, {"a": "1", "b": None}]
FILES = [{"content": "a"}, {"content": "b"}, {"content": "a", "file_permission": "777"}]


@pytest.mark.parametrize(
    ("kind", "configs"),
    [
        ("null_resource", [{"triggers": triggers} for triggers in TRIGGERS]),
        ("local_file", [{"filename": "f", **given} for given in FILES]),
    ],
)
def test_changes_are_planned_as_the_real_provider_does(ours, real, kind, configs):
    block = ours.providers.schema(ProviderAddress.implied(kind.split("_")[0])).resources[kind].block
    computed = [name for name, attribute in block.attributes.items() if attribute.computed]
    for before in configs:
        prior = ours.create(kind, **before).current
        for after in configs:
            config = ours.config(kind, after)
            kept = {name: prior.value[name] for name in computed if name not in after}
            request = PlanRequest(kind, prior, Object(config, **kept), config)
            a, b = (side.provider(kind).plan(request) for side in (ours, real))
            assert (a.planned.value, set(a.requires_replace)) == (
                b.planned.value,
                set(b.requires_replace),
            )


def test_triggers_that_are_not_known_yet_replace(ours):
    prior = ours.create("null_resource").current
    proposed = Object(prior.value, triggers=Unknown(map_of(STRING)))
    request = PlanRequest("null_resource", prior, proposed, proposed)
    assert ours.provider("null").plan(request).requires_replace == [("triggers",)]


def test_a_file_that_cannot_be_read_is_not_gone(ours):
    made = ours.create("local_file", filename="f", content="a").current
    path = ours.directory / "f"

    def read():
        return ours.provider("local").read("local_file", [ReadRequest(made)])[0]

    path.unlink()
    assert (read().current, read().altered) == (None, False)
    os.mkfifo(path)
    assert (read().current, read().altered) == (None, True)
    path.unlink()
    path.mkdir()
    assert (read().current, read().diagnostics[0].is_error) == (made, True)


def test_direxists(ours):
    (ours.directory / "folder").mkdir()
    call = ours.provider("local").call_function
    assert [call("direxists", [name]) for name in ("folder", "none", "")] == [True, False, True]
    with pytest.raises(DiagnosticError, match="not a directory"):
        call("direxists", ["main.tf"])


def test_terraform_data_updates_its_output_and_replaces_on_triggers(ours):
    provider = ours.provider("terraform")
    made = ours.create("terraform_data", input=1).current
    updated = change(
        provider, "terraform_data", ours.config("terraform_data", {"input": True}), made
    )
    assert updated.current.value["output"] is True
    assert updated.current.value["id"] == made.value["id"]
    proposed = Object(made.value, triggers_replace="x")
    planned = provider.plan(PlanRequest("terraform_data", made, proposed, proposed))
    assert planned.requires_replace == [("triggers_replace",)]
    assert provider.find_created("terraform_data", "token") is None


def test_a_null_resource_becomes_terraform_data(ours):
    move = ours.provider("terraform").move
    stored = {"id": "7", "triggers": {"a": "b"}}
    moved = move("terraform_data", NULL_PROVIDER, "null_resource", 0, stored, b"").value
    assert (moved["id"], type(moved["triggers_replace"])) == ("7", Object)
    with pytest.raises(DiagnosticError, match="cannot become"):
        move("terraform_data", LOCAL, "local_file", 0, {}, b"")


def test_remote_state_overlays_its_defaults(host, site):
    site.write(USES_ALL)
    states = {("local", "other.tfstate", "default"): {"a": 1}}
    side = Side(host, site, read_remote_state=lambda _, b, c, w: states.get((b, c["path"], w)))

    def outputs(**given):
        kind = "terraform_remote_state"
        config = side.config(
            kind, {"backend": "local", "defaults": {"a": 0, "b": 0}, **given}, Mode.DATA
        )
        config = Object(config, config=Map(STRING, {"path": "other.tfstate"}))
        return side.provider(kind).read_data(kind, config, NULL)["outputs"]

    assert outputs() == {"a": 1, "b": 0}
    with pytest.raises(DiagnosticError, match="Unable to find remote state"):
        outputs(workspace="other")


def test_the_tfvars_functions_agree_with_opentofu(ours, site):
    data = {
        "a": 1,
        "longer": {"z": True, "b c": [{"q": None, "rr": '${x}\n"\u200b'}, []], "1": {}, "é": -2},
        "tail-end": "é\x01",
        "u": ["%{"],
    }
    (site.directory / "data.json").write_text(json.dumps(data))
    names = ("encode_expr", "encode_tfvars")
    calls = ", ".join(
        f'provider::terraform::{name}(jsondecode(file("data.json")))' for name in names
    )
    site.write(f'{requiring(TERRAFORM)}output "o" {{ value = [{calls}] }}')
    site.tofu("apply", "-auto-approve")
    call = ours.provider("terraform").call_function
    texts = [call(name, [from_plain(data)]) for name in names]
    assert texts == json.loads(site.tofu("output", "-json", "o"))
    assert to_plain(call("decode_tfvars", [texts[1]])) == data
    for name, argument in [
        ("decode_tfvars", "a = var.hunter2"),
        ("encode_tfvars", Object({"hunter2 ": 1})),
        ("encode_expr", Null()),
    ]:
        with pytest.raises(DiagnosticError) as caught:
            call(name, [argument])
        assert "hunter2" not in str(caught.value)
