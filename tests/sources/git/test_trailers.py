import pytest


def allow(glob):
    return f"Remove\n\nReconciler-Allow-Destroy: {glob}\n"


def live(source, since):
    """Each trailer that counts, with the commit that brought it."""
    found = source.trailers(since, source.fetch())
    return {str(one): one.commit for one in found if one.commit and not one.is_rewritten}


def test_trailers_of_all_commits_since(repo, git_source):
    seen = repo.commit({"main.tf": ""}, allow("s:spent.x"))
    first = repo.commit({}, allow('s:a.b["x y"]'))
    tip = repo.commit({}, "Squashed\r\n\r\nreconciler-allow-destroy: s:c.*\r\n\r\n* Another commit")
    source = git_source()
    assert live(source, seen) == {'s:a.b["x y"]': first, "s:c.*": tip}
    assert live(source, tip) == {}
    for unknown in (None, "0" * 40, "--all"):
        assert live(source, unknown) == {"s:c.*": tip}


def test_only_a_single_plain_commit_is_not_looked_up_in_the_log(repo, git_source, monkeypatch):
    seen = repo.commit({"main.tf": ""})
    allowing = repo.commit({}, allow("s:a.b"))
    source = git_source()
    assert live(source, seen) == {"s:a.b": allowing}
    repo.commit({}, "Plain")
    assert live(source, seen) == {"s:a.b": allowing}
    monkeypatch.setattr("reconciler.sources.git.trailers._log", None)
    assert live(source, allowing) == {}


def test_a_squash_by_git_keeps_the_trailers_that_it_indents(repo, git_source):
    seen = repo.commit({"main.tf": ""})
    repo.git("checkout", "-b", "retire")
    repo.commit({"main.tf": "# Gone."}, allow("s:a.b"))
    repo.git("checkout", "-")
    repo.git("merge", "--squash", "retire")
    repo.git("commit", "--no-edit")
    assert live(git_source(), seen) == {"s:a.b": repo.git("rev-parse", "HEAD")}


@pytest.mark.parametrize(
    ("text", "stacks", "addresses"),
    [
        ("prod:aws_db.a", "prod", "aws_db.a"),
        ("prod-* : module.db.*", "prod-*", "module.db.*"),
        ("aws_db.a", "", "aws_db.a"),
        ('aws_db.a["host:5432"]', "", 'aws_db.a["host:5432"]'),
        ('eu:prod:aws_db.a["host:5432"]', "eu:prod", 'aws_db.a["host:5432"]'),
    ],
)
def test_a_trailer_is_split_outside_instance_keys(repo, git_source, text, stacks, addresses):
    repo.commit({"main.tf": ""}, allow(text))
    source = git_source()
    [trailer] = source.trailers(None, source.fetch())
    assert (trailer.stacks, trailer.addresses) == (stacks, addresses)
    assert trailer.names("other", is_whole_source=True) == (not stacks)
    assert not trailer.names("other", is_whole_source=False)


@pytest.mark.parametrize("into", ["main", "topic"])
def test_a_merge_brings_the_trailers_of_its_branch(repo, git_source, into):
    repo.commit({"main.tf": ""})
    repo.git("switch", "--create", "topic")
    repo.commit({}, allow("s:a.b"))
    repo.commit({"topic": ""})
    repo.git("switch", "main")
    seen = repo.commit({"other": ""})
    repo.git("switch", into)
    repo.git("merge", "--no-edit", "topic" if into == "main" else "main")
    merge = repo.git("rev-parse", "HEAD")
    repo.git("checkout", "-B", "main")
    repo.commit({"later": ""})
    assert live(git_source(), seen) == {"s:a.b": merge}


def test_a_rewritten_history_revives_no_trailer(repo, git_source):
    base = repo.commit({"main.tf": "1"}, allow("s:old.x"))
    seen = repo.commit({"main.tf": "2"}, allow("s:spent.x"))
    source = git_source()
    [spent] = source.trailers(base, source.fetch())
    repo.git("reset", "--hard", base)
    assert [(one.id, one.commit) for one in source.trailers(seen, source.fetch())] == [
        (spent.id, "")
    ]
    new = repo.commit({"other": ""}, allow("s:new.x"))
    repo.git("cherry-pick", seen)
    repo.commit({}, allow("s:spent.x"), ["--date=2001-01-01T00:00:00Z"])
    assert live(source, seen) == {"s:new.x": new}
    assert spent.id in [one.id for one in source.trailers(base, source.fetch())]
