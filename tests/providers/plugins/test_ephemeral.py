"""When ephemeral resources are opened, renewed and closed, and where their values may go."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs

from reconciler.configuration.inputs import Assignment
from reconciler.engine.events import OperationStarted
from reconciler.engine.plan import PlanMode, PlanOptions
from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.engine import Lab, actions
from tests.rigs.plugins import LAB, Site, eventually, install_lab, requiring
from tests.rigs.processes import is_running


class LeaseLab(Lab):
    def __init__(self, root):
        site = Site(root)
        install_lab(root / "mirror")
        site.mirrors(root / "mirror")
        super().__init__(site.directory)
        self.store = root / "store"
        self.store.mkdir()
        self.stack = structs.replace(self.stack, environment=site.environment)
        self.engine = self.cold_engine()

    def configure(self, text, module=""):
        self.write(f'{requiring(LAB)}provider "lab" {{ store = "{self.store}" }}\n{text}')
        self.write(requiring(LAB) + module, "child/main.tf")

    def reset(self):
        for path in (*self.path.iterdir(), *self.store.iterdir()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.engine.close()
        self.engine = self.cold_engine()

    def calls(self):
        """The provider's calls since this was last asked, once no lease is left open."""
        assert not list(self.store.glob("lease-*"))
        log = self.store / "leases"
        self.logged = (
            [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        )
        log.unlink(missing_ok=True)
        return [" ".join(line[:2]) for line in self.logged]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Its plugin stays warm from test to test."""
    made = LeaseLab(tmp_path_factory.mktemp("ephemeral"))
    yield made
    made.close()


@pytest.fixture
def lab(shared):
    yield shared
    shared.reset()


def lease(name, rest=""):
    return f'ephemeral "lab_lease" "{name}" {{\nname = "{name}"\n{rest}\n}}\n'


def running(name, command, rest=""):
    provisioner = f'provisioner "local-exec" {{ command = "{command}" }}'
    return f'resource "terraform_data" "{name}" {{\n{provisioner}\n{rest}\n}}\n'


def until(condition):
    return f"for i in $(seq 900); do {condition} && exit 0; sleep 0.05; done; exit 1"


def thing(name, rest):
    return f'resource "lab_thing" "{name}" {{\nname = "{name}"\n{rest}\n}}\n'


def test_the_apply_opens_anew_and_only_what_it_uses(lab):
    used = running("user", "cat ${ephemeral.lab_lease.a.path} > got; echo ${tofu.applying} > when")
    lab.configure(lease("a") + lease("unused") + used)
    plan = lab.plan()
    assert sorted(lab.calls()) == ["close a", "close unused", "open a", "open unused"]
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.calls() == ["open a", "close a"]
    assert (lab.read("got"), lab.read("when")) == (lab.logged[0][2], "true\n")

    later = running("later", "true", "input = terraform_data.user.id")
    lab.configure(lease("a") + used + later)
    plan = lab.plan()
    lab.calls()
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.calls() == []


def test_it_is_closed_after_its_last_user_and_before_the_apply_ends(lab):
    first = running("first", "test -e ${ephemeral.lab_lease.a.path}")
    second = running("second", "test -e ${local.path}", "depends_on = [terraform_data.first]")
    closed = until(f"! ls {lab.store}/lease-*")
    third = running("third", closed, "depends_on = [terraform_data.second]")
    local = "locals { path = ephemeral.lab_lease.a.path }\n"
    lab.configure(lease("a") + local + first + second + third)
    lab.apply()


def test_one_that_another_uses_is_closed_after_that_one(lab):
    inner = lease("b", "parent = ephemeral.lab_lease.a.token")
    lab.configure(lease("a") + inner + thing("x", "password = ephemeral.lab_lease.b.token"))
    lab.apply()
    assert lab.calls() == ["open a", "open b", "close b", "close a"] * 2


@pytest.mark.parametrize(
    "reason", ["parent = terraform_data.a.id", "depends_on = [terraform_data.a]"]
)
def test_it_waits_for_the_apply_while_what_it_needs_is_pending(lab, reason):
    user = thing("x", "password = ephemeral.lab_lease.a.token")
    lab.configure('resource "terraform_data" "a" {}\n' + lease("a", reason) + user)
    plan = lab.plan()
    assert lab.calls() == []
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.calls() == ["open a", "close a"]
    assert not lab.plan().needs_apply
    assert lab.calls() == ["open a", "close a"]


def test_instances_pass_through_modules_into_a_write_only_argument_and_no_file(lab):
    module = """
    variable "parent" { ephemeral = true }
    ephemeral "lab_lease" "each" {
      for_each = toset(["p", "q"])
      name     = each.key
      parent   = var.parent
      lifecycle {
        postcondition {
          condition     = self.parent == var.parent
          error_message = "Wrong parent."
        }
      }
    }
    output "both" {
      value     = join("", [for each in ephemeral.lab_lease.each : each.token])
      ephemeral = true
    }
    """
    call = 'module "m" {\nsource = "./child"\ncount = 2\n'
    call += "parent = ephemeral.lab_lease.a[count.index].token\n}\n"
    user = thing("x", "password = module.m[1].both")
    lab.configure(lease("a", "count = 2") + call + user, module)
    assert not [each for each in lab.engine.validate() if each.is_error]
    lab.engine.save_plan(lab.plan(), lab.path / "saved")
    result = lab.engine.apply(lab.engine.load_plan(lab.path / "saved"), lab.events.append)
    (stored,) = result.snapshot.state.objects.values()
    assert stored.attributes["password_length"] == 48
    assert stored.dependencies == ("ephemeral.lab_lease.a", "module.m.ephemeral.lab_lease.each")
    assert len(lab.calls()) == 2 * 2 * 6
    written = b"".join(path.read_bytes() for path in lab.path.rglob("*") if path.is_file())
    assert not [line for line in lab.logged if line[2].encode() in written]
    assert not lab.plan().needs_apply


def test_it_is_renewed_for_as_long_as_the_provider_asks(lab):
    waits = until(f"grep -q 'renew a ${{ephemeral.lab_lease.a.token}} 2' {lab.store}/leases")
    lab.configure(lease("a", 'mode = "renew"') + running("user", waits))
    plan = lab.plan()
    lab.calls()
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.calls() == ["open a", "renew a", "renew a", "close a"]
    assert lab.logged[-1][3] == "2", "closing takes the private data of the last renewal"


def test_a_failed_renewal_is_an_error_without_the_value(lab):
    waits = until(f"grep -q 'renew a ${{ephemeral.lab_lease.a.token}}' {lab.store}/leases")
    late = lease("a", 'mode = "expire"\ndepends_on = [terraform_data.first]')
    lab.configure('resource "terraform_data" "first" {}\n' + late + running("user", waits))
    (failure,) = lab.apply(fails=True).diagnostics
    assert failure.summary == "Cannot renew the ephemeral resource: (sensitive value) expired"
    assert lab.calls() == ["open a", "renew a", "close a"]


@pytest.mark.parametrize(
    ("rest", "said", "calls"),
    [
        ('mode = "bad"', "No such mode", []),
        ('mode = "refuse"', "Not opened", []),
        ('mode = "null"', "invalid answer", ["open a", "close a"]),
        ('mode = "stuck"', "Cannot close the ephemeral resource", ["open a", "close a"]),
        (
            'lifecycle {\npostcondition {\ncondition = self.token == ""\n'
            "error_message = self.path\n}\n}",
            "holds an ephemeral value",
            ["open a", "close a"],
        ),
    ],
)
def test_a_plan_that_fails_leaves_nothing_open(lab, rest, said, calls):
    lab.configure(lease("a", rest))
    with pytest.raises(DiagnosticError, match=said):
        lab.plan()
    assert lab.calls() == calls


@pytest.mark.parametrize("ending", ["failure", "stop", "abort"])
def test_it_is_closed_however_the_apply_ends(lab, ending):
    first = running("first", "test ${ephemeral.lab_lease.a.token} = ''")
    second = thing("x", "password = ephemeral.lab_lease.a.token\nmode = terraform_data.first.id")
    lab.configure(lease("a") + first + second)
    plan = lab.plan()
    lab.calls()

    def observe(event):
        if isinstance(event, OperationStarted) and ending != "failure":
            getattr(lab.engine, ending)()

    assert lab.engine.apply(plan, observe).failed
    assert lab.calls() == ["open a", "close a"]


def test_an_abort_closes_it_before_a_plugin_that_hangs_is_killed(lab):
    lab.configure(lease("a") + thing("x", 'password = ephemeral.lab_lease.a.token\nmode = "hang"'))
    plan = lab.plan()
    lab.calls()
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(lab.engine.apply, plan, lab.events.append)
        eventually((lab.store / "started").exists)
        lab.engine.abort()
        assert applying.result().failed
    assert lab.calls() == ["open a", "close a"]


def test_a_provider_is_configured_from_one_until_the_end_and_is_not_kept(lab):
    provider = f'provider "lab" {{\nalias = "inner"\nstore = "{lab.store}"\n'
    provider += "token_file = ephemeral.lab_lease.a.path\n}\n"
    process = 'data "lab_process" "p" { provider = lab.inner }\n'
    lab.configure(lease("a") + provider + process + thing("x", "provider = lab.inner"))
    plan = lab.plan()
    assert not is_running(plan.data[0].after["pid"])
    assert not lab.engine.apply(plan, lab.events.append).failed
    lab.calls()

    (lab.path / "main.tf").unlink()
    plan = lab.engine.plan(PlanOptions(mode=PlanMode.DESTROY), allow_empty=True)
    assert actions(plan) == {"lab_thing.x": "delete"}
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert lab.calls() == ["open a", "close a"] * 2
    assert not (lab.store / "x").exists()


def test_an_ephemeral_variable_is_read_again_when_the_folder_is_gone(lab):
    provider = 'provider "lab" {\nalias = "inner"\nstore = var.store\n}\n'
    variables = 'variable "store" { ephemeral = true }\nvariable "other" {}\n'
    lab.configure(variables + provider + thing("x", "provider = lab.inner"))
    inputs = [Assignment("store", str(lab.store)), Assignment("other", "")]
    lab.engine.stack = structs.replace(lab.stack, inputs=inputs)
    lab.apply()
    (lab.path / "main.tf").unlink()
    plan = lab.engine.plan(PlanOptions(mode=PlanMode.DESTROY), allow_empty=True)
    assert not lab.engine.apply(plan, lab.events.append).failed
    assert not (lab.store / "x").exists()


def test_one_in_depends_on_is_open_while_the_object_is_destroyed(lab):
    teardown = (
        f'provisioner "local-exec" {{\nwhen = destroy\ncommand = "ls {lab.store}/lease-*"\n}}'
    )
    lab.configure(lease("a") + thing("x", f"depends_on = [ephemeral.lab_lease.a]\n{teardown}"))
    lab.apply()
    lab.apply(mode=PlanMode.DESTROY)
    assert lab.calls() == ["open a", "close a"] * 4
    assert lab.addresses == []


def test_causes_are_found_without_opening_it_twice(lab):
    def configure(size):
        user = thing("x", f"password = ephemeral.lab_lease.a.token\nsize = {size}")
        lab.configure(lease("a") + user + thing("y", "mode = lab_thing.x.size"))

    lab.engine.stack = structs.replace(lab.stack, source_root=lab.path)
    configure(1)
    lab.apply()
    assert not lab.plan().needs_apply
    configure(2)
    (lab.store / "y").unlink()
    lab.calls()
    causes = {str(change.key): change.cause for change in lab.plan().pending}
    assert causes == {"lab_thing.x": "commit", "lab_thing.y": "drift"}
    assert lab.calls() == ["open a", "close a"]


def test_a_file_that_it_names_is_not_noted(lab):
    lab.configure(lease("a") + thing("x", "password = file(ephemeral.lab_lease.a.path)"))
    assert not lab.plan().paths_read


NAME = "ephemeral.lab_lease.a.name"
CALL = 'module "m" {\nsource = "./child"\nv = ' + NAME + "\n}"


@pytest.mark.parametrize(
    ("text", "module", "said"),
    [
        (thing("x", f"mode = {NAME}"), "", "Invalid use of an ephemeral"),
        (thing("x", f"mode = nonsensitive({NAME})"), "", "Invalid use of an ephemeral"),
        (thing("x", f"anything = sensitive([{NAME}])"), "", "Invalid use of an ephemeral"),
        (thing("x", "mode = terraform.applying"), "", "Invalid use of an ephemeral"),
        (f'data "lab_process" "p" {{ mode = {NAME} }}', "", "Invalid use of an ephemeral"),
        (thing("x", f"count = length({NAME})"), "", "must not be ephemeral"),
        (thing("x", f"for_each = toset([{NAME}])"), "", "must not be ephemeral"),
        (f'output "o" {{ value = {NAME} }}', "", "Output does not allow an ephemeral"),
        ('output "o" {\nvalue = 1\nephemeral = true\n}', "", "none can be ephemeral"),
        (CALL, 'variable "v" {}', "Variable does not allow an ephemeral"),
        (
            CALL,
            'variable "v" { ephemeral = true }\noutput "o" { value = var.v }',
            "Set ephemeral = true on the output",
        ),
        (lease("b", "lifecycle { prevent_destroy = true }"), "", "for resource blocks only"),
        ('ephemeral "lab_thing" "b" {}', "", "It has a resource type of that name"),
        ("locals { a = ephemeral.lab_lease.b }", "", "Did you mean"),
    ],
)
def test_what_would_store_a_value_is_refused(lab, text, module, said):
    lab.configure(lease("a") + text, module)
    with pytest.raises(DiagnosticError, match=said):
        lab.plan()
    lab.calls()


def test_ephemeral_and_sensitive_are_separate_marks(lab):
    names = ("name", "token")
    marks = ", ".join(f"issensitive(ephemeral.lab_lease.a.{name})" for name in names)
    lab.configure(lease("a") + f'output "o" {{ value = [{marks}, ephemeralasnull({NAME})] }}')
    is_name, is_token, nulled = lab.plan().outputs[0].after
    assert (is_name, is_token, type(nulled).__name__) == (False, True, "Null")


def test_ephemeralasnull_of_an_unknown_value_is_unknown(lab):
    output = f'output "o" {{ value = ephemeralasnull("${{{NAME}}}${{timestamp()}}") }}'
    lab.configure(lease("a") + output)
    assert type(lab.plan().outputs[0].after).__name__ == "Unknown"
