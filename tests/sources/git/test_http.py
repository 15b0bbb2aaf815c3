import logging
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.checkout import check_out
from tests.rigs.git import Repository
from tests.rigs.git_http import serve_http
from tests.rigs.programs import require

TOKEN = "t0ken-%s-$(x)-'quoted'"


@pytest.fixture
def server(tmp_path, repo):
    repo.commit({"main.tf": "1"})
    with serve_http(tmp_path, TOKEN) as serving:
        yield serving


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes()
        except OSError:
            continue


def test_a_token_opens_the_repository_and_is_kept_nowhere(server, git_source, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    source = git_source(url=f"{server.url}/repo", token=TOKEN + "\r\n", username="deploy")
    assert source.fetch().subject == "Change"
    assert f"deploy:{TOKEN}" in server.logins
    stored = [path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in data for data in [*stored, caplog.text.encode()])


def test_a_password_in_the_url_is_taken_out_of_it(server, git_source):
    server.token = "s3cret/@"
    url = server.url.replace("//", "//me:s3cret%2F%40@") + "/repo"
    source = git_source(url=url)
    source.fetch()
    assert source.identity == f"{server.url}/repo"
    server.token = "rotated"
    with pytest.raises(SourceError, match="token or an SSH key") as refusal:
        source.fetch()
    assert "s3cret" not in str(refusal.value)


def test_https_needs_a_trusted_certificate(repo, git_source, tmp_path):
    commit = repo.commit({"main.tf": "1"})
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve_http(tmp_path, TOKEN, tls) as server:
        given = {"url": f"{server.url}/repo", "token": TOKEN}
        with pytest.raises(SourceError, match="certificate"):
            git_source(**given).fetch()
        assert git_source(**given, ca_file=certificate).fetch().id == commit


def test_without_a_token_git_does_not_ask(server, git_source):
    with pytest.raises(SourceError, match="token or an SSH key"):
        git_source(url=f"{server.url}/repo").fetch()


def test_a_token_follows_no_redirect_to_another_host(server, git_source, tmp_path):
    with serve_http(tmp_path, TOKEN) as other:
        server.redirect = other.url
        with pytest.raises(SourceError):
            git_source(url=f"{server.url}/repo", token=TOKEN).fetch()
    assert set(other.logins) == {""}


def test_a_submodule_on_the_same_host_gets_the_token(server, repo, git_source, tmp_path):
    Repository(tmp_path / "library").commit({"x.tf": "x"})
    repo.git("submodule", "add", "../library", "lib")
    repo.commit()
    with check_out(git_source(url=f"{server.url}/repo", token=TOKEN).fetch(), "s", ".") as tree:
        assert (tree.directory / "lib/x.tf").read_text() == "x"
    repo.git("config", "-f", ".gitmodules", "submodule.lib.url", str(tmp_path / "library"))
    repo.commit()
    with pytest.raises(SourceError, match="on this machine"):
        git_source("second", url=f"{server.url}/repo", token=TOKEN).fetch()


def test_a_hanging_server_meets_the_deadline(server, git_source):
    server.answering.clear()
    with pytest.raises(SourceError, match=r"0\.5 seconds"):
        git_source(url=f"{server.url}/repo", token=TOKEN, timeout=0.5).fetch()


def test_a_fetch_shows_no_token_and_ends_on_close(server, git_source):
    server.answering.clear()
    source = git_source(url=f"{server.url}/repo", token=TOKEN)
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(source.fetch)
        while not server.logins and not fetching.done():
            wait([fetching], 0.01)
        ours = [line for line in command_lines() if server.url.encode() in line]
        source.close()
    assert ours and not any(TOKEN.encode() in line for line in ours)
    assert isinstance(fetching.exception(), SourceError)
