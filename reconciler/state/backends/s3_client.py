"""The few calls to S3 and DynamoDB that the `s3` backend makes, with failures as `StorageError`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from botocore.config import Config
from botocore.exceptions import ClientError

from reconciler.state.backends.aws_settings import check_account, open_session
from reconciler.state.backends.base import ABSENT, Blob, check_size
from reconciler.state.backends.s3_settings import (
    S3Settings,
    read_arguments,
    write_arguments,
)
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.errors import AccessDeniedError, StorageError, storage_error
from reconciler.system.aws import AWS_ERRORS
from reconciler.system.retry import retry

CONFLICT_PAUSES = (0.1, 0.3, 1.0, 2.0)


class _ConflictError(StorageError):
    """Another request for the key was under way, and S3 asks for this one to be repeated."""


def _code(failure: ClientError) -> str:
    return str(failure.response.get("Error", {}).get("Code"))


class S3Client:
    def __init__(self, settings: S3Settings, request: BackendRequest) -> None:
        self._settings, self._request = settings, request
        self._session = open_session(settings, request)
        self._clients: dict[str, Any] = {}
        self._quotes_tags = True

    @contextmanager
    def _storage_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except AWS_ERRORS as cause:
            # Keys in a file may have expired and been renewed, so the next call starts afresh.
            self.close()
            self._session = open_session(self._settings, self._request)
            is_denied = isinstance(cause, ClientError) and _code(cause) in ("AccessDenied", "403")
            kind = AccessDeniedError if is_denied else StorageError
            raise storage_error(what, cause, kind) from None

    def _client(self, service: str) -> Any:
        if service not in self._clients:
            if not self._clients:
                check_account(self._settings, self._session, self._request)
            settings = self._settings
            by_path = settings.use_path_style or settings.force_path_style
            checksums = "when_required" if settings.skip_s3_checksum else "when_supported"
            config = Config(
                s3={"addressing_style": "path" if by_path else "virtual"},
                request_checksum_calculation="when_required",
                response_checksum_validation=checksums,
            )
            self._clients[service] = self._session.client(service, config)
        return self._clients[service]

    def endpoint(self) -> str | None:
        with self._storage_errors("read the AWS configuration"):
            return self._session.endpoint("s3")

    def url(self, key: str) -> str:
        return f"s3://{self._settings.bucket}/{key}"

    def get(self, key: str, known: str | None = None) -> Blob | None:
        """Returns None if the object still has the tag `known`."""
        arguments = read_arguments(self._settings) | ({"IfNoneMatch": known} if known else {})
        with self._storage_errors(f"read {self.url(key)}"):
            try:
                answer = self._client("s3").get_object(
                    Bucket=self._settings.bucket, Key=key, **arguments
                )
            except ClientError as failure:
                if _code(failure) == "NoSuchKey":
                    return None if known == ABSENT else Blob(b"", ABSENT)
                if _code(failure) in ("304", "NotModified"):
                    return None
                raise
            with answer["Body"]:
                check_size(answer.get("ContentLength", 0), self.url(key))
                blob = Blob(answer["Body"].read(), answer["ETag"])
        return None if blob.tag == known else blob

    def content(self, key: str) -> Blob:
        blob = self.get(key)
        assert blob is not None
        return blob

    def put(self, key: str, data: bytes, replaces: str, *, is_lock: bool = False) -> str | None:
        """Returns the new tag, or None if the object does not have the tag `replaces`."""
        settings = self._settings
        tags = settings.lock_tags if is_lock else settings.state_tags
        arguments = {"Bucket": settings.bucket, "Key": key, "Body": data}
        arguments |= write_arguments(settings, tags, data)
        for condition in self._conditions(replaces, is_lock):
            attempt = partial(self._put_if, condition, arguments, is_lock)
            if tag := retry(attempt, _ConflictError, CONFLICT_PAUSES):
                if "IfMatch" in condition:
                    self._quotes_tags = condition["IfMatch"] == replaces
                return tag
            found = self.content(key)
            if found.tag != replaces:
                # When an answer is lost, the client's second try fails on what its first wrote.
                return found.tag if found.tag != ABSENT and found.data == data else None
        return None

    def _conditions(self, replaces: str, is_lock: bool) -> list[dict[str, str]]:
        """Lists the forms of the condition. The next is tried if the store wrongly refuses one.

        Some stores want a tag without its quotes, and some have no conditional writes. Those cannot
        keep a lock file, but can keep a state, whose tag has just been compared.
        """
        forms = [replaces, replaces.strip('"')][:: 1 if self._quotes_tags else -1]
        conditions = [{"IfMatch": each} for each in forms] if replaces else [{"IfNoneMatch": "*"}]
        return conditions if is_lock else [*conditions, {}]

    def _put_if(self, condition: dict[str, str], arguments: dict[str, Any], is_lock: bool) -> str:
        """Returns the new tag, which is empty if the store refused the condition."""
        what = f"write {self.url(arguments['Key'])}"
        refusals = ["PreconditionFailed", "NoSuchKey", *([] if is_lock else ["NotImplemented"])]
        with self._storage_errors(what):
            try:
                return str(self._client("s3").put_object(**arguments, **condition)["ETag"])
            except ClientError as failure:
                if _code(failure) == "ConditionalRequestConflict":
                    raise storage_error(what, failure, _ConflictError) from None
                if not condition or _code(failure) not in refusals:
                    raise
        return ""

    def delete(self, key: str) -> None:
        with self._storage_errors(f"delete {self.url(key)}"):
            self._client("s3").delete_object(Bucket=self._settings.bucket, Key=key)

    def sizes(self, prefix: str) -> dict[str, int]:
        """Lists the objects whose keys begin with `prefix`."""
        with self._storage_errors(f"list {self.url(prefix)}"):
            paginator = self._client("s3").get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self._settings.bucket, Prefix=prefix)
            return {one["Key"]: one["Size"] for page in pages for one in page.get("Contents", ())}

    def get_item(self, name: str, field: str) -> str | None:
        answer = self._table("get_item", Key={"LockID": {"S": name}}, ConsistentRead=True) or {}
        return answer["Item"].get(field, {}).get("S", "") if "Item" in answer else None

    def put_item(self, name: str, field: str, value: str, *, only_new: bool = False) -> bool:
        condition = {"ConditionExpression": "attribute_not_exists(LockID)"} if only_new else {}
        item = {"LockID": {"S": name}, field: {"S": value}}
        return self._table("put_item", Item=item, **condition) is not None

    def delete_item(self, name: str, if_info: str | None = None) -> None:
        condition = {
            "ConditionExpression": "Info = :info",
            "ExpressionAttributeValues": {":info": {"S": if_info}},
        }
        self._table("delete_item", Key={"LockID": {"S": name}}, **(condition if if_info else {}))

    def _table(self, call: str, **arguments: Any) -> Any:
        """Calls DynamoDB, and returns None if the call's condition failed."""
        table = self._settings.dynamodb_table
        with self._storage_errors(f"use the DynamoDB table {table}"):
            try:
                return getattr(self._client("dynamodb"), call)(TableName=table, **arguments)
            except ClientError as failure:
                if _code(failure) != "ConditionalCheckFailedException":
                    raise
        return None

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
