"""How old a folder is, by the history of a real repository."""

from datetime import UTC, datetime, timedelta

from tests.rigs.git import Repository

LONG_AGO = "2020-03-01T12:00:00Z"


def module(name):
    return {f"{name}/main.tf": f'resource "terraform_data" "{name}" {{}}\n'}


def old_folders(source, folders, first=None):
    revision, yesterday = source.fetch(), datetime.now(UTC) - timedelta(days=1)
    return [f for f in folders if source.predates(f, revision, first or revision.id, yesterday)]


def test_a_folder_is_as_old_as_its_first_configuration_file(repo, git_source):
    with repo.dated(LONG_AGO):
        repo.commit(module("edited") | module("rewritten") | {"documented/README": "Soon."})
    repo.commit({"edited/more.tf": "", "rewritten/main.tf": None, "rewritten/all.tf.json": "{}"})
    repo.commit(module("fresh") | module("documented") | {"main.tf": ""})
    folders = [".", "documented", "edited", "fresh", "rewritten"]
    assert old_folders(git_source(), folders) == ["edited", "rewritten"]


def test_a_folder_that_came_after_the_first_read_is_new_whatever_its_date(repo, git_source):
    with repo.dated(LONG_AGO):
        first = repo.commit(module("early") | module("moved"))
        repo.commit(module("late"))
    repo.git("mv", "moved", "elsewhere")
    repo.commit()
    folders = ["early", "elsewhere", "late"]
    assert old_folders(git_source(), folders, first) == ["early", "elsewhere"]


def test_a_rebase_a_merge_and_a_move_do_not_make_a_folder_young(repo, git_source):
    repo.commit(module("rebased"), options=["--date", LONG_AGO])
    repo.git("switch", "--quiet", "--orphan", "side")
    with repo.dated(LONG_AGO):
        repo.commit(module("merged") | module("before"))
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--allow-unrelated-histories", "side", "--message", "Merge")
    repo.git("mv", "before", "after")
    repo.commit(module("fresh"))
    folders = ["after", "fresh", "merged", "rebased"]
    assert old_folders(git_source(), folders) == ["after", "merged", "rebased"]


def test_a_folder_is_old_where_history_is_missing(repo, git_source, tmp_path):
    repo.commit(module("unknown"))
    repo.commit()
    repo.git("clone", "--quiet", "--depth", "1", repo.url, str(tmp_path / "shallow"))
    assert old_folders(git_source(), ["unknown"]) == []
    shallow = git_source("other", url=str(tmp_path / "shallow"))
    assert old_folders(shallow, ["unknown"]) == ["unknown"]

    rewritten = Repository(tmp_path / "rewritten")
    with rewritten.dated(LONG_AGO):
        rewritten.commit(module("old"))
    rewritten.commit(module("fresh"))
    source = git_source("third", url=rewritten.url)
    assert old_folders(source, ["fresh", "old"], first="1" * 40) == ["old"]


def test_many_folders_share_a_few_calls_of_git(repo, git_source, tmp_path, monkeypatch):
    names = [f"s{number}" for number in range(60)]
    with repo.dated(LONG_AGO):
        repo.commit({path: text for name in names[:30] for path, text in module(name).items()})
    repo.commit({path: text for name in names[30:] for path, text in module(name).items()})
    source = git_source()
    source.fetch()
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    assert old_folders(source, names) == names[:30]
    assert 0 < (tmp_path / "trace").read_text().count("built-in: git") < 15
