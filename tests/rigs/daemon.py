"""Runs the installed daemon, and looks at it from outside: its API, metrics, log and files."""

import json
import signal
import time
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.rigs.command import PROGRAM, environment, launch, reconciler
from tests.rigs.git import ISOLATED, Repository
from tests.rigs.processes import children, is_running

PATIENCE = 90


def eventually(condition, explain=lambda: ""):
    """The first true result. An assertion that fails counts as not yet."""
    started = time.monotonic()
    while True:
        try:
            if result := condition():
                return result
            problem = f"last result: {result!r}"
        except (AssertionError, FileNotFoundError) as failure:
            problem = repr(failure)
        waited = time.monotonic() - started
        assert waited < PATIENCE, f"it never happened ({problem})\n{explain()}"
        # On a busy machine, frequent looks would take time from what is being waited for.
        time.sleep(min(max(0.05, waited / 20), 0.2))


class Daemon:
    """Provisioners find `self.out` in `$OUT`, and configurations in `var.out`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.out = self.folder / "out"
        self.out.mkdir()
        self.config = self.folder / "reconciler.yaml"
        self.env = {**ISOLATED, "OUT": str(self.out), "TF_VAR_out": str(self.out)}
        self.process = None
        self.url = ""
        self._log = self.folder / "daemon.log"
        self._log.touch()
        self._client = httpx.Client(trust_env=False, timeout=PATIENCE)

    def configure(self, **settings):
        draft = self.config.with_suffix(".new")
        draft.write_text(yaml.safe_dump(settings, sort_keys=False))
        draft.replace(self.config)

    def start(self, *arguments, poll="100ms", drift="300ms", listen="127.0.0.1:0"):
        """Without arguments, on the settings from `configure`. None leaves a flag out."""
        flags = ["--listen", listen, "--data-dir", self.data]
        flags += ["--poll", poll] if poll else []
        flags += ["--drift-interval", drift] if drift else []
        starts = len(self.events("started"))
        command = [PROGRAM, "run", *map(str, [*(arguments or ["--config", self.config]), *flags])]
        self.process = launch(command, self.folder, environment(self.env), self._log)
        self.url = self.wait(lambda: self.events("started")[starts:])[0]["url"]
        self.token = (self.data / "token").read_text().strip()
        self.wait(lambda: self.request("GET", "/readyz").is_success)
        return self

    def once(self, *arguments, code=0):
        arguments = arguments or ["--config", self.config]
        return self.command("run", *arguments, "--once", code=code)

    def command(self, *arguments, code=0, cwd=None):
        env = self.env | {"RECONCILER_DATA_DIR": str(self.data)}
        return reconciler(*arguments, cwd=cwd or self.folder, env=env, code=code)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        workers = self.workers()
        self.process.kill()
        self.process.wait()
        eventually(lambda: not any(map(is_running, workers)))

    def close(self):
        self._client.close()
        if self.process and self.process.poll() is None:
            self.kill()

    def workers(self):
        return children(self.process.pid, "workers.process")

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}", **options.pop("headers", {})}
        return self._client.request(method, self.url + path, headers=headers, **options)

    def api(self, path, method="GET", **options):
        response = self.request(method, f"/api/v1/{path}", **options)
        assert response.is_success, response.text
        return response.json()

    @property
    def log(self):
        return self._log.read_text()

    def events(self, event, **fields):
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line.items() >= {"event": event, **fields}.items()]

    def samples(self, name, **labels):
        text = self.request("GET", "/metrics").text
        lines = [line for line in text.splitlines() if line.startswith(f"reconciler_{name}")]
        return [
            sample
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == f"reconciler_{name}" and sample.labels.items() >= labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the series with those labels. A gauge that has none gives None."""
        samples, is_count = self.samples(name, **labels), name.endswith(("_total", "_changes"))
        return sum(sample.value for sample in samples) if samples or is_count else None

    def status(self, stack):
        samples = self.samples("stack_status", stack=stack)
        return samples[0].labels["status"] if samples else None

    def wait(self, condition):
        def while_alive():
            if self.process.poll() is not None:
                pytest.fail(f"the daemon ended with {self.process.returncode}:\n{self.log}")
            return condition()

        return eventually(while_alive, lambda: self.log)

    def reaches(self, stack, status, revision=None):
        """Waits until the stack has that status, having seen that revision."""
        at = {"revision": revision} if revision else {}

        def has_come():
            seen = not at or self.metric("revision_info", stack=stack, **at)
            return seen and self.status(stack) == status

        self.wait(has_come)

    def checks(self, stack, count=2):
        """Waits for more drift checks, which shows that something does not happen."""
        before = self.metric("runs_total", stack=stack, trigger="timer")
        self.wait(lambda: self.metric("runs_total", stack=stack, trigger="timer") >= before + count)

    def lines(self, name):
        """Of a file in `out`."""
        path = self.out / name
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def daemon(tmp_path):
    rig = Daemon(tmp_path)
    yield rig
    rig.close()
    assert "Traceback" not in rig.log and "nternal fault" not in rig.log, rig.log


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "git" / "infra")
