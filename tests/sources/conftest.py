import os

import pytest

from reconciler.sources.base import DirectorySettings, GitSettings
from reconciler.sources.catalog import open_source
from tests.rigs.git import Repository


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "repo")


@pytest.fixture
def opened(tmp_path):
    sources = []

    def open_(settings, home="home"):
        sources.append(open_source(settings, tmp_path / home, os.environ))
        return sources[-1]

    yield open_
    for source in sources:
        source.close()


@pytest.fixture
def git_source(opened, repo):
    return lambda home="home", **given: opened(GitSettings(**{"url": repo.url, **given}), home)


@pytest.fixture
def directory_source(opened):
    return lambda path, **given: opened(DirectorySettings(path=path, **given))
