import json
from contextlib import closing

import pytest

from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.front import Front, authority  # noqa: F401

HELD = {"name": "app", "source": "infra", "policy": {"mode": "approve"}}


@pytest.fixture
def forge(authority, daemon, repository):  # noqa: F811
    def answer(request):
        front.posts.append((request.path.rpartition("/")[2], json.loads(request.body)["state"]))
        return 201, {}

    with closing(Front(answer, authority)) as front:
        front.posts, daemon.env["FORGE_TOKEN"] = [], "a-forge-token"
        wanted = {"forge": "gitlab", "token": {"env": "FORGE_TOKEN"}, "repository": "a/b"}
        source = {"git": repository.url, "ref": "main", "ca_file": str(authority.path)}
        front.sources = {"infra": source | {"commit_status": wanted | {"api_url": front.tls_url}}}
        daemon.configure(sources=front.sources, stacks=[HELD])
        yield front


def test_what_a_forge_missed_is_sent_once_after_a_restart(forge, daemon, repository):  # noqa: F811
    held = repository.commit({"main.tf": 'resource "terraform_data" "a" {}'})
    daemon.once(code=2)
    revert = repository.commit({"main.tf": "# Nothing"})
    forge.intercept = lambda _: (503, {})
    daemon.once()
    forge.intercept = lambda _: None
    daemon.once()
    daemon.once()
    assert forge.posts == [(held, "pending"), (held, "canceled"), (revert, "success")]


def test_a_removed_stack_leaves_nothing_pending(forge, daemon, repository):  # noqa: F811
    held = repository.commit({"main.tf": 'resource "terraform_data" "a" {}', "b/main.tf": "#"})
    daemon.once(code=2)
    daemon.configure(sources=forge.sources, stacks=[{"name": "b", "source": "infra", "path": "b"}])
    daemon.once()
    assert (held, "canceled") in forge.posts
