import base64
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.configuration.loader import Loader
from reconciler.configuration.packages import git
from tests.rigs.git import Repository
from tests.rigs.git_http import serve_http
from tests.rigs.module_folder import ModuleFolder
from tests.rigs.programs import require
from tests.rigs.ssh import Sshd, public


def release(name):
    inner = 'module "inner" { source = "../inner" }'
    return {"app/main.tf": f'output "{name}" {{ value = 1 }}\n{inner}', "inner/main.tf": ""}


def call(source):
    return f'module "m" {{ source = "{source}" }}'


def installed(configuration):
    (name,) = configuration.root.children["m"].module.outputs
    return name


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "served" / "repository")
    made.first = made.commit(release("one"))
    made.git("tag", "--annotate", "--message", "Release", "v1")
    made.git("branch", "stable/old")
    made.commit(release("two"))
    return made


def test_a_local_path_may_lead_into_a_package_that_a_later_call_installs(folder, repository):
    for ref, name in (("v1", "one"), ("HEAD", "two")):
        library = f'module "library" {{ source = "git::{repository.url}?ref={ref}" }}'
        configuration = folder.load(f"{call('./.terraform/modules/library/app')}\n{library}")
        assert (installed(configuration), configuration.folders) == (name, {folder.root})


def test_a_ref_is_a_tag_a_branch_or_a_commit(folder, repository):
    source = f"git::{repository.url}//app"
    for ref in [
        "v1",
        "v1&depth=1",
        "stable/old",
        "origin/stable/old",
        "refs/remotes/origin/stable/old",
        repository.first,
        repository.first[:8],
    ]:
        shutil.rmtree(folder.cache, ignore_errors=True)
        assert installed(folder.load(call(f"{source}?ref={ref}"))) == "one"
    configuration = folder.load(call(source))
    assert installed(configuration) == "two"
    directories = [tree.directory for tree in configuration.root.walk()]
    assert directories == [".", ".terraform/modules/m/app", ".terraform/modules/m/inner"]
    assert configuration.folders == {folder.root} and folder.load() is configuration


def test_only_an_upgrade_follows_a_branch(folder, repository):
    folder.load(call(f"git::{repository.url}//app?ref=main"))
    repository.commit(release("three"))
    for lost in [[], [folder.root / ".terraform"], [folder.root / ".terraform", folder.cache]]:
        for path in lost:
            shutil.rmtree(path)
        folder.restart()
        assert installed(folder.load()) == "two"
    assert installed(folder.load(upgrade=True)) == "three"
    shutil.rmtree(repository.path)
    shutil.rmtree(folder.root / ".terraform")
    assert installed(folder.load()) == "three"


def test_a_module_that_lost_its_files_is_put_back(folder, repository):
    folder.load(call(f"git::{repository.url}//app"))
    assert installed(folder.load({".terraform/modules/m/app/main.tf": None})) == "two"
    folder.load(call(f"git::{repository.url}"))
    assert not folder.load({".terraform/modules/m/made": ""}).root.children["m"].module.files
    assert (folder.root / ".terraform/modules/m/made").exists()


def test_a_failed_fetch_leaves_the_installed_module(folder, repository):
    source = f"git::{repository.url}//app"
    folder.load(call(source))
    assert 'no branch, tag or commit "v9"' in str(folder.errors(call(f"{source}?ref=v9")))
    assert 'no folder "appp"' in str(folder.errors(call(f"{source}p")))
    shutil.rmtree(repository.path)
    shutil.rmtree(folder.cache)
    assert installed(folder.load(call(source))) == "two"


@pytest.mark.parametrize("query", ["ref=--help", "ref=a:b", "ref=%00", "depth=-1", "rev=v1"])
def test_a_parameter_never_becomes_an_option(folder, repository, query):
    assert "Invalid module source" in str(folder.errors(call(f"git::{repository.url}?{query}")))


def test_a_package_cannot_call_out_of_itself(folder, repository):
    repository.commit({"app/main.tf": 'module "out" { source = "../../other" }'})
    assert "escapes module package" in str(folder.errors(call(f"git::{repository.url}//app")))


def test_a_password_works_and_is_never_shown(folder, repository):
    with serve_http(repository.path.parent, token="hunter2") as served:
        source = "git::" + served.url.replace("//", "//{}") + "/repository//app{}"
        for login, query in [("", ""), ("u:hunter22@", ""), ("u:hunter2@", "?ref=v9")]:
            errors = str(folder.errors(call(source.format(login, query))))
            assert "main.tf line 1" in errors and "hunter2" not in errors
        assert installed(folder.load(call(source.format("u:hunter2@", "")))) == "two"


def test_ssh_takes_a_key_from_the_source_and_never_prompts(folder, repository, tmp_path):
    known = tmp_path / "known_hosts"
    ssh = f"ssh -F none -o UserKnownHostsFile={known} -o IdentityFile=none"
    folder.environment["GIT_SSH_COMMAND"] = ssh
    with Sshd(tmp_path / "sshd") as sshd:
        key = base64.b64encode(sshd.key.read_bytes()).decode()
        url = f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{repository.path}"
        errors = str(folder.errors(call(f"git::{url}//app?sshkey={key}")))
        assert "Host key verification failed" in errors and key[:20] not in errors
        known.write_text(f"[127.0.0.1]:{sshd.port} {public(sshd.host_key)}")
        assert installed(folder.load()) == "two"


def test_submodules_come_along(folder, repository):
    outer = Repository(repository.path.parent / "outer")
    outer.git("submodule", "add", "../repository", "vendor")
    outer.commit()
    with serve_http(repository.path.parent) as served:
        assert installed(folder.load(call(f"git::{served.url}/outer//vendor/app"))) == "two"
    assert not list(folder.root.rglob(".git"))


def test_a_silent_server_meets_the_deadline(folder, repository, monkeypatch):
    monkeypatch.setattr(git, "MAX_DOWNLOAD_SECONDS", 0.3)
    with serve_http(repository.path.parent) as served:
        served.answering.clear()
        assert "took more than" in str(folder.errors(call(f"git::{served.url}/repository")))


def test_loaders_can_share_a_cache_and_a_folder(tmp_path, repository):
    folders = [ModuleFolder(tmp_path, name) for name in "abc"]
    for each in folders:
        each.write(call(f"git::{repository.url}//app"))
    loaders = [Loader(f.root, f.private, f.cache, f.environment) for f in folders * 2]
    with ThreadPoolExecutor(len(loaders)) as pool:
        assert set(map(installed, pool.map(Loader.load, loaders))) == {"two"}


def test_opentofu_and_we_use_what_the_other_installed(folder, repository):
    def tofu(command):
        subprocess.run(
            [require("tofu"), command], cwd=folder.root, env=folder.environment, check=True
        )

    folder.write(call(f"git::{repository.url}//app?ref=main"))
    tofu("get")
    repository.commit(release("three"))
    assert installed(folder.load()) == "two"
    shutil.rmtree(folder.root / ".terraform")
    folder.load(upgrade=True)
    shutil.rmtree(repository.path)
    tofu("validate")
    tofu("get")
    assert installed(folder.load()) == "three"
