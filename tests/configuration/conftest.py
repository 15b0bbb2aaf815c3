from tests.rigs.module_folder import folder
from tests.rigs.module_server import server

__all__ = ["folder", "server"]
