import subprocess
import tempfile

import pytest

from reconciler.sources.base import UnsignedError
from tests.rigs.programs import require


def assert_only_good_is_taken(repo, source, good, other):
    signed = repo.commit({"main.tf": "1"}, options=[f"-S{good}"])
    assert source.fetch().id == signed
    for options in ([], [f"-S{other}"]):
        commit = repo.commit({"main.tf": "2"}, options=options)
        with pytest.raises(UnsignedError) as refusal:
            source.fetch()
        assert (refusal.value.commit, source.last().id) == (commit, signed)
    assert repo.commit(options=[f"-S{good}"]) == source.fetch().id


def test_ssh_signatures(repo, git_source, tmp_path):
    for name in ("good", "other"):
        command = [require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name]
        subprocess.run(command, check=True)
    signers = tmp_path / "signers"
    signers.write_text(f"author@example.com {(tmp_path / 'good.pub').read_text()}")
    repo.git("config", "gpg.format", "ssh")
    source = git_source(allowed_signers=signers)
    assert_only_good_is_taken(repo, source, tmp_path / "good", tmp_path / "other")


def test_gpg_signatures(repo, git_source, tmp_path, monkeypatch):
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory() as keyring:
        monkeypatch.setenv("GNUPGHOME", keyring)
        repo.environment["GNUPGHOME"] = keyring
        gpg = [require("gpg"), "--batch", "--quiet", "--passphrase="]
        try:
            for name in ("good", "other"):
                subprocess.run(
                    [*gpg, "--quick-gen-key", f"{name}@example.com", "ed25519"], check=True
                )
            keys = tmp_path / "keys.asc"
            keys.write_bytes(subprocess.check_output([*gpg, "--export", "-a", "good@example.com"]))
            source = git_source(gpg_keys=keys)
            assert_only_good_is_taken(repo, source, "good@example.com", "other@example.com")
        finally:
            subprocess.run(["gpgconf", "--homedir", keyring, "--kill", "gpg-agent"], check=True)
