"""Runs the installed command, as a user would."""

import json
import os
import pty
import select
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

from tests.rigs.forking import fork_servers

PROGRAM = str(Path(sysconfig.get_path("scripts")) / "reconciler")
TIME_LIMIT = 120
_NOT_INHERITED = ("TF_VAR_", "TF_CLI_ARGS", "TF_WORKSPACE", "TF_DATA_DIR", "TF_INPUT", "NO_COLOR")


def environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    return {**inherited, **(extra or {})}


def reconciler(*arguments, cwd=None, env=None, stdin="", code=0):
    """Runs to the end. Fails on a traceback, and on an exit code other than `code`, if given."""
    command = [PROGRAM, *map(str, arguments)]
    options = {"cwd": cwd, "env": environment(env), "input": stdin, "timeout": TIME_LIMIT}
    if fork_servers.can_start(options["env"]):
        done = fork_servers.run(command, **options)
    else:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    said = done.stdout + done.stderr
    assert "Traceback" not in said, said
    assert code in (None, done.returncode), f"exit code {done.returncode}:\n{said}"
    return done


def launch(command, cwd, env, log):
    """Starts the command with no input, and adds all its output to the file `log`."""
    with open(os.devnull) as nothing, open(log, "ab") as output:
        if fork_servers.can_start(env):
            streams = nothing.fileno(), output.fileno(), output.fileno()
            return fork_servers.start(command, cwd, env, streams)
        streams = {"stdin": nothing, "stdout": output, "stderr": output}
        return subprocess.Popen(command, cwd=cwd, env=env, **streams)


class Project:
    """A root module in a temporary folder, with a cache of its own beside it."""

    def __init__(self, folder):
        self.path = folder / "root"
        self.path.mkdir()
        self.env = {"RECONCILER_CACHE_DIR": str(folder / "cache"), "TERM": "xterm"}

    def write(self, text, name="main.tf"):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text, "utf-8")

    def run(self, *arguments, env=None, **settings):
        return reconciler(*arguments, cwd=self.path, env=self.env | (env or {}), **settings)

    def json(self, *arguments):
        return json.loads(self.run(*arguments).stdout)

    def apply(self, text=None, *arguments):
        if text is not None:
            self.write(text)
        return self.run("apply", "-auto-approve", *arguments)

    @contextmanager
    def on_terminal(self, *arguments, env=None):
        ours, theirs = pty.openpty()
        with subprocess.Popen(
            [PROGRAM, *arguments],
            cwd=self.path,
            env=environment(self.env | (env or {})),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        ) as process:
            os.close(theirs)
            try:
                yield Dialogue(process, ours)
            finally:
                process.kill()
                os.close(ours)


class Dialogue:
    """A running command on a pseudo-terminal."""

    def __init__(self, process, descriptor):
        self.process = process
        self._descriptor = descriptor
        self._seen = b""
        self._matched = 0

    @property
    def screen(self):
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, text):
        deadline = time.monotonic() + TIME_LIMIT
        while (at := self.screen.find(text, self._matched)) < 0:
            assert self._read(deadline), f"never said {text!r}:\n{self.screen}"
        self._matched = at + len(text)

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    def finish(self):
        """The exit code."""
        deadline = time.monotonic() + TIME_LIMIT
        while self._read(deadline):
            pass
        assert "Traceback" not in self.screen, self.screen
        return self.process.wait(TIME_LIMIT)

    def _read(self, deadline):
        if not select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        try:
            chunk = os.read(self._descriptor, 65536)
        except OSError:  # Linux's way to say that the other side has closed.
            return False
        self._seen += chunk
        return bool(chunk)
