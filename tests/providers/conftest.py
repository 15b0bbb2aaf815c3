import pytest

from reconciler.providers.host import ProviderHost
from tests.rigs.plugins import Site


@pytest.fixture
def host(tmp_path):
    host = ProviderHost(tmp_path / "cache")
    yield host
    host.close()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
