from contextlib import closing

import pytest

from reconciler.sources.base import GitSettings, SourceError
from reconciler.sources.catalog import open_source
from tests.rigs.git import Repository


@pytest.fixture
def infra(tmp_path):
    return Repository(tmp_path / "infra")


def commit(infra, name, files, message="Change"):
    return infra.commit(files, message, [f"--author={name} <{name}@acme.example>"])


def authors(url, home, since="", own="app", inputs=(), committers=False):
    with closing(open_source(GitSettings(url=url), home, {})) as source:
        found = source.authors(since, source.fetch(), own, inputs)
    return {one.email.partition("@")[0] for one in found if one.is_committer == committers}


def test_changes_to_the_inputs_count_with_their_co_authors_and_no_mailmap(infra, tmp_path):
    applied = commit(infra, "old", {"app/main.tf": "", "app/gone.tf": "# moves away"})
    commit(infra, "ana", {"modules/db/a.tf": ""}, "Work\n\nco-authored-by: Cy <cy@acme.example>")
    commit(infra, "bo", {"app/gone.tf": None, "attic/gone.tf": "# moves away"})
    commit(infra, "sibling", {"modules/cache/a.tf": ""})
    commit(infra, "unrelated", {".mailmap": "<nobody@acme.example> <bo@acme.example>"})
    found = authors(infra.url, tmp_path / "home", applied, inputs=("modules/db",))
    assert found == {"ana", "bo", "cy"}


@pytest.mark.parametrize(
    ("how", "merger"),
    [
        ("merge", set()),
        ("squash", set()),
        ("rebase", set()),
        ("merge with an edit", {"author"}),
        ("merge that discards", {"author"}),
    ],
)
def test_whoever_merges_is_an_author_only_of_what_the_merge_adds(infra, tmp_path, how, merger):
    commit(infra, "old", {"app/main.tf": "a\n\n\n\nz\n"})
    infra.git("branch", "side")
    commit(infra, "old", {"app/main.tf": "A\n\n\n\nz\n"})
    applied = commit(infra, "old", {"README.md": ""})
    infra.git("switch", "side")
    commit(infra, "ana", {"app/main.tf": "a\n\n\n\nZ\n"})
    if how == "rebase":
        infra.git("rebase", "main")
    if how == "merge that discards":
        infra.git("merge", "--strategy=ours", "--no-edit", "main~1")
    infra.git("switch", "main")
    infra.git("merge", "--squash" if how == "squash" else "--no-ff", "--no-commit", "side")
    if how == "merge with an edit":
        infra.commit({"app/extra.tf": ""})
    elif how == "squash":
        commit(infra, "ana", {})
    else:
        infra.commit({})
    assert authors(infra.url, tmp_path / "home", applied) == {"ana", *merger}


def test_a_committer_counts_unless_it_is_the_forge(infra, tmp_path):
    applied = commit(infra, "old", {"app/main.tf": ""})
    for committer, path in (("bo", "app/a.tf"), ("noreply", "app/b.tf"), ("cy", "web/a.tf")):
        infra.environment["GIT_COMMITTER_EMAIL"] = f"{committer}@acme.example"
        commit(infra, "ana", {path: ""})
    assert authors(infra.url, tmp_path / "home", applied, committers=True) == {"bo"}


def test_moving_a_submodule_changes_the_inputs_inside_it(infra, tmp_path):
    library = Repository(tmp_path / "library")
    library.commit({"db/main.tf": ""})
    infra.git("submodule", "add", library.url, "library")
    applied = commit(infra, "old", {"app/main.tf": ""})
    library.commit({"db/main.tf": "# edited"})
    infra.git("submodule", "update", "--remote")
    commit(infra, "ana", {})
    assert authors(infra.url, tmp_path / "home", applied, inputs=("library/db",)) == {"ana"}


@pytest.mark.parametrize("since", ["", "f" * 40])
def test_without_a_start_the_inputs_count_since_the_stack_appeared(infra, tmp_path, since):
    commit(infra, "old", {"modules/db/main.tf": ""})
    commit(infra, "ana", {"app/main.tf": ""})
    commit(infra, "bo", {"modules/db/main.tf": "# edited"})
    commit(infra, "cy", {"elsewhere/main.tf": ""})
    home = tmp_path / "home"
    assert authors(infra.url, home, since, inputs=("modules/*/main.tf",)) == {"ana", "bo"}
    assert authors(infra.url, home, since, own=".") == {"old", "ana", "bo", "cy"}


def test_a_shallow_clone_cannot_tell(infra, tmp_path):
    commit(infra, "ana", {"app/main.tf": ""})
    commit(infra, "bo", {"app/more.tf": ""})
    infra.git("clone", "--depth=1", infra.url, str(tmp_path / "shallow"))
    with pytest.raises(SourceError, match="shallow"):
        authors((tmp_path / "shallow").as_uri(), tmp_path / "home")
