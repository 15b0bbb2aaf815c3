from tests.rigs.postgres import postgres  # noqa: F401
