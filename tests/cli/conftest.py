import pytest

from tests.rigs.command import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
