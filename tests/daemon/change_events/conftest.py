from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.replicas import cluster  # noqa: F401
