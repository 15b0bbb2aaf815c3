import base64

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.errors import LockedError, StorageError, storage_error
from tests.rigs.programs import free_port
from tests.rigs.states import RECORD, ids, save, stored


def head(place, server, suffix=""):
    return server.client("s3").head_object(
        Bucket=place.settings["bucket"], Key=f"app/state{suffix}"
    )


def test_records_and_lock_are_encrypted_like_the_state(s3, moto_server):
    s3.settings |= {"encrypt": "true", "kms_key_id": "alias/k", "state_tags": {"a b": "c=d"}}
    save(s3.open(), RECORD, a=stored("1"))
    with s3.open().begin("apply"):
        for suffix in ("", ".records", ".tflock"):
            found = head(s3, moto_server, suffix)
            assert (found["ServerSideEncryption"], found["SSEKMSKeyId"]) == ("aws:kms", "alias/k")
    tags = moto_server.client("s3").get_object_tagging(
        Bucket=s3.settings["bucket"], Key="app/state"
    )
    assert tags["TagSet"] == [{"Key": "a b", "Value": "c=d"}]


def test_a_customer_key_goes_with_every_read_and_write(s3):
    customer_key = base64.b64encode(bytes(range(32)))
    store = s3.open(settings={"encrypt": True, "sse_customer_key": customer_key.decode()})
    sent = []
    store.backend._client._client("s3").meta.events.register(
        "before-send.s3", lambda request, **_: sent.append(request)
    )
    save(store, RECORD, a=stored("1"))
    header = "x-amz-server-side-encryption-customer-key"
    assert {one.headers.get(header) for one in sent if one.method != "DELETE"} == {customer_key}


def test_a_missing_bucket_or_server_is_an_error_and_not_an_empty_state(s3):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        s3.open(settings={"bucket": "absent"}).read()
    nowhere = {"endpoints": {"s3": f"http://127.0.0.1:{free_port()}"}, "max_retries": 0}
    with pytest.raises(StorageError, match="Could not connect"):
        s3.open(settings=nowhere).read()


def test_a_role_is_assumed_and_its_account_checked(s3):
    role = {"role_arn": "arn:aws:iam::111111111111:role/state", "duration": "1h30m"}
    s3.settings |= {"allowed_account_ids": ["111111111111"]}
    with pytest.raises(DiagnosticError, match="123456789012"):
        s3.open().read()
    assert ids(save(s3.open(settings={"assume_role": role}), a=stored("1"))) == {"a": "1"}


def test_with_two_locks_a_refusal_by_one_leaves_the_other_free(dynamodb):
    with dynamodb.open().begin("apply"):
        with pytest.raises(LockedError):
            dynamodb.open("both", {"use_lockfile": True}).begin("apply")
        save(dynamodb.open("file", {"use_lockfile": True, "dynamodb_table": None}))


def test_a_state_that_differs_from_its_digest_is_refused(dynamodb, moto_server, monkeypatch):
    monkeypatch.setattr("reconciler.state.backends.s3.DIGEST_PAUSES", ())
    save(dynamodb.open(), a=stored("1"))
    moto_server.client("s3").delete_object(Bucket=dynamodb.settings["bucket"], Key="app/state")
    with pytest.raises(DiagnosticError, match="does not match its digest"):
        dynamodb.open().read()


def test_stopping_between_the_state_and_its_digest_leaves_no_wrong_digest(dynamodb, monkeypatch):
    store = dynamodb.open()
    save(store, a=stored("1"))
    put_item = store.backend._client.put_item

    def only_locks(name, field, *arguments, **keywords):
        if field == "Digest":
            raise storage_error("write", "timed out")
        return put_item(name, field, *arguments, **keywords)

    monkeypatch.setattr(store.backend._client, "put_item", only_locks)
    with pytest.raises(StorageError):
        save(store, a=stored("2"))
    assert ids(dynamodb.open("elsewhere").read()) == {"a": "2"}
