from tests.rigs.daemon import daemon, repository  # noqa: F401
