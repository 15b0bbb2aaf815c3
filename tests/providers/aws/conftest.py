"""A stack that the built-in provider serves, on moto behind a front that can misbehave."""

import copy
import json
import signal
import subprocess
from zipfile import ZipFile

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec import structs

from reconciler.providers.aws import client, creations, pacing, reading, writing
from tests.rigs.aws_front import HANG_UP, fronting
from tests.rigs.command import PROGRAM, TIME_LIMIT
from tests.rigs.engine import Lab
from tests.rigs.moto import Moto, running_moto
from tests.rigs.plugins import Site, real_plugin


class AwsLab(Lab):
    """It can install nothing, so whatever works here needed no plugin."""

    def __init__(self, root, front):
        self.site = Site(root)
        self.site.environment |= front.environment
        super().__init__(self.site.directory)
        self.stack = structs.replace(self.stack, environment=self.site.environment)
        self.restart()

    def restart(self):
        self.close()
        self.host = type(self.host)(self.stack.cache_directory)
        self.engine = self.cold_engine()

    @property
    def state(self):
        """The attributes of each object, by address."""
        objects = self.engine.store().read().state.objects
        return {str(key): stored.attributes for key, stored in objects.items()}

    def drift(self):
        return {str(change.key) for change in self.plan().drift}

    def run_until_killed(self, front, action, *arguments):
        """Runs the command, and kills it when AWS has carried out the action and not answered."""

        def kill(call):
            call.forward()
            process.kill()
            return HANG_UP

        front.on(action, kill, times=1)
        command, environment = [PROGRAM, *arguments], self.site.environment
        process = subprocess.Popen(command, cwd=self.path, env=environment)
        assert process.wait(TIME_LIMIT) == -signal.SIGKILL

    def tofu_agrees(self):
        """Plans in the same directory, on the same state.

        An override spares OpenTofu an `init`, whose lock file would hand the stack to the plugin.
        """
        settings = self.site.root / "override.tofurc"
        override = f'"hashicorp/aws" = "{real_plugin("aws").parent}"'
        settings.write_text(f"provider_installation {{\n dev_overrides {{\n {override}\n }}\n}}\n")
        peer = copy.copy(self.site)
        peer.environment = self.site.environment | {"TF_CLI_CONFIG_FILE": str(settings)}
        peer.tofu("plan", "-detailed-exitcode", "-no-color", f"-out={self.site.root / 'plan'}")

    def tofu_saw(self):
        """The attributes of each object as the real provider read them, in the last plan."""
        with ZipFile(self.site.root / "plan") as saved:
            resources = json.loads(saved.read("tfstate"))["resources"]
        return {
            f"{'data.' * (each['mode'] == 'data')}{each['type']}.{each['name']}": instance
            for each in resources
            for instance in each["instances"]
        }


@pytest.fixture(scope="session")
def bare_moto():
    """Without its catalog of images, which takes seconds to load after each reset."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        with running_moto() as server:
            patch.undo()
            yield server


@pytest.fixture
def moto(bare_moto):
    bare_moto.reset()
    return bare_moto


@pytest.fixture
def ec2(moto):
    """Somebody else's client, with a front of its own so that its calls are not counted."""
    with fronting(moto) as other:
        yield Moto(other.port).client("ec2")


@pytest.fixture
def front(moto):
    with fronting(moto) as running:
        yield running


@pytest.fixture
def lab(tmp_path, front, monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_PAUSE", 0.002)
    monkeypatch.setattr(client, "FOREIGN_LAG_SECONDS", 0)
    monkeypatch.setattr(creations, "APPEARANCE_SECONDS", 0)
    monkeypatch.setattr(reading, "NOT_FOUND_SECONDS", 0)
    monkeypatch.setattr(writing, "CONVERGENCE_SECONDS", 0)
    made = AwsLab(tmp_path, front)
    yield made
    made.close()


@pytest.fixture
def ami(ec2):
    return ec2.register_image(Name="base-1", RootDeviceName="/dev/sda1")["ImageId"]


@pytest.fixture
def new_key():
    def make():
        key = Ed25519PrivateKey.generate().public_key()
        return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()

    return make
