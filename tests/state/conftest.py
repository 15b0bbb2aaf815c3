import contextlib
import uuid

import pytest

from reconciler.state import transaction
from tests.rigs.front import Front, authority  # noqa: F401
from tests.rigs.moto import moto_server  # noqa: F401
from tests.rigs.postgres import database, postgres  # noqa: F401
from tests.rigs.states import Place


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(transaction, "COMMIT_PAUSES", (0, 0))


@pytest.fixture
def always_fold(monkeypatch):
    monkeypatch.setattr(transaction, "FOLD_SECONDS", 0)
    monkeypatch.setattr(transaction, "FOLD_SHARE", float("inf"))


@pytest.fixture
def local(tmp_path):
    with contextlib.closing(Place(tmp_path / "stack")) as place:
        yield place


@pytest.fixture
def pg(tmp_path, database):  # noqa: F811
    with contextlib.closing(Place(tmp_path / "stack", "pg", {"conn_str": database})) as place:
        yield place


@pytest.fixture
def s3(tmp_path, moto_server):  # noqa: F811
    bucket = f"state-{uuid.uuid4().hex}"
    moto_server.client("s3").create_bucket(Bucket=bucket)
    settings = {
        "bucket": bucket,
        "key": "app/state",
        "use_lockfile": True,
        "use_path_style": True,
        "skip_credentials_validation": True,
        "skip_requesting_account_id": True,
    }
    place = Place(tmp_path / "stack", "s3", settings, moto_server.environment)
    with contextlib.closing(place):
        yield place


@pytest.fixture
def s3_front(s3, moto_server, authority):  # noqa: F811
    with contextlib.closing(Front(lambda one: one.forward(moto_server.port), authority)) as front:
        s3.environment = {**s3.environment, **front.environment, "AWS_ENDPOINT_URL": front.url}
        yield front


@pytest.fixture
def dynamodb(s3, moto_server):  # noqa: F811
    s3.settings |= {"use_lockfile": False, "dynamodb_table": s3.settings["bucket"]}
    moto_server.client("dynamodb").create_table(
        TableName=s3.settings["bucket"],
        KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return s3


@pytest.fixture(params=["local", "pg", "s3", "dynamodb"])
def place(request):
    return request.getfixturevalue(request.param)
