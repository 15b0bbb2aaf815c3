import subprocess
import sys

import pytest

from reconciler.cli.app import COMMANDS
from tests.rigs.command import reconciler

ECHO = 'variable "v" {}\noutput "v" { value = var.v }\n'


def test_variables_win_in_the_order_of_the_line(project):
    project.write(ECHO)
    project.write('v = "file"', "a.tfvars")

    def value(*flags, **env):
        project.run("apply", "--auto-approve=true", *flags, env={"TF_VAR_v": "env", **env})
        return project.run("output", "-raw", "v").stdout

    assert value("-var", "v=-flag=1", "--var-file=a.tfvars") == "file"
    assert value("-var-file", "a.tfvars", "-var=v=-flag=1") == "-flag=1"
    assert value() == "env"
    assert value(TF_CLI_ARGS_apply="-var 'v=two words'") == "two words"


def test_chdir_goes_before_or_after_the_command_and_paths_follow_it(project):
    project.write('output "v" { value = 1 }', "sub dir/main.tf")
    project.run("-chdir=sub dir", "plan", "-out=saved")
    project.run("apply", "saved", "--chdir", "sub dir")
    assert (project.path / "sub dir/terraform.tfstate").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan -state=x", "The flag --state is not supported"),
        ("plan -detailed-exitcode -taget=x", "--target"),
        ("plan -lock-timeout=5", "such as 30s"),
        ("plan -minimal-refresh -refresh-only", "Use either --minimal-refresh or --refresh-only"),
        ("apply -minimal-refresh -refresh=false", "either --minimal-refresh or --refresh=false"),
        ("plan -destroy -refresh-only", "Use either --destroy or --refresh-only"),
        ("plan -var hunter2", "--var NAME=VALUE"),
        ("plan -config=x.yaml", "--config needs --stack"),
        ("apply -lock=false", "--lock=false is not supported"),
        ("apply -target a.b saved", "--target cannot be used with a saved plan"),
        ("aply", 'Did you mean "apply"?'),
        ("refresh", "apply --refresh-only"),
        ("state replace-provider a b", "not supported"),
    ],
)
def test_a_wrong_line_is_named_and_exits_with_1(project, line, message):
    project.write(ECHO)
    said = project.run(*line.split(), code=1).stderr
    assert message in said and "hunter2" not in said


def test_help_and_completion_list_every_command_and_load_none():
    assert all(name in reconciler("--help").stdout for name in COMMANDS)
    words = {"_RECONCILER_COMPLETE": "bash_complete", "COMP_WORDS": "reconciler st"}
    offered = reconciler(env=words | {"COMP_CWORD": "1", "PYTHONPROFILEIMPORTTIME": "1"})
    assert offered.stdout.split() == ["plain,status", "plain,state"]
    assert "reconciler.engine" not in offered.stderr


def test_a_repeated_plan_imports_nothing_heavy(project):
    project.apply('resource "terraform_data" "a" {}')
    loaded = project.run("plan", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = {line.split("|")[-1].strip().split(".")[0] for line in loaded.splitlines()}
    heavy = {"boto3", "grpc", "httpx", "rich", "yaml", "pydantic", "structlog", "asyncio", "lark"}
    assert "reconciler" in packages and not packages & heavy


def test_it_also_runs_as_a_module():
    said = subprocess.check_output([sys.executable, "-m", "reconciler", "version"], text=True)
    assert said.startswith("reconciler ")
