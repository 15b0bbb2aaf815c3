"""What steers OpenTofu from outside the configuration is honoured or refused, never passed over."""

import json

import pytest

from tests.rigs.command import Project

MAIN = 'resource "terraform_data" "x" { input = "made" }'
S3_NOTE = json.dumps({"version": 3, "backend": {"type": "s3", "config": {"bucket": "b"}}})


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write(MAIN)
    return project


def refusal(project, *command, **settings):
    done = project.run(*(command or ("apply", "-auto-approve")), code=1, **settings)
    assert not (project.path / "terraform.tfstate").exists()
    return done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TF_REATTACH_PROVIDERS", '{"unspoken": {}}'),
        ("TF_WARN_OUTPUT_ERRORS", "1"),
        ("TF_TEMPLATE_RECURSION_DEPTH", "2"),
        ("OPENTOFU_ENFORCE_GPG_EXPIRATION", "true"),
        ("OPENTOFU_STATEFILE_PROVIDER_ADDRESS_TRANSLATION", "0"),
    ],
)
def test_a_variable_is_refused_by_name(project, name, value):
    said = refusal(project, env={name: value})
    assert name in said and "unspoken" not in said


def test_variables_without_effect_are_accepted(project):
    harmless = {
        "TF_WARN_OUTPUT_ERRORS": "",
        "OPENTOFU_ENFORCE_GPG_EXPIRATION": "false",
        "TF_LOG": "debug",
    }
    assert "1 to add" in project.run("plan", env=harmless).stdout


def test_a_variable_is_refused_for_a_saved_plan_and_for_state_commands(project):
    project.run("plan", "-out=saved")
    for command in (["apply", "saved"], ["state", "rm", "terraform_data.x"]):
        assert "TF_REATTACH" in refusal(project, *command, env={"TF_REATTACH_PROVIDERS": "{}"})


@pytest.mark.parametrize("name", ["terragrunt.hcl", "terragrunt.hcl.json", "terragrunt.stack.hcl"])
def test_a_terragrunt_unit_is_refused(project, name):
    project.write("{}", name)
    assert f"has a {name}," in refusal(project)


def test_a_called_module_is_not_a_unit(project):
    project.write('module "m" { source = "./unit" }')
    project.write(MAIN, "unit/main.tf")
    project.write("inputs = {}", "unit/terragrunt.hcl")
    assert "1 to add" in project.run("plan").stdout


def test_development_overrides_are_refused_for_a_built_in_provider(project):
    project.write('resource "null_resource" "x" {}')
    project.write('provider_installation {\ndev_overrides {\n"hashicorp/null" = "/b"\n}\n}', "rc")
    said = refusal(project, env={"TF_CLI_CONFIG_FILE": str(project.path / "rc")})
    assert "dev_overrides is not supported" in said
    project.write("# dev_overrides {}\n/* once:\ndev_overrides {}\n*/", "rc")
    project.run("plan", env={"TF_CLI_CONFIG_FILE": str(project.path / "rc")})


def test_a_backend_that_only_opentofu_knew_is_not_abandoned(project):
    project.write(S3_NOTE, ".terraform/terraform.tfstate")
    assert '"s3" backend' in refusal(project)


def test_backend_settings_for_init_need_an_init(project):
    project.write(MAIN + '\nterraform {\nbackend "local" {}\n}')
    project.env["TF_CLI_ARGS_init"] = "-backend-config=path=kept.tfstate"
    assert "TF_CLI_ARGS_init" in refusal(project)
    project.run("init")
    project.apply()
    assert (project.path / "kept.tfstate").exists()


def run_once(project, stacks, code, env=None):
    settings = {"sources": {"s": {"directory": str(project.path)}}, "stacks": stacks}
    file = project.path.parent / "settings.json"
    file.write_text(json.dumps(settings))
    arguments = ["run", "--once", "--config", file, "--data-dir", file.parent / "data"]
    return project.run(*arguments, "--log-format=text", env=env, code=code).stderr


@pytest.mark.parametrize("is_inherited", [True, False])
@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("TF_CLI_ARGS_plan", "-no-color -var-file=unspoken.tfvars", "`var_files`"),
        ("TF_CLI_ARGS_init", "--backend-config key=unspoken", "`backend_config`"),
        ("TF_CLI_ARGS", "-refresh=false", "-refresh"),
        ("TF_WORKSPACE", "prod", "`workspace`"),
        ("TF_REATTACH_PROVIDERS", "unspoken", "filesystem_mirror"),
    ],
)
def test_the_daemon_refuses_a_variable(project, name, value, advice, is_inherited):
    inherited, own = ({name: value}, {}) if is_inherited else ({}, {name: value})
    said = run_once(project, [{"name": "a", "source": "s", "env": own}], 1, inherited)
    assert name in said and advice in said and "unspoken" not in said
    assert not list(project.path.glob("terraform.tfstate*"))


def test_the_daemon_refuses_one_data_directory_for_two_stacks(project, tmp_path):
    stacks = [{"name": name, "source": "s", "workspace": name} for name in "ab"]
    assert "TF_DATA_DIR" in run_once(project, stacks, 1, {"TF_DATA_DIR": str(tmp_path / "one")})


def test_the_daemon_does_not_pass_over_a_selected_workspace(project):
    project.run("workspace", "new", "prod")
    stacks = [{"name": "a", "source": "s"}]
    assert '"prod" is selected' in run_once(project, stacks, 1)
    run_once(project, stacks, 0, {"TF_WORKSPACE": "default", "TF_CLI_ARGS": "-input=false"})
    assert (project.path / "terraform.tfstate").exists()


def test_a_stack_that_moves_to_terragrunt_is_not_taken_for_deleted(project):
    stacks = [{"name": "a", "source": "s"}]
    run_once(project, stacks, 0)
    (project.path / "main.tf").rename(project.path / "terragrunt.hcl")
    assert "Terragrunt is not supported" in run_once(project, stacks, 1)
