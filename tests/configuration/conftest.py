from tests.rigs.module_folder import folder
from tests.rigs.module_server import server
from tests.rigs.moto import aws, moto_server

__all__ = ["aws", "folder", "moto_server", "server"]
