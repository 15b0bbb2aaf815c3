"""State in an S3 object, locked as Terraform does: by a lock file, a DynamoDB item, or both."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack
from hashlib import md5

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.state.backends.base import ABSENT, DEFAULT_WORKSPACE, Blob, Part
from reconciler.state.backends.s3_client import S3Client
from reconciler.state.backends.s3_settings import read_settings
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.backends.stored_lock import UNREADABLE, StoredLockBackend
from reconciler.state.locks import LockInfo
from reconciler.system.retry import retry

DIGEST_PAUSES = (0.2, 0.5, 1.0, 2.0)
"""Terraform writes the state and then its digest, and a reader may come in between."""


class _DigestError(DiagnosticError):
    """The table has another digest, as it does for a moment during a write."""


class _LockFile:
    def __init__(self, client: S3Client, key: str) -> None:
        self._client, self._key = client, f"{key}.tflock"

    def take(self, info: LockInfo) -> bool:
        return self._client.put(self._key, info.encode(), ABSENT, is_lock=True) is not None

    def holder(self) -> LockInfo | None:
        blob = self._client.content(self._key)
        return None if blob.tag == ABSENT else LockInfo.decode(blob.data) or UNREADABLE

    def release(self, lock_id: str) -> None:
        """Releases the lock only if it has this id."""
        if (holder := self.holder()) and holder.id == lock_id:
            self._client.delete(self._key)


class _LockItem:
    def __init__(self, client: S3Client, name: str) -> None:
        self._client, self._name = client, name

    def take(self, info: LockInfo) -> bool:
        taken = self._client.put_item(self._name, "Info", info.encode().decode(), only_new=True)
        return taken or self.holder() == info

    def holder(self) -> LockInfo | None:
        text = self._client.get_item(self._name, "Info")
        return None if text is None else LockInfo.decode(text) or UNREADABLE

    def release(self, lock_id: str) -> None:
        text = self._client.get_item(self._name, "Info")
        if text is not None and (LockInfo.decode(text) or UNREADABLE).id == lock_id:
            self._client.delete_item(self._name, if_info=text)


class S3Backend(StoredLockBackend):
    def __init__(self, request: BackendRequest) -> None:
        self._settings = settings = read_settings(request)
        self._client = client = S3Client(settings, request)
        self.workspace = request.workspace
        named = posixpath.normpath(
            posixpath.join(settings.workspace_key_prefix, self.workspace, settings.key)
        )
        key = settings.key if self.workspace == DEFAULT_WORKSPACE else named
        self._keys = {Part.STATE: key, Part.RECORDS: f"{key}.records"}
        endpoint = client.endpoint()
        host = endpoint and endpoint.partition("://")[2].rpartition("@")[2].rstrip("/")
        server = f" at {host}" if host else ""
        self.identity = client.url(key) + server
        prefix = settings.workspace_key_prefix
        self.location = f"{client.url(settings.key)}{server} (workspaces in {prefix}/)"
        item = f"{settings.bucket}/{key}"
        self._digest_item = f"{item}-md5" if settings.dynamodb_table else None
        self._locks: list[_LockFile | _LockItem] = []
        if settings.use_lockfile:
            self._locks.append(_LockFile(client, key))
        if settings.dynamodb_table:
            self._locks.append(_LockItem(client, item))

    def workspaces(self) -> list[str]:
        prefix = posixpath.join(self._settings.workspace_key_prefix, "")
        parts = [key.removeprefix(prefix).partition("/") for key in self._client.sizes(prefix)]
        names = {name for name, _, rest in parts if rest == self._settings.key}
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE, ""})]

    def _read(self, part: Part, known: str | None) -> Blob | None:
        if part is Part.STATE:
            return retry(lambda: self._read_state(known), _DigestError, DIGEST_PAUSES)
        return self._client.get(self._keys[part], known)

    def _lists_records(self) -> bool:
        key = self._keys[Part.RECORDS]
        return bool(self._client.sizes(key).get(key))

    def _read_state(self, known: str | None) -> Blob | None:
        blob = self._client.get(self._keys[Part.STATE], known)
        if blob is None or self._digest_item is None:
            return blob
        actual = _md5(blob.data)
        if self._client.get_item(self._digest_item, "Digest") in (None, "", actual):
            return blob
        detail = (
            f"{self.identity} does not match the digest of its last write, which is in the "
            f"DynamoDB table {self._settings.dynamodb_table}. Restore the state. If the state is "
            f'correct, delete the item "{self._digest_item}", or set its Digest to {actual}.'
        )
        raise _DigestError(Diagnostic("The state does not match its digest", detail))

    def _take(self, info: LockInfo) -> LockInfo | None:
        with ExitStack() as undo:
            for lock in self._locks:
                if not lock.take(info):
                    return None
                undo.callback(lock.release, info.id)
            undo.pop_all()
        return info

    def _holders(self) -> Iterator[LockInfo | None]:
        return (lock.holder() for lock in self._locks)

    def holder(self) -> LockInfo | None:
        return next(filter(None, self._holders()), None)

    def _stands(self, held: LockInfo) -> bool:
        return all(holder == held for holder in self._holders())

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        key, tag = self._keys[part], None
        digest_item = self._digest_item if part is Part.STATE else None
        # Not every server honours the condition on a write.
        if self._client.get(key, replaces) is None:
            if digest_item:
                # A kill before the new digest is written must not leave a wrong one behind.
                self._client.delete_item(digest_item)
            tag = self._client.put(key, data, replaces)
        if tag is None:
            raise self._overwritten()
        if digest_item:
            self._client.put_item(digest_item, "Digest", _md5(data))
        return tag

    def reclaim(self, dead: LockInfo) -> None:
        for lock in reversed(self._locks):
            lock.release(dead.id)

    def close(self) -> None:
        self._client.close()


def _md5(data: bytes) -> str:
    return md5(data, usedforsecurity=False).hexdigest()
