import pytest

from tests.rigs.engine import Lab


@pytest.fixture
def lab(tmp_path):
    made = Lab(tmp_path / "stack")
    yield made
    made.close()
