"""SeaweedFS on loopback: an S3 store that is no imitation, and that checks signatures."""

import json

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from reconciler.system.retry import retry
from tests.rigs.moto import Moto
from tests.rigs.programs import free_port, require, serving

BUCKET = "states"


@pytest.fixture(scope="session")
def seaweedfs_server(tmp_path_factory):
    """It has one bucket, since each takes volumes of its own."""
    folder, store = tmp_path_factory.mktemp("seaweedfs"), Moto(free_port())
    keys = [{"accessKey": "testing", "secretKey": "testing"}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [require("weed"), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=30"]
    command += ["-master.raftHashicorp", "-master.electionTimeout=200ms"]
    command += ["-master.heartbeatInterval=100ms", "-volume.minFreeSpace=0"]
    command += ["-s3.config=s3.json", f"-s3.port={store.port}", "-s3.port.iceberg=0"]
    command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    command += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    with serving(command, store.port, cwd=folder, env={"HOME": str(folder)}):
        client, failures = store.client("s3"), (BotoCoreError, ClientError)
        retry(lambda: client.create_bucket(Bucket=BUCKET), failures, [0.2] * 100)
        # The first write that needs a volume waits some 13 seconds for the cluster to form.
        client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(2000))
        yield store
