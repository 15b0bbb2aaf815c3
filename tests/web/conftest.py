"""One daemon for all of these tests. A test that changes a stack makes one of its own."""

from itertools import count

import httpx
import pytest

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository
from tests.rigs.stacks import job


class Site:
    """Stacks whose folder is under `held/` need an approval for every change."""

    reader, operator, hook_secret = "a-reader's-long-token", "an-operator's-token", "hook-secret"

    def __init__(self, folder):
        self.daemon, self.repository = Daemon(folder), Repository(folder / "git" / "infra")
        self.numbers = count()
        self.http = httpx.Client(trust_env=False, timeout=30)
        self.daemon.env |= {"READER": self.reader, "ROBIN": self.operator, "HOOK": self.hook_secret}
        source = {"git": self.repository.url, "webhook_secret": {"env": "HOOK"}, "poll": "1h"}
        stack = {"source": "infra", "drift": {"interval": "0"}}
        self.settings = {
            "sources": {"infra": source, "busy": source, "mute": {"git": self.repository.url}},
            "stacks": [
                {**stack, "name": "{dir}", "discover": "auto/*", "retry": {"attempts": 1}},
                {
                    **stack,
                    "name": "held-{dir}",
                    "discover": "held/*",
                    "policy": {"mode": "approve"},
                },
            ],
            "tokens": {
                "reader": {"secret": {"env": "READER"}},
                "robin": {"secret": {"env": "ROBIN"}, "role": "operator"},
            },
        }

    def start(self):
        self.repository.commit({"auto/calm/main.tf": job("calm")})
        self.daemon.configure(**self.settings)
        self.daemon.start(poll=None, drift=None).reaches("calm", "synced")
        self.url = self.http.base_url = self.daemon.url

    def push(self, folder, text, status, message="Change"):
        commit = self.repository.commit({f"{folder}/main.tf": text}, message)
        signed = {"X-Gitlab-Token": self.hook_secret}
        assert self.http.post("/webhooks/infra", headers=signed).status_code == 202
        name = folder.removeprefix("auto/").replace("/", "-")
        self.daemon.reaches(name, status, commit)
        return name

    def held(self):
        return self.push(f"held/{next(self.numbers)}", job("work"), "held")

    def summary(self, name):
        return self.daemon.api(f"stacks/{name}")["summary"]

    def call(self, method, path, token, **options):
        return self.http.request(
            method, path, headers={"Authorization": f"Bearer {token}"}, **options
        )


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        site.start()
        yield site
    finally:
        site.http.close()
        site.daemon.close()
    log = site.daemon.log
    assert "Traceback" not in log, log
    assert not any(secret in log for secret in (site.daemon.token, site.operator, site.hook_secret))
