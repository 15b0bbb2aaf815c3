"""A server for the `http` backend that answers as GitLab's API for states does.

Like GitLab, it answers a refused lock with the holder's ID but with the caller's own `Info`.
"""

import base64
import json
import threading
from contextlib import closing

import pytest

from tests.rigs.front import Front

USER, PASSWORD = "ci", "the-access-token"


class GitLabStates(Front):
    def __init__(self, authority):
        super().__init__(self._answer, authority)
        self.state, self.lock, self._turn = b"", None, threading.Lock()
        address = f"{self.tls_url}/api/v4/projects/1/terraform/state/app"
        self.settings = {
            "address": address,
            "lock_address": f"{address}/lock",
            "unlock_address": f"{address}/lock",
            "lock_method": "POST",
            "unlock_method": "DELETE",
            "username": USER,
            "password": PASSWORD,
        }

    def _answer(self, request):
        secret = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {secret}":
            return 401, {"message": "401 Unauthorized"}
        with self._turn:
            if request.path.endswith("/lock"):
                return self._locking(request.method, json.loads(request.body))
            if request.method == "GET":
                return (200, self.state) if self.state else (404, {"message": "404 Not Found"})
            if self.lock and request.query.get("ID") != self.lock["ID"]:
                return 409, {"message": "The state is locked"}
            self.state = request.body
            return 200, b""

    def _locking(self, method, info):
        if method == "DELETE":
            if self.lock and info["ID"] not in ("", self.lock["ID"]):
                return 409, b""
            self.lock = None
            return 200, b""
        status, self.lock = 409 if self.lock else 200, self.lock or info
        return status, info | {name: self.lock[name] for name in ("ID", "Who", "Created")}


@pytest.fixture
def gitlab(authority):
    with closing(GitLabStates(authority)) as server:
        yield server
