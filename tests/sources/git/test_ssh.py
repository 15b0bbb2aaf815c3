import pytest

from reconciler.sources.base import SourceError
from tests.rigs.git_ssh import serve_ssh
from tests.rigs.ssh import make_key, public


def test_both_sides_prove_their_keys(repo, git_source, tmp_path):
    commit = repo.commit({"main.tf": "1"})
    stranger = make_key(tmp_path / "stranger")
    with serve_ssh(tmp_path / "sshd") as server:
        given = {"url": f"{server.url}{repo.path}", "known_hosts": server.known_hosts}
        as_saved = server.key.read_text().strip().replace("\n", "\r\n")
        assert git_source(**given, ssh_key=as_saved).fetch().id == commit
        assert not list((tmp_path / "home").glob("key-*"))
        with pytest.raises(SourceError, match="token or an SSH key"):
            git_source(**given, ssh_key=stranger.read_text()).fetch()
        for listed in ("", f"[127.0.0.1]:{server.port} {public(stranger)}"):
            server.known_hosts.write_text(listed)
            with pytest.raises(SourceError, match="known_hosts"):
                git_source(**given, ssh_key=as_saved).fetch()
