"""State in Google Cloud Storage, locked as Terraform does by an object beside it.

A tag is an object's generation, and so is a lock's ID.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import md5
from typing import Any
from urllib.parse import urlsplit

from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption
from msgspec import structs

from reconciler.state.backends.base import ABSENT, DEFAULT_WORKSPACE, Blob, Part
from reconciler.state.backends.settings import BackendRequest, Text
from reconciler.state.backends.stored_lock import UNREADABLE, StoredLockBackend
from reconciler.state.errors import AccessDeniedError, StorageError, storage_error
from reconciler.state.locks import LockInfo
from reconciler.system.google import GOOGLE_ERRORS, GoogleAuth, GoogleLogin, read_path_or_text
from reconciler.system.http_calls import HttpCaller
from reconciler.system.sdk_session import sdk_session

_STATE_SUFFIX = ".tfstate"
_KEY_BYTES = 32
_VARIABLES = {
    "access_token": ("GOOGLE_OAUTH_ACCESS_TOKEN",),
    "credentials": ("GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS"),
    "impersonate_service_account": (
        "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT",
        "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
    ),
    "encryption_key": ("GOOGLE_ENCRYPTION_KEY",),
    "kms_encryption_key": ("GOOGLE_KMS_ENCRYPTION_KEY",),
    "storage_custom_endpoint": (
        "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT",
        "GOOGLE_STORAGE_CUSTOM_ENDPOINT",
    ),
    "universe_domain": ("GOOGLE_BACKEND_UNIVERSE_DOMAIN",),
}


class _Settings(GoogleAuth, kw_only=True):
    bucket: Text
    prefix: str = ""
    encryption_key: str = ""
    kms_encryption_key: str = ""
    storage_custom_endpoint: str = ""


class GcsBackend(StoredLockBackend):
    def __init__(self, request: BackendRequest) -> None:
        self._request = request
        self._settings = settings = request.decode(_Settings, _VARIABLES)
        self._key = _encryption_key(settings, request)
        self.workspace = request.workspace
        self._prefix = "".join(f"{name}/" for name in settings.prefix.split("/") if name.strip("."))
        stem = self._prefix + self.workspace
        self._lock_name = f"{stem}.tflock"
        self._names = {
            Part.STATE: stem + _STATE_SUFFIX,
            Part.RECORDS: f"{stem}{_STATE_SUFFIX}.records",
        }
        self._endpoint = _endpoint(settings, request)
        host = urlsplit(self._endpoint).netloc
        # Google's private endpoints all lead to the same buckets.
        server = "" if host.endswith(".googleapis.com") else f" at {host}"
        self.identity = self._url(self._names[Part.STATE]) + server
        self.location = self._url(self._prefix) + server
        self._caller: HttpCaller | None = None
        self._bucket: Any = None

    def _url(self, name: str) -> str:
        return f"gs://{self._settings.bucket}/{name}"

    @contextmanager
    def _calling(self, verb: str, name: str) -> Iterator[Any]:
        try:
            yield self._bucket or self._connect()
        except (exceptions.GoogleAPICallError, DataCorruption, *GOOGLE_ERRORS) as cause:
            # Credentials in a file may have been renewed, so the next call starts afresh.
            self.close()
            kind = AccessDeniedError if isinstance(cause, exceptions.Forbidden) else StorageError
            raise storage_error(f"{verb} {self._url(name)}", _reason(cause), kind) from None

    def _connect(self) -> Any:
        request, settings = self._request, self._settings
        self._caller = caller = HttpCaller(request.environment, request.timeout)
        login = GoogleLogin(settings, request.environment, request.directory, caller)
        is_emulated = request.environment.get("STORAGE_EMULATOR_HOST")
        client = storage.Client(
            project=None,
            credentials=AnonymousCredentials(),
            _http=sdk_session(caller, dict if is_emulated else login.headers),
            client_options={
                "api_endpoint": self._endpoint,
                "universe_domain": settings.universe_domain,
            },
        )
        # For its traces it would read the bucket on a thread, which a role for objects may not do.
        client._bucket_metadata_cache = None
        self._bucket = client.bucket(settings.bucket)
        return self._bucket

    def _object(self, bucket: Any, name: str) -> Any:
        """As in Terraform, the lock gets no key, so that anyone can see who holds it."""
        if name == self._lock_name:
            return bucket.blob(name)
        kms_key = self._settings.kms_encryption_key or None
        return bucket.blob(name, encryption_key=self._key, kms_key_name=kms_key)

    def _get(self, name: str, known: str | None = None) -> Blob | None:
        with self._calling("read", name) as bucket:
            stored = self._object(bucket, name)
            try:
                unless = int(known) if known else None
                data = stored.download_as_bytes(if_generation_not_match=unless, retry=None)
            except exceptions.NotModified:
                return None
            except exceptions.NotFound:
                return None if known == ABSENT else Blob(b"", ABSENT)
        return Blob(data, str(stored.generation))

    def _put(self, name: str, data: bytes, replaces: str) -> str | None:
        """Returns the new generation, or None if the object is not at the generation `replaces`."""
        with self._calling("write", name) as bucket, suppress(exceptions.PreconditionFailed):
            stored = self._object(bucket, name)
            # The server checks this before it stores. The SDK's own check deletes afterwards.
            stored.md5_hash = b64encode(md5(data, usedforsecurity=False).digest()).decode()
            stored.upload_from_string(
                data,
                "application/json",
                if_generation_match=int(replaces or 0),
                checksum=None,
                retry=None,
            )
            return str(stored.generation)
        # When an answer is lost, the second try fails on what the first one wrote.
        found = self._get(name, ABSENT)
        return found.tag if found and found.data == data else None

    def workspaces(self) -> list[str]:
        with self._calling("list", self._prefix) as bucket:
            listed = bucket.list_blobs(prefix=self._prefix, delimiter="/", retry=None)
            names = [each.name.removeprefix(self._prefix) for each in listed]
        found = {name.removesuffix(_STATE_SUFFIX) for name in names if name.endswith(_STATE_SUFFIX)}
        return [DEFAULT_WORKSPACE, *sorted(found - {DEFAULT_WORKSPACE, ""})]

    def _lists_records(self) -> bool:
        name = self._names[Part.RECORDS]
        with self._calling("list", name) as bucket:
            listed = bucket.list_blobs(prefix=name, retry=None)
            return any(each.name == name and each.size for each in listed)

    def _read(self, part: Part, known: str | None) -> Blob | None:
        blob = self._get(self._names[part], known)
        if part is Part.STATE and blob and blob.tag == ABSENT:
            # A missing bucket gives the same status as a missing object, but fails a listing.
            with suppress(AccessDeniedError):
                self.workspaces()
        return blob

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        tag = self._put(self._names[part], data, replaces)
        if tag is None:
            raise self._overwritten()
        return tag

    def _take(self, info: LockInfo) -> LockInfo | None:
        generation = self._put(self._lock_name, info.encode(), ABSENT)
        return None if generation is None else structs.replace(info, id=generation)

    def holder(self) -> LockInfo | None:
        found = self._get(self._lock_name, ABSENT)
        if found is None:
            return None
        return structs.replace(LockInfo.decode(found.data) or UNREADABLE, id=found.tag)

    def reclaim(self, dead: LockInfo) -> None:
        with (
            self._calling("delete", self._lock_name) as bucket,
            suppress(exceptions.NotFound, exceptions.PreconditionFailed),
        ):
            bucket.delete_blob(self._lock_name, if_generation_match=int(dead.id), retry=None)

    def close(self) -> None:
        if self._caller:
            self._caller.close()
        self._caller = self._bucket = None


def _endpoint(settings: _Settings, request: BackendRequest) -> str:
    emulator = request.environment.get("STORAGE_EMULATOR_HOST")
    given = emulator or settings.storage_custom_endpoint or f"storage.{settings.universe_domain}"
    url = given if "://" in given else f"{'http' if emulator else 'https'}://{given}"
    parts = request.url("storage_custom_endpoint", url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _encryption_key(settings: _Settings, request: BackendRequest) -> bytes | None:
    if not settings.encryption_key:
        return None
    if settings.kms_encryption_key:
        raise request.invalid('Set only one of "encryption_key" and "kms_encryption_key".')
    text = read_path_or_text(settings.encryption_key, request.directory, request.environment)
    with suppress(ValueError):
        if len(key := b64decode(text.strip(), validate=True)) == _KEY_BYTES:
            return key
    raise request.invalid(
        '"encryption_key" must be 32 bytes in base64, or the path of a file that holds such a key.'
    )


def _reason(cause: Exception) -> object:
    """The SDK's messages repeat the URL and list the statuses that it expected."""
    if not isinstance(cause, exceptions.GoogleAPICallError) or cause.response is None:
        return cause
    try:
        why = cause.response.json()["error"]["message"]
    except (ValueError, LookupError, TypeError):
        why = cause.response.text[:300] or cause.response.reason
    return f"The server answered {cause.response.status_code}: {why}"
