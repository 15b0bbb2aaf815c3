"""What a repository holds besides plain files: large files, encrypted ones and private modules."""

import pytest

from tests.rigs.git import Repository
from tests.rigs.git_http import lfs_pointer, serve_http
from tests.rigs.programs import require
from tests.rigs.stacks import job
from tests.rigs.trees import PADDING

ENCRYPTED = b"\0GITCRYPT\0\xff\xfe\x01"


@pytest.fixture
def server(tmp_path, daemon, repository):
    (tmp_path / "token").write_text("t0ken")
    with serve_http(tmp_path, "t0ken") as serving:
        url = f"{serving.url}/{repository.path.relative_to(tmp_path)}"
        source = {"git": url, "token": {"file": str(tmp_path / "token")}}
        stacks = [{"name": "{dir}", "source": "infra", "discover": "apps/*"}]
        daemon.configure(sources={"infra": source}, stacks=stacks)
        yield serving


def output(expression):
    return f'output "o" {{ value = {expression} }}'


def failure(daemon, stack):
    daemon.reaches(stack, "failed")
    return daemon.api(f"stacks/{stack}")["summary"]["reason"]


def test_only_the_stacks_that_need_an_unusable_file_fail(daemon, repository, server, tmp_path):
    require("git-lfs")
    Repository(tmp_path / "library").commit({"main.tf": output(1)})
    files = {
        ".gitattributes": "*.png filter=lfs\n",
        "site/page.html": "",
        "site/logo.png": lfs_pointer(b"pixels"),
        "site/secret.txt": ENCRYPTED,
        "apps/lists/main.tf": output('fileset("../../site", "*")'),
        "apps/reads/main.tf": output('filemd5("../../site/logo.png")'),
        "apps/packs/main.tf": job("pack", create="tar cf $OUT/site.tar ../../site"),
        "apps/other/main.tf": output('fileset("../../site", "*.html")'),
        "apps/secret/main.tf": output('file("../../site/secret.txt")'),
        "apps/locked/main.tf": ENCRYPTED,
        "apps/module/main.tf": f'module "m" {{ source = "git::{server.url}/library" }}',
    }
    repository.commit(PADDING | files)
    daemon.start()
    for stack in ("other", "module"):
        daemon.reaches(stack, "synced")
    for stack in ("lists", "reads", "packs"):
        assert "Git LFS" in failure(daemon, stack)
    for stack in ("secret", "locked"):
        assert "git-crypt" in failure(daemon, stack)
    lfs_pointer(b"pixels", server.large_files)
    for stack in ("lists", "reads", "packs"):
        daemon.reaches(stack, "synced")
