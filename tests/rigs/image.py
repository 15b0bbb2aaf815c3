"""Builds the Dockerfile with buildah, and runs the result in namespaces of its own.

No registry or container engine is needed. debootstrap makes the base, from the Debian release that
the Dockerfile names. `buildah run` has no process namespace or read-only root, so a container is
put together here: the image's entry point as process 1, with its user and environment, no
capabilities, and a network with nothing but loopback.
"""

import ast
import configparser
import json
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from tests.rigs.daemon import PATIENCE, eventually
from tests.rigs.programs import require

ROOT = Path(__file__).parents[2]
DATA = "/var/lib/reconciler"
_NAMESPACES = ("--mount", "--pid", "--net", "--ipc")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout.strip()


def debian_base():
    """A folder with a minimal Debian, kept between runs."""
    release = re.search(r"^ARG BASE=debian:(\w+)", (ROOT / "Dockerfile").read_text(), re.M)[1]
    base = user_cache_path("reconciler-tests", ensure_exists=True) / release
    if not base.exists():
        with tempfile.TemporaryDirectory(dir=base.parent) as scratch:
            draft = Path(scratch, "root")
            # These trees are thrown away, and syncing each of their files takes half of the time.
            (draft / "etc/dpkg/dpkg.cfg.d").mkdir(parents=True)
            (draft / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
            debootstrap = [require("debootstrap"), "--variant=minbase", release, draft, *_mirror()]
            call("unshare", "--mount", *debootstrap)
            for folder in ("var/cache/apt/archives", "var/lib/apt/lists"):
                shutil.rmtree(draft / folder)
            draft.rename(base)
    return base


def _mirror():
    """This machine's Debian mirror, if it has one."""
    if not shutil.which("apt-get"):
        return []
    return call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[:1]


def _machine_settings(folder):
    """Mounts that let the build reach packages the way this machine does. No layer keeps them."""
    listing = call(sys.executable, "-m", "pip", "config", "list").splitlines()
    settings = {
        name.rpartition(".")[2]: ast.literal_eval(value)
        for name, _, value in (line.partition("=") for line in listing)
    }
    pip = configparser.ConfigParser(interpolation=None)
    pip["global"] = {k: settings[k] for k in ("index-url", "proxy", "timeout") if k in settings}
    mounts = {folder / "pip.conf": "/etc/pip.conf"}
    if authorities := settings.get("cert") or ssl.get_default_verify_paths().cafile:
        pip["global"]["cert"] = mounts[authorities] = "/run/authorities.pem"
    with open(folder / "pip.conf", "w") as file:
        pip.write(file)
    apt = call("apt-config", "dump", "Acquire").splitlines() if shutil.which("apt-config") else []
    wanted = [line for line in apt if re.match(r"Acquire::(Check-|https?::Proxy)", line)]
    (folder / "apt.conf").write_text("\n".join([*wanted, ""]))
    mounts[folder / "apt.conf"] = "/etc/apt/apt.conf"
    return [f"--volume={source}:{target}:ro" for source, target in mounts.items()]


class Image:
    def __init__(self, folder):
        self.folder = folder
        self._buildah = [require("buildah"), "--storage-driver=vfs", f"--root={folder}/store"]
        self._buildah.append(f"--runroot={folder}/run")

    def buildah(self, *arguments):
        return call(*self._buildah, *arguments, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})

    def build(self):
        empty = self.buildah("from", "scratch")
        call("cp", "--archive", f"{debian_base()}/.", self.buildah("mount", empty))
        self.buildah("commit", "--rm", empty, "localhost/base")
        # The OCI format has no place for a health check.
        flags = ["--format=docker", "--pull-never", "--build-arg=BASE=localhost/base"]
        self.buildah("build", *flags, *_machine_settings(self.folder), "--tag=reconciler", ROOT)
        self.config = json.loads(self.buildah("inspect", "reconciler"))["Docker"]["config"]
        self.root = Path(self.buildah("mount", self.buildah("from", "--pull-never", "reconciler")))


class Container:
    """`mounts` maps a place inside to a folder, to a folder and "ro", or to "tmpfs"."""

    def __init__(
        self, image, log, arguments, *, mounts, user=None, env=None, entry=None, read_only=True
    ):
        self.image = image
        self._log = log
        config = image.config
        uid, gid = (user or config["User"]).split(":")
        self._as_user = [
            *("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs"),
            *("env", "--ignore-environment", "--chdir", config["WorkingDir"], *config["Env"]),
            *(f"{name}={value}" for name, value in (env or {}).items()),
        ]
        main = [*(config["Entrypoint"] if entry is None else entry), *(arguments or config["Cmd"])]
        steps = [
            [require("ip"), "link", "set", "lo", "up"],
            *_mounting(image.root, mounts, read_only),
            ["exec", require("chroot"), image.root, *self._as_user, *main],
        ]
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        with open(log, "wb") as output:
            self._process = subprocess.Popen(
                ["unshare", *_NAMESPACES, "--fork", "sh", "-ec", script],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def _init(self):
        return int(eventually(lambda: call("ps", "-o", "pid=", "--ppid", self._process.pid)))

    def started(self):
        self.wait(lambda: '"started"' in self.log)
        return self

    def execute(self, *command):
        init = self._init
        self.wait(lambda: self.image.root.samefile(f"/proc/{init}/root"))
        enter = ["nsenter", f"--target={init}", *_NAMESPACES, "--root", "--wd"]
        return subprocess.run(
            [*enter, *self._as_user, *command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def shell(self, script):
        done = self.execute("bash", "-euo", "pipefail", "-c", script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def health(self):
        """The exit code of the image's health check."""
        kind, script = self.image.config["Healthcheck"]["Test"]
        assert kind == "CMD-SHELL"
        return self.execute("/bin/sh", "-c", script).returncode

    def wait(self, condition):
        def while_alive():
            if self._process.poll() is not None:
                pytest.fail(f"the container ended with {self._process.returncode}:\n{self.log}")
            return condition()

        return eventually(while_alive, lambda: self.log)

    def signal(self, number):
        os.kill(self._init, number)

    def exit_code(self):
        return self._process.wait(PATIENCE * 2)

    def close(self):
        if self._process.poll() is None:
            self.signal(signal.SIGKILL)
            self.exit_code()


def _mounting(root, mounts, read_only):
    """Commands for the container's own mount namespace."""
    yield ["mount", "--bind", root, root]
    for place, source in {"/proc": "proc", "/dev": "tmpfs", "/tmp": "tmpfs", **mounts}.items():
        source, access = source if isinstance(source, tuple) else (source, "rw")
        how = ["--bind"] if isinstance(source, Path) else ["--types", source]
        yield ["mkdir", "--parents", f"{root}{place}"]
        yield ["mount", *how, "--options", access, source, f"{root}{place}"]
    yield ["cp", "--archive", "/dev/null", "/dev/urandom", "/dev/fd", root / "dev"]
    if read_only:
        yield ["mount", "--options", "remount,bind,ro", root]


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root, to build an image")
    built = Image(tmp_path_factory.mktemp("image"))
    # vfs copies the whole tree for each layer, and on a disk deleting those takes minutes.
    call("mount", "--types", "tmpfs", "--options", "mode=700", "image", built.folder)
    try:
        built.build()
        yield built
    finally:
        call("umount", "--lazy", built.folder)


@pytest.fixture
def volume(image, tmp_path):
    """As Docker makes a named volume: with the owner and mode of the folder that it covers."""
    call("cp", "--archive", f"{image.root}{DATA}", tmp_path / "volume")
    return tmp_path / "volume"


@pytest.fixture
def start(image, tmp_path):
    containers = []

    def start(*arguments, **options):
        log = tmp_path / f"container-{len(containers)}.log"
        containers.append(Container(image, log, arguments, **options))
        return containers[-1]

    yield start
    for container in containers:
        container.close()
        assert "Traceback" not in container.log, container.log
