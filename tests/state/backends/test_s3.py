import base64
import hashlib
import json

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.backends.base import Part
from reconciler.state.errors import LockedError, LostLockError, StorageError, storage_error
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


def refusal(status, code):
    return status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()


def puts(front, suffix="app/state"):
    return [each for each in front.requests if each.method == "PUT" and each.path.endswith(suffix)]


def test_over_https_the_body_is_plain_and_has_its_checksum(s3, s3_front):
    save(s3.open(settings={"endpoints": {"s3": s3_front.tls_url}}), a=stored("1"))
    (sent,) = puts(s3_front)
    assert json.loads(sent.body)["serial"] == 1
    checksum = base64.b64encode(hashlib.sha256(sent.body).digest()).decode()
    assert sent.headers["x-amz-checksum-sha256"] == checksum
    assert sent.headers["Content-Encoding"] is None


def test_the_bucket_is_in_the_host_name_unless_the_block_says_otherwise(s3, s3_front):
    s3_front.intercept = lambda _: refusal(404, "NoSuchKey")
    s3.settings["endpoints"] = {"s3": "http://store.test"}
    for by_path, host in ((True, "store.test"), (False, f"{s3.settings['bucket']}.store.test")):
        s3.open(settings={"use_path_style": by_path}).read()
        assert s3_front.requests[-1].headers["Host"] == host


@pytest.mark.parametrize(
    ("refuses", "reply", "tries"),
    [
        (lambda tag: '"' in tag, refusal(412, "PreconditionFailed"), 3),
        (bool, refusal(412, "PreconditionFailed"), 6),
        (bool, refusal(501, "NotImplemented"), 6),
    ],
)
def test_a_store_with_its_own_idea_of_if_match(s3, s3_front, refuses, reply, tries):
    store = s3.open()
    save(store, a=stored("1"))
    s3_front.intercept = lambda each: reply if refuses(each.headers["If-Match"] or "") else None
    for name in "23":
        save(store, a=stored(name))
    assert (ids(s3.open("elsewhere").read()), len(puts(s3_front)) - 1) == ({"a": "3"}, tries)


def test_a_write_that_comes_between_the_check_and_ours_is_kept(s3, s3_front, moto_server):
    def overtake(request):
        if request.headers["If-Match"]:
            place = {"Bucket": s3.settings["bucket"], "Key": "app/state"}
            moto_server.client("s3").put_object(**place, Body=b"theirs")

    store = s3.open()
    save(store, a=stored("1"))
    s3_front.intercept = overtake
    with pytest.raises(LostLockError, match="someone else has written"):
        save(store, a=stored("2"))
    assert store.backend.read(Part.STATE, None).data == b"theirs"


def test_a_conflict_of_requests_is_tried_again(s3, s3_front):
    def conflict_once(request):
        is_first = puts(s3_front, request.path) == [request]
        return refusal(409, "ConditionalRequestConflict") if is_first else None

    s3_front.intercept = conflict_once
    assert ids(save(s3.open(), a=stored("1"))) == {"a": "1"}
    assert [each.headers["If-None-Match"] for each in puts(s3_front)] == ["*", "*"]


def test_a_role_for_fifteen_minutes_is_assumed_once(s3, s3_front):
    role = {"role_arn": "arn:aws:iam::123456789012:role/state", "duration": "15m"}
    save(s3.open(settings={"assume_role": role}), RECORD, a=stored("1"))
    assert sum(b"Action=AssumeRole" in each.body for each in s3_front.requests) == 1
