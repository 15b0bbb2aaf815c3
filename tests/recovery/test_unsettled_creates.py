"""Creates whose outcome is unknown are all named, and only those that were named are forgotten."""

import re

import pytest
from msgspec import structs

from reconciler.engine.planning.recovery import UnsettledError
from reconciler.language.addresses import InstanceAddress, Mode, ProviderAddress
from reconciler.language.addresses import ProviderConfigAddress as Configured
from reconciler.state.model import Intent, ObjectKey, Operation
from tests.rigs.daemon import daemon  # noqa: F401
from tests.rigs.engine import Lab
from tests.rigs.plugins import LAB, Site, install_lab, requiring

PROVIDER = requiring(LAB) + 'provider "lab" { store = ".." }\n'
THINGS = 'resource "lab_thing" "a" {\n count = 25\n name = "a${count.index}"\n}\n'


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    return site


@pytest.fixture
def lab(site):
    lab = Lab(site.directory)
    lab.engine.stack = structs.replace(lab.stack, environment=site.environment)
    yield lab
    lab.close()


def interrupt(lab, provider, type_name, name, keys):
    with lab.engine.store().begin("apply") as transaction:
        for key in keys:
            address = InstanceAddress((), Mode.MANAGED, type_name, name, key)
            transaction.intend(Intent(ObjectKey(address), Operation.CREATE, provider, str(address)))
        transaction.commit()


def test_one_error_names_the_creates_of_every_provider_even_beside_other_errors(lab):
    second = """
    provider "lab" {
      alias = "second"
      store = length(lab_thing.a) > 0 ? "." : ".."
    }
    resource "lab_thing" "b" {
      provider = lab.second
      name     = "b"
    }
    resource "terraform_data" "broken" { input = file("missing") }
    """
    lab.write(PROVIDER + THINGS + second)
    interrupt(lab, Configured(LAB), "lab_thing", "a", range(25))
    interrupt(lab, Configured(LAB, "second"), "lab_thing", "b", [None])
    with pytest.raises(UnsettledError) as stop:
        lab.plan()
    first, other = stop.value.diagnostics
    assert re.findall(r"lab_thing\S+", first.detail) == [
        *(f"lab_thing.a[{index}]" for index in range(25)),
        "lab_thing.b",
    ]
    assert "missing" in other.detail


def test_accepting_leaves_a_create_that_its_provider_can_look_up(lab):
    lab.write(PROVIDER + THINGS + 'resource "null_resource" "n" {}')
    interrupt(lab, Configured(LAB), "lab_thing", "a", [3])
    interrupt(lab, Configured(ProviderAddress.implied("null")), "null_resource", "n", [None])
    with pytest.raises(UnsettledError) as stop:
        lab.plan()
    lab.engine.accept_unsettled(stop.value.creates)
    assert [str(each.key) for each in lab.plan().snapshot.unsettled] == ["null_resource.n"]


def test_the_command_prints_each_create_that_it_forgets(lab, site):
    lab.write(PROVIDER + THINGS)
    interrupt(lab, Configured(LAB), "lab_thing", "a", [4, 11])
    assert "lab_thing.a[11]" in site.reconciler("apply", "-auto-approve", status=1)
    said = site.reconciler("apply", "-auto-approve", "-accept-unsettled")
    assert re.findall(r"Forgot the interrupted create of (\S+)\.", said) == [
        "lab_thing.a[4]",
        "lab_thing.a[11]",
    ]


def test_the_daemon_forgets_nothing_that_it_has_not_named(daemon, site):  # noqa: F811
    site.write(PROVIDER + 'resource "lab_thing" "a" {\n name = "a"\n mode = "crash"\n}')
    daemon.env |= {"TF_CLI_CONFIG_FILE": site.environment["TF_CLI_CONFIG_FILE"]}
    stack = {"name": "s", "source": "here", "retry": {"delay": "1h"}}
    daemon.configure(sources={"here": {"directory": str(site.directory)}}, stacks=[stack])
    daemon.start(drift=None).reaches("s", "failed")

    daemon.command("resume", "s", "--accept")
    daemon.reaches("s", "stalled")
    assert not daemon.events("forgetting an interrupted create")

    daemon.command("resume", "s", "--accept")
    daemon.wait(lambda: len(daemon.events("applying")) == 2)
    forgotten = daemon.events("forgetting an interrupted create")
    assert [line["address"] for line in forgotten] == ["lab_thing.a"]
