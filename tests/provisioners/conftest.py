import os
import threading

import pytest

from reconciler.language.convert import convert
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import from_plain
from reconciler.provisioners.base import Invocation, ProvisionerSession
from reconciler.provisioners.catalog import provisioner
from reconciler.provisioners.connection import CONNECTION_SCHEMA
from tests.rigs.ssh import Sshd


def block(schema, arguments):
    return convert(from_plain({**dict.fromkeys(schema.attributes), **arguments}), schema.type)


class Box:
    """One object, whose provisioners a test runs as the engine would."""

    def __init__(self, directory):
        directory.mkdir()
        self.directory = directory
        self.output, self.progress = [], []
        self.on_output = self.on_progress = lambda line: None
        environment = {"PATH": os.environ["PATH"]}
        self.session = ProvisionerSession(directory, environment, 120, threading.Event(), {})

    def run(self, name, connection=None, **arguments):
        """Gives the lines of output."""
        chosen = provisioner(name)
        start = len(self.output)
        invocation = Invocation(
            block(chosen.schema, arguments),
            connection and block(CONNECTION_SCHEMA, connection),
            lambda line: (self.output.append(line), self.on_output(line)),
            lambda line: (self.progress.append(line), self.on_progress(line)),
        )
        chosen.run(invocation, self.session)
        return self.output[start:]

    def fails(self, name, connection=None, **arguments):
        """Gives the text of the error."""
        with pytest.raises(DiagnosticError) as caught:
            self.run(name, connection, **arguments)
        return str(caught.value)

    def hang_up(self):
        self.session.cleanup.close()


@pytest.fixture
def box(tmp_path):
    made = Box(tmp_path / "stack")
    yield made
    made.hang_up()


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def far(tmp_path):
    """A directory that stands for the other machine."""
    (tmp_path / "far").mkdir()
    return tmp_path / "far"
