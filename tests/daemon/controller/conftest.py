from tests.rigs.controller import world  # noqa: F401
