"""Stored objects for tests, and one stack's state on each kind of backend."""

import os
import subprocess

import pytest

from reconciler.language.addresses import (
    InstanceAddress,
    Mode,
    ProviderAddress,
    ProviderConfigAddress,
)
from reconciler.language.plain import dumps, from_plain
from reconciler.state.errors import LockedError
from reconciler.state.model import (
    Intent,
    ObjectKey,
    Operation,
    Record,
    RecordedProvisioner,
    Script,
    StoredObject,
    Teardown,
)
from reconciler.state.store import open_store
from tests.rigs.programs import require

PROVIDER = ProviderConfigAddress(ProviderAddress.implied("terraform"))
TEARDOWN = Teardown(
    (RecordedProvisioner("local-exec", (("command", '"./down.sh"'),)),),
    ".",
    "main.tf",
    (Script("down.sh", b"#!/bin/sh\n\xff", 0o755),),
)
RECORD = Record(teardown=TEARDOWN)
KINDS = ("local", "pg", "s3", "dynamodb", "seaweedfs", "gcs", "azurerm", "kubernetes", "http")
"""The names of the fixtures that each give a `Place`."""


def on(*kinds, but=()):
    """Runs a test that takes `place` on these kinds only, or on all but those."""
    chosen = [kind for kind in kinds or KINDS if kind not in but]
    return pytest.mark.parametrize("place", chosen, indirect=True)


def key(name, index=None, deposed=""):
    return ObjectKey(InstanceAddress((), Mode.MANAGED, "terraform_data", name, index), deposed)


def stored(identifier, value=None, **fields):
    """A `terraform_data` that OpenTofu accepts."""
    typed = None if value is None else {"value": value, "type": "string"}
    attributes = {"id": identifier, "input": typed, "output": typed, "triggers_replace": None}
    return StoredObject(provider=PROVIDER, attributes=attributes, **fields)


def creating(name):
    return Intent(key(name), Operation.CREATE, PROVIDER, f"token-{name}")


def ids(snapshot):
    prefix = "terraform_data."
    objects = snapshot.state.objects
    return {str(k).removeprefix(prefix): one.attributes["id"] for k, one in objects.items()}


def save(store, record=None, **objects):
    with store.begin("apply") as transaction:
        for name, one in objects.items():
            transaction.put(key(name), one, one and record)
        return transaction.commit()


def holder(store):
    """Who a refused lock names, which is all that the `http` backend can tell."""
    with pytest.raises(LockedError) as caught:
        store.begin("apply")
    return caught.value.holder


class Place:
    """A folder and its backend. `machine` picks the private directory, and so the journal."""

    def __init__(self, directory, kind=None, settings=None, environment=None):
        self.directory, self.kind = directory, kind
        self.settings, self.environment = settings or {}, environment or {}
        self._stores = []
        directory.mkdir(exist_ok=True)

    def arguments(self, machine="here", **settings):
        values = {name: from_plain(v) for name, v in (self.settings | settings).items()}
        return {
            "kind": self.kind,
            "settings": values,
            "directory": self.directory,
            "private_directory": self.directory.parent / f"{self.directory.name}-{machine}",
            "environment": self.environment,
        }

    def open(self, machine="here", settings=None, **more):
        self._stores.append(open_store(**self.arguments(machine, **settings or {}), **more))
        return self._stores[-1]

    def close(self):
        for store in self._stores:
            store.close()

    def configure(self, text=""):
        """Writes the configuration for OpenTofu, with this backend, and initialises it."""
        (self.directory / "main.tf").write_text(text)
        if self.kind:
            block = {"terraform": {"backend": {self.kind: self.settings}}}
            (self.directory / "backend.tf.json").write_bytes(dumps(block))
            self.tofu("init")

    def start_tofu(self, *arguments):
        return subprocess.Popen(
            [require("tofu"), *arguments],
            cwd=self.directory,
            env={
                "PATH": os.environ["PATH"],
                "TF_CLI_ARGS": "-no-color",
                "AWS_EC2_METADATA_DISABLED": "true",
                **self.environment,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def tofu(self, *arguments, succeeds=True):
        process = self.start_tofu(*arguments)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output
