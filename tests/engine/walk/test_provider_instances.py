"""`for_each` on a provider block. Each instance of the lab provider has a folder of its own."""

import pytest

from tests.rigs.plugins import LAB, Site, install_lab, requiring

PROVIDERS = """
variable "stores" {
  type    = list(string)
  default = ["east", "west"]
}
variable "used" {
  type    = list(string)
  default = ["east", "west"]
}
provider "lab" {
  alias    = "in"
  for_each = toset(var.stores)
  store    = "../${each.key}"
}
"""
USERS = """
resource "lab_thing" "a" {
  for_each = toset(var.used)
  provider = lab.in[each.key]
  name     = "a-${each.key}"
}
module "m" {
  source    = "./m"
  for_each  = toset(var.used)
  providers = { lab = lab.in[each.key] }
}
"""
ONLY_EAST = '-var=used=["east"]'


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, requiring(LAB) + PROVIDERS + USERS)
    install_lab(tmp_path / "mirror")
    site.mirrors(tmp_path / "mirror")
    for folder in ("east", "west", "stack/m/inner"):
        (tmp_path / folder).mkdir(parents=True)
    (site.directory / "m/main.tf").write_text(
        'module "inner" { source = "./inner" }\n' + requiring(LAB)
    )
    (site.directory / "m/inner/main.tf").write_text(
        requiring(LAB) + 'resource "lab_thing" "b" { name = "b" }\n'
    )
    return site


def things(site):
    return sorted(f"{path.parent.name}/{path.name}" for path in site.root.glob("*st/*"))


def test_each_object_is_made_and_destroyed_by_its_own_instance(site):
    site.reconciler("apply", "-auto-approve")
    assert things(site) == ["east/a-east", "east/b", "west/a-west", "west/b"]
    site.reconciler("plan", "-detailed-exitcode")
    said = site.reconciler("plan", ONLY_EAST, '-var=stores=["east"]', status=1)
    assert "Keep a provider's instance until" in said
    site.reconciler("plan", ONLY_EAST, "-out=saved")
    site.reconciler("apply", "saved")
    assert things(site) == ["east/a-east", "east/b"]
    site.reconciler("destroy", "-auto-approve")
    assert things(site) == []


def test_opentofu_reads_the_state_and_writes_one_that_is_read(site):
    site.reconciler("apply", "-auto-approve", ONLY_EAST)
    site.tofu("init")
    site.tofu("plan", "-detailed-exitcode", ONLY_EAST)
    site.tofu("apply", "-auto-approve")
    site.reconciler("plan", "-detailed-exitcode")


def test_an_object_is_adopted_from_a_block_without_instances(site):
    thing = 'resource "lab_thing" "a" {\nname = "a"\nPROVIDER\n}\n'
    site.write(
        f'{requiring(LAB)}provider "lab" {{ store = "../east" }}\n{thing}'.replace("PROVIDER", "")
    )
    site.reconciler("apply", "-auto-approve")
    site.write(requiring(LAB) + PROVIDERS + thing.replace("PROVIDER", 'provider = lab.in["east"]'))
    assert "No changes" in site.reconciler("apply", "-auto-approve")
    site.write(requiring(LAB) + PROVIDERS)
    site.reconciler("apply", "-auto-approve")
    assert things(site) == []


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ("lab.in", "Missing provider instance key"),
        ('lab.in["easts"]', 'Did you mean "east"?'),
        ("lab.in[timestamp()]", "known while planning"),
        ('lab.other["east"]', "Unexpected provider instance key"),
    ],
)
def test_a_wrong_choice_is_refused(site, provider, said):
    thing = f'resource "lab_thing" "a" {{\nname = "a"\nprovider = {provider}\n}}\n'
    site.write(requiring(LAB) + PROVIDERS + thing)
    assert said in site.reconciler("plan", status=1)
