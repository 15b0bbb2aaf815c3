"""State in an Azure blob, locked as Terraform does: by a lease, with the holder in its metadata.

The lease's ID is the lock's, and the service refuses a write of the state without it. The holder is
named before the lease is taken and until it is released, so a kill never leaves a nameless lease.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError
from azure.storage.blob import BlobLeaseClient, ContentSettings

from reconciler.state.backends.azurerm_settings import (
    encryption_arguments,
    open_container,
    read_settings,
)
from reconciler.state.backends.base import ABSENT, DEFAULT_WORKSPACE, Blob, Part, check_size
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.backends.stored_lock import UNREADABLE, StoredLockBackend
from reconciler.state.errors import AccessDeniedError, StorageError, storage_error
from reconciler.state.locks import LockInfo
from reconciler.system.azure import AZURE_ERRORS, CLOUDS
from reconciler.system.http_calls import HttpCaller

_HOLDER = "terraformlockid"
_WORKSPACE_INFIX = "env:"
_FOREVER = -1
_CONFLICTS = ("ConditionNotMet", "BlobAlreadyExists", "BlobNotFound", "Lease")
_JSON = ContentSettings(content_type="application/json")


class AzureBackend(StoredLockBackend):
    def __init__(self, request: BackendRequest) -> None:
        self._request = request
        self._settings = settings = read_settings(request)
        self._encryption = encryption_arguments(settings)
        self._key = {"cpk": self._encryption.get("cpk")}
        self.workspace = name = request.workspace
        suffix = "" if name == DEFAULT_WORKSPACE else _WORKSPACE_INFIX + name
        # With ".records" at the end, Terraform would list the records as a workspace.
        self._names = {
            Part.STATE: settings.key + suffix,
            Part.RECORDS: f"{settings.key}.records{suffix}",
        }
        cloud = settings.metadata_host or CLOUDS[settings.environment].storage_suffix
        self._place = f"azurerm://{settings.storage_account_name}/{settings.container_name}"
        self.identity = f"{self._place}/{self._names[Part.STATE]} at {cloud}"
        self.location = f"{self._place}/{settings.key} at {cloud}"
        self._caller: HttpCaller | None = None
        self._container: Any = None

    @contextmanager
    def _calling(self, verb: str, part: Part = Part.STATE) -> Iterator[Any]:
        request = self._request
        try:
            if self._container is None:
                timeout = self._settings.timeout_seconds or request.timeout
                self._caller = HttpCaller(request.environment, timeout)
                self._container = open_container(self._settings, request, self._caller)
            yield self._container.get_blob_client(self._names[part])
        except (AzureError, *AZURE_ERRORS) as cause:
            # The account's key may have been rotated, so the next call starts afresh.
            self.close()
            kind = AccessDeniedError if _is_denial(cause) else StorageError
            what = f"{verb} {self._place}/{self._names[part]}"
            raise storage_error(what, _reason(cause), kind) from None

    def _properties(self, blob: Any) -> Any:
        try:
            return blob.get_blob_properties(**self._key)
        except HttpResponseError as failure:
            if _code(failure) != "BlobNotFound":
                raise
        return None

    def workspaces(self) -> list[str]:
        prefix = self._settings.key + _WORKSPACE_INFIX
        with self._calling("list the workspaces of"):
            listed = self._container.list_blobs(name_starts_with=prefix)
            names = {each.name.removeprefix(prefix) for each in listed}
        names = {name for name in names if "/" not in name}
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE, ""})]

    def _lists_records(self) -> bool:
        name = self._names[Part.RECORDS]
        with self._calling("list", Part.RECORDS):
            listed = self._container.list_blobs(name_starts_with=name)
            return any(each.name == name and each.size for each in listed)

    def _read(self, part: Part, known: str | None) -> Blob | None:
        with self._calling("read", part) as blob:
            found = self._properties(blob)
            tag = found.etag if found else ABSENT
            if tag == known:
                return None
            if not (found and found.size):
                return Blob(b"", tag)
            check_size(found.size, self.identity)
            download = blob.download_blob(**self._key)
            return Blob(download.readall(), download.properties.etag)

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        assert self._held is not None
        with self._calling("write", part) as blob, _unless_conflict():
            arguments = {**self._encryption}
            if part is Part.STATE:
                arguments["lease"] = self._held.id
                if self._settings.snapshot:
                    blob.create_snapshot(**arguments)
                arguments["metadata"] = blob.get_blob_properties(**self._key).metadata
            if replaces:
                arguments |= {"overwrite": True, **_if_match(replaces)}
            return str(blob.upload_blob(data, content_settings=_JSON, **arguments)["etag"])
        # When an answer is lost, the second try fails on what the first one wrote.
        found = self.read(part, ABSENT)
        if not found or found.data != data:
            raise self._overwritten()
        return found.tag

    def _take(self, info: LockInfo) -> LockInfo | None:
        with self._calling("lock") as blob, _unless_conflict():
            found = self._properties(blob)
            if found and found.lease.status == "locked":
                return None
            metadata = _others_metadata(found) | {_HOLDER: b64encode(info.encode()).decode()}
            if found:
                named = blob.set_blob_metadata(
                    metadata, **_if_match(found.etag), **self._encryption
                )
            else:
                named = blob.upload_blob(
                    b"", metadata=metadata, content_settings=_JSON, **self._encryption
                )
            blob.acquire_lease(_FOREVER, info.id, **_if_match(named["etag"]))
            return info
        return None

    def holder(self) -> LockInfo | None:
        with self._calling("read the lock of") as blob:
            found = self._properties(blob)
        return _named_holder(found) if found and found.lease.status == "locked" else None

    def reclaim(self, dead: LockInfo) -> None:
        with self._calling("unlock") as blob, _unless_conflict():
            if dead == UNREADABLE:
                BlobLeaseClient(blob).break_lease(0)
                return
            BlobLeaseClient(blob, dead.id).release()
            found = self._properties(blob)
            if found and _named_holder(found).id == dead.id:
                metadata = _others_metadata(found)
                blob.set_blob_metadata(metadata, **_if_match(found.etag), **self._encryption)

    def close(self) -> None:
        if self._caller:
            self._caller.close()
        self._caller = self._container = None


def _named_holder(properties: Any) -> LockInfo:
    """Go's HTTP client capitalizes the name of the entry."""
    metadata = {name.lower(): value for name, value in properties.metadata.items()}
    with suppress(ValueError):
        return LockInfo.decode(b64decode(metadata.get(_HOLDER, ""))) or UNREADABLE
    return UNREADABLE


def _others_metadata(properties: Any) -> dict[str, str]:
    metadata = properties.metadata if properties else {}
    return {name: value for name, value in metadata.items() if name.lower() != _HOLDER}


def _if_match(etag: str) -> dict[str, Any]:
    return {"etag": etag, "match_condition": MatchConditions.IfNotModified}


@contextmanager
def _unless_conflict() -> Iterator[None]:
    """Leaves the block if someone else has changed or leased the blob."""
    try:
        yield
    except HttpResponseError as failure:
        if not _code(failure).startswith(_CONFLICTS):
            raise


def _code(failure: Exception) -> str:
    response: Any = getattr(failure, "response", None)
    return "" if response is None else str(response.headers.get("x-ms-error-code", ""))


def _is_denial(cause: Exception) -> bool:
    """A token for one blob fails on another as a bad signature does, with the same status."""
    return isinstance(cause, HttpResponseError) and cause.status_code == 403


def _reason(cause: Exception) -> object:
    if not isinstance(cause, HttpResponseError):
        return cause
    return f"The server answered {cause.status_code} {_code(cause) or cause.reason}"
