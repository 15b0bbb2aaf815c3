import random

import pytest

from reconciler.configuration.model import When
from reconciler.engine.plan import PlannedProvisioner
from reconciler.language.values import UNKNOWN, mark
from tests.rigs.git import write_files


def provisioned(bench, command, rest="", header=""):
    """The creation of an object that runs the command."""
    block = f'provisioner "local-exec" {{\n command = {command}\n}}'
    bench.configure(f'resource "null_resource" "a" {{\n{header}\n{block}\n}}\n{rest}')
    provisioners = [PlannedProvisioner("local-exec", When.CREATE, command)]
    return bench.change("create", "null_resource.a", provisioners=provisioners)


def test_order_and_idle_objects_do_not_count(bench):
    changes = [bench.change("create", f"aws_db.a[{n}]") for n in range(20)]
    name = bench.judge(changes).plan_id
    random.Random(1).shuffle(changes)
    bench.configure('resource "terraform_data" "unrelated" {}')
    assert bench.judge([*changes, bench.change("no-op", "aws_db.b")]).plan_id == name


def test_every_difference_counts(bench):
    values = ["1", 1, True, mark("secret"), mark("another"), UNKNOWN]
    changes = [bench.change("create", "aws_db.a", value) for value in values]
    changes += [bench.change(action, "aws_db.a", "1") for action in ("update", "replace", "delete")]
    names = [bench.judge([change]).plan_id for change in changes]
    names += [
        bench.judge(changes[:1], **other).plan_id for other in ({"key": b"2"}, {"stack": "b"})
    ]
    assert len(set(names)) == len(names)


def test_what_a_provisioner_would_run_counts(bench):
    def name(
        command='"sh ${path.module}/up.sh ${local.a}"', local="var.v", v="1", script="1", other=1
    ):
        (bench.directory / "up.sh").write_text(script)
        rest = f'variable "v" {{}}\nlocals {{\n a = {local}\n other = {other}\n}}'
        change = provisioned(bench, command, rest)
        return bench.judge(bench.plan(change, variables={"v": v})).plan_id

    assert name() == name(other=2)
    assert len({name(), name('"true"'), name(local="2"), name(v="2"), name(script="2")}) == 5


@pytest.mark.parametrize(
    ("command", "file", "counts"),
    [
        ('"psql -f migrate.sql"', "migrate.sql", True),
        ('"ansible-playbook ${path.module}/site.yml"', "site.yml", True),
        ('"make -f Buildfile"', "Buildfile", True),
        ('"kubectl apply -f manifests/"', "manifests/deep/app.yaml", True),
        ("\"sh 'set up/run me'\"", "set up/run me", True),
        ('"cat sql/*.sql | psql"', "sql/02.sql", True),
        ('"psql -f sql/${self.id}.sql"', "sql/a.sql", True),
        ('"psql --file=${var.v}"', "from/variable.txt", True),
        ('"echo done >> progress.log"', "progress.log", False),
        ('"deploy --log-dir logs"', "logs/deploy.log", False),
        ('"deploy --log deploy.log.1"', "deploy.log.1", False),
        ('"cd ${path.module} && true"', "unrelated.txt", False),
    ],
)
def test_the_files_that_a_provisioner_names_count(bench, command, file, counts):
    def name(content):
        (bench.directory / file).parent.mkdir(parents=True, exist_ok=True)
        (bench.directory / file).write_text(content)
        change = provisioned(bench, command, 'variable "v" {}')
        return bench.judge(bench.plan(change, variables={"v": "from/variable.txt"})).plan_id

    assert (name("one") != name("another")) == counts


@pytest.mark.parametrize(
    ("line", "file", "counts"),
    [
        ("psql -f sql/grants.sql", "sql/grants.sql", True),
        ('. "$(dirname "$0")/common.sh"', "bin/common.sh", True),
        ('python "${HERE}/../tools/seed.py"', "tools/seed.py", True),
        ("sh bin/setup.sh --again", "bin/other.sh", False),
        ("echo See README.md", "README.md", False),
    ],
)
def test_the_scripts_that_a_named_script_runs_count(bench, line, file, counts):
    def name(content):
        write_files(bench.directory, {"bin/setup.sh": line, file: content})
        return bench.judge(bench.plan(provisioned(bench, '"sh bin/setup.sh"'))).plan_id

    assert (name("one") != name("another")) == counts


def test_an_unchanged_object_counts_if_a_provisioner_reads_it(bench):
    def name(host, other):
        data = [
            bench.change("no-op", f"data.aws_db.{n}", v) for n, v in (("host", host), ("b", other))
        ]
        change = provisioned(bench, "data.aws_db.host.name")
        return bench.judge(bench.plan(change, data=data)).plan_id

    assert name("1", "1") == name("1", "2") != name("2", "1")


def test_the_expression_behind_an_unknown_argument_counts(bench):
    def name(suffix):
        bench.configure(f'resource "aws_db" "a" {{ name = "${{uuid()}}-{suffix}" }}')
        return bench.judge([bench.change("create", "aws_db.a", UNKNOWN)]).plan_id

    assert name("x") == name("x") != name("y")


def test_references_are_followed_however_they_are_written(bench):
    def names(command, header=""):
        rests = [f"locals {{ a = {value} }}" for value in ('"1"', '"2"')]
        return {bench.judge([provisioned(bench, command, r, header)]).plan_id for r in rests}

    assert len(names("(local\n  .a)")) == len(names("local /* */ . a")) == 2
    assert len(names("each.value", "for_each = { k = local.a }")) == 2
    assert len(names('"echo local.a"')) == len(names("each.key", "for_each = { k = local.a }")) == 1


def test_only_the_output_that_is_read_counts(bench):
    def name(read, other):
        (bench.directory / "m").mkdir(exist_ok=True)
        text = (
            f'variable "v" {{}}\noutput "a" {{ value = var.v }}\noutput "b" {{ value = {other} }}'
        )
        (bench.directory / "m/main.tf").write_text(text)
        call = f'module "m" {{\n source = "./m"\n v = {read}\n}}'
        return bench.judge([provisioned(bench, "module.m.a", call)]).plan_id

    assert name(1, 1) == name(1, 2) != name(2, 1)
