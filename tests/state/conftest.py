import contextlib
import uuid

import pytest

from reconciler.state import transaction
from reconciler.system import http_calls
from tests.rigs import azure
from tests.rigs.azure import azure_server, azurite  # noqa: F401
from tests.rigs.front import Front, authority  # noqa: F401
from tests.rigs.gcs import gcs_emulator, gcs_server  # noqa: F401
from tests.rigs.gitlab_state import gitlab  # noqa: F401
from tests.rigs.kubernetes import cluster  # noqa: F401
from tests.rigs.seaweedfs import BUCKET, seaweedfs_server  # noqa: F401
from tests.rigs.states import KINDS, Place


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(transaction, "COMMIT_PAUSES", (0, 0))
    monkeypatch.setattr(http_calls, "PAUSES", (0, 0))


@pytest.fixture
def always_fold(monkeypatch):
    monkeypatch.setattr(transaction, "FOLD_SECONDS", 0)
    monkeypatch.setattr(transaction, "FOLD_SHARE", float("inf"))


@pytest.fixture
def local(tmp_path):
    with contextlib.closing(Place(tmp_path / "stack")) as place:
        yield place


@pytest.fixture
def pg(tmp_path, database):
    with contextlib.closing(Place(tmp_path / "stack", "pg", {"conn_str": database})) as place:
        yield place


def _s3_place(tmp_path, server, bucket, key):
    settings = {
        "bucket": bucket,
        "key": key,
        "use_lockfile": True,
        "use_path_style": True,
        "skip_credentials_validation": True,
        "skip_requesting_account_id": True,
    }
    return contextlib.closing(Place(tmp_path / "stack", "s3", settings, server.environment))


def _new_name():
    return f"state-{uuid.uuid4().hex}"


@pytest.fixture
def s3(tmp_path, moto_server):
    moto_server.client("s3").create_bucket(Bucket=(bucket := _new_name()))
    with _s3_place(tmp_path, moto_server, bucket, "app/state") as place:
        yield place


@pytest.fixture
def seaweedfs(tmp_path, seaweedfs_server):  # noqa: F811
    with _s3_place(tmp_path, seaweedfs_server, BUCKET, f"{_new_name()}/state") as place:
        yield place


@pytest.fixture
def s3_front(s3, moto_server, authority):  # noqa: F811
    with contextlib.closing(Front(lambda one: one.forward(moto_server.port), authority)) as front:
        s3.environment = {**s3.environment, **front.environment, "AWS_ENDPOINT_URL": front.url}
        yield front


@pytest.fixture
def dynamodb(s3, moto_server):
    s3.settings |= {"use_lockfile": False, "dynamodb_table": s3.settings["bucket"]}
    moto_server.client("dynamodb").create_table(
        TableName=s3.settings["bucket"],
        KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return s3


@pytest.fixture
def gcs(tmp_path, gcs_server):  # noqa: F811
    gcs_server.create_bucket(bucket := _new_name())
    # The second keeps OpenTofu's library on loopback, should it look for a metadata server.
    names = dict.fromkeys(("STORAGE_EMULATOR_HOST", "GCE_METADATA_HOST"), gcs_server.host)
    settings, environment = {"bucket": bucket, "prefix": "app"}, gcs_server.environment | names
    with contextlib.closing(Place(tmp_path / "stack", "gcs", settings, environment)) as place:
        yield place


@pytest.fixture
def azurerm(tmp_path, azure_server):  # noqa: F811
    azure_server.container(container := _new_name()).create_container()
    settings = {
        "storage_account_name": azure.ACCOUNT,
        "container_name": container,
        "key": "app/state",
        "metadata_host": azure_server.host,
        "access_key": azure.KEY,
    }
    place = Place(tmp_path / "stack", "azurerm", settings, azure_server.environment)
    with contextlib.closing(place):
        yield place


@pytest.fixture
def kubernetes(tmp_path, cluster):  # noqa: F811
    settings = {"secret_suffix": _new_name(), "config_path": str(cluster.kubeconfig)}
    with contextlib.closing(Place(tmp_path / "stack", "kubernetes", settings)) as place:
        yield place


@pytest.fixture
def http(tmp_path, gitlab):  # noqa: F811
    place = Place(tmp_path / "stack", "http", gitlab.settings, gitlab.environment)
    with contextlib.closing(place):
        yield place


@pytest.fixture(params=KINDS)
def place(request):
    """Each backend in turn. `tests.rigs.states.on` narrows that."""
    return request.getfixturevalue(request.param)
