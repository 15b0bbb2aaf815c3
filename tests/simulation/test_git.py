"""The stand-in for git gives the product the same answers as real git."""

import random
import zlib
from contextlib import closing
from datetime import UTC, datetime

import pytest

from reconciler.sources.base import GitSettings
from reconciler.sources.git import source
from tests.rigs.git import Repository as RealRepository
from tests.simulation.checking.ledger import TRAILER
from tests.simulation.git import Cache, Repository
from tests.simulation.kernel import EPOCH
from tests.simulation.monorepo import Block, Tree

HOUR = 3600


def pushes(chance, repository):
    """Commits on any earlier one, merges and rebases, with trailers and renamed folders."""
    commits = []
    for number in range(12):
        parents = chance.sample(commits[-4:], min(len(commits), chance.choice((1, 1, 2))))
        blocks = {"db": Block("db", image="link", size=str(number))}
        tree = Tree().with_folder("dev", name=f"dev{number // 5}", blocks=blocks)
        time, text = EPOCH + number * HOUR, f"{TRAILER}dev*:cloud_database.db{number % 4}"
        message, authored = f"Change {number}\n\n{text * chance.randint(0, 1)}".strip(), None
        if commits and chance.random() < 0.25:
            message, authored = commits[-1].message.strip(), commits[-1].authored
        commits.append(repository.commit(tree.files(None), parents, message, time, authored))
        yield commits[-1]
    yield from chance.sample(commits, 3)


def mirror(repository, real):
    for name, (kind, content) in repository.objects.items():
        path = real.path / ".git/objects" / name[:2] / name[2:]
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(b"%s %d\0%s" % (kind.encode(), len(content), content)))
    real.git("update-ref", "refs/heads/main", repository.tip.id)


def answers(opened, earlier, folder, moment):
    revision = opened.fetch()
    starts = [None, "0" * 40, *earlier[-3:]]
    return (
        (revision.id, revision.tree, revision.author, revision.subject, revision.time),
        [set(opened.trailers(since, revision)) for since in starts],
        [opened.predates(folder, revision, first, moment) for first in earlier[:1] + earlier[-1:]],
        {(one.name, one.email) for one in opened.authors("", revision, folder, (".",))},
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_stand_in_answers_as_git_does(seed, tmp_path, monkeypatch):
    chance, repository, real = random.Random(seed), Repository(), RealRepository(tmp_path / "real")
    settings = GitSettings(url=real.url)
    with_git = source.GitSource(settings, tmp_path / "with-git", real.environment)
    monkeypatch.setattr(source, "GitCache", lambda home, *_: Cache(home, repository))
    in_memory = source.GitSource(settings, tmp_path / "in-memory", {})
    earlier, trailers = [], set()
    with closing(with_git):
        for commit in pushes(chance, repository):
            repository.tip = commit
            mirror(repository, real)
            folder = next(path for path in commit.files if path.startswith("dev/"))[:5]
            moment = datetime.fromtimestamp(EPOCH + chance.randint(-1, 12) * HOUR + 60, UTC)
            expected = answers(with_git, earlier, folder, moment)
            assert answers(in_memory, earlier, folder, moment) == expected
            earlier.append(commit.id)
            trailers.update(*expected[1])
    assert trailers
