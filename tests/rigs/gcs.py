"""Google Cloud Storage on loopback: gcp-storage-emulator, behind a front that does what it omits.

The front enforces conditions on generations. It also issues tokens as Google's endpoints do, and
each token says how it was got.
"""

import re
import threading
from contextlib import closing
from urllib.parse import quote

import httpx
import pytest
from gcp_storage_emulator.server import create_server

from tests.rigs.front import Front
from tests.rigs.programs import free_port


class Gcs(Front):
    def __init__(self, port, authority):
        super().__init__(self._answer, authority)
        self._port, self._turn = port, threading.Lock()
        self._api = httpx.Client(base_url=f"http://127.0.0.1:{port}/storage/v1", verify=False)

    def create_bucket(self, name):
        self._api.post("/b", json={"name": name}).raise_for_status()

    def close(self):
        self._api.close()
        super().close()

    def _answer(self, request):
        if request.path.endswith("/token"):
            how = request.form.get("grant_type", "metadata").rpartition(":")[2]
            return 200, {"access_token": how, "expires_in": 3600, "token_type": "Bearer"}
        if account := re.search(r"/([^/]+):generateAccessToken", request.path):
            return 200, {"accessToken": account[1], "expireTime": "2999-01-01T00:00:00Z"}
        with self._turn:
            return self._storage(request)

    def _storage(self, request):
        query, generation = request.query, None
        if place := re.search(r"/b/([^/]+)/o(?:/(.+))?$", request.path):
            in_body = re.search(rb'"name": ?"([^"]+)"', request.body)
            if name := place[2] or query.get("name") or (in_body and in_body[1].decode()):
                found = self._api.get(f"/b/{place[1]}/o/{quote(name, safe='')}")
                generation = found.json()["generation"] if found.is_success else "0"
        if query.get("ifGenerationMatch", generation) != generation and "upload_id" not in query:
            return 412, {"error": {"code": 412, "message": "conditionNotMet"}}
        if generation and query.get("ifGenerationNotMatch") == generation:
            return 304, b""
        status, body, headers = request.forward(self._port)
        return status, body, headers | ({"x-goog-generation": generation} if generation else {})


@pytest.fixture(scope="session")
def gcs_emulator():
    port = free_port()
    with create_server("127.0.0.1", port, in_memory=True):
        yield port


@pytest.fixture
def gcs_server(gcs_emulator, authority):
    with closing(Gcs(gcs_emulator, authority)) as server:
        yield server
