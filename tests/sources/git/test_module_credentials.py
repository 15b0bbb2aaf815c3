import pytest

from reconciler.configuration.loader import Loader
from reconciler.language.diagnostics import DiagnosticError
from reconciler.sources.base import GitSettings
from reconciler.sources.git.remote import SourceCredentials
from tests.rigs.git import Repository
from tests.rigs.git_http import serve_http
from tests.rigs.git_ssh import serve_ssh
from tests.rigs.module_folder import folder  # noqa: F401

TOKEN = "source-t0ken"


@pytest.fixture
def load(folder, repo):  # noqa: F811
    repo.commit({"main.tf": 'output "loaded" { value = 1 }'})

    def load_(module, **settings):
        folder.write(f'module "m" {{ source = "git::{module}" }}')
        credentials = SourceCredentials(GitSettings(**settings))
        loader = Loader(folder.root, folder.private, folder.cache, folder.environment, credentials)
        assert "loaded" in loader.load().root.children["m"].module.outputs
        return folder.root / ".terraform/modules/m"

    return load_


def test_the_token_opens_modules_and_their_submodules_on_its_host_alone(load, repo, tmp_path):
    for name in ("near", "far"):
        Repository(tmp_path / name).commit({"name": name})
        repo.git("submodule", "add", f"../{name}", name)
    with serve_http(tmp_path, TOKEN) as server, serve_http(tmp_path, TOKEN) as other:
        source = {"url": f"{server.url}/infra", "token": TOKEN}
        repo.git("config", "-f", ".gitmodules", "submodule.far.url", f"{other.url}/far")
        repo.commit()
        for host in (other, server):
            with pytest.raises(DiagnosticError, match="could not read Username"):
                load(f"{host.url}/repo", **source)
        other.token = ""
        installed = load(f"{server.url}/repo", **source)
    assert [(installed / name / "name").read_text() for name in ("near", "far")] == ["near", "far"]
    assert set(other.logins) == {""}


def test_the_stacks_own_credentials_come_first(load, tmp_path):
    with serve_http(tmp_path, "own") as server:
        load(server.url.replace("//", "//me:own@") + "/repo", url=f"{server.url}/a", token=TOKEN)
    assert not any(TOKEN in login for login in server.logins)


def test_the_key_and_known_hosts_open_a_module(load, repo, tmp_path):
    with serve_ssh(tmp_path / "sshd") as server:
        given = {"ssh_key": server.key.read_text(), "known_hosts": server.known_hosts}
        with pytest.raises(DiagnosticError, match="Cannot fetch"):
            load(f"{server.url}{repo.path}", url="ssh://git@127.0.0.1:1/infra", **given)
        load(f"{server.url}{repo.path}", url=f"{server.url}/infra", **given)


@pytest.mark.parametrize(
    ("source", "module", "lent"),
    [
        ("https://git.test/a", "https://GIT.test:443/b", {"token", "ca"}),
        ("https://git.test/a", "https://git.test:8443/b", {"ca"}),
        ("https://git.test/a", "http://git.test/b", {"ca"}),
        ("https://git.test/a", "ssh://git@git.test/b", {"key", "ca"}),
        ("git@git.test:a", "ssh://git@git.test:22/b", {"key", "ca"}),
        ("git@git.test:a", "ssh://git@git.test:2222/b", {"ca"}),
        ("https://git.test/a", "https://git.test.example/b", None),
        ("/srv/a", "file:///srv/b", None),
    ],
)
def test_what_each_address_is_lent(tmp_path, source, module, lent):
    settings = GitSettings(url=source, token=TOKEN, ssh_key="key", ca_file=tmp_path / "ca")
    access = SourceCredentials(settings).access_to(module, tmp_path)
    if lent is None:
        assert access is None
        return
    names = {"token": "RECONCILER_GIT_TOKEN", "key": "GIT_SSH_COMMAND", "ca": "GIT_SSL_CAINFO"}
    with access as given:
        assert {kind for kind, name in names.items() if name in given.environment} == lent
