"""State at a URL, locked by requests to two more, as GitLab and others offer it.

The protocol has one document, no workspaces and no way to ask who holds the lock. So the records
are kept elsewhere, and we check our lock by asking for it again.
"""

from __future__ import annotations

import re
from base64 import b64encode
from contextlib import suppress
from hashlib import md5
from itertools import islice
from typing import Annotated

import httpx
from msgspec import Meta, Struct, json, structs

from reconciler.language.diagnostics import error
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Blob, Part
from reconciler.state.backends.settings import BackendRequest, Text
from reconciler.state.backends.stored_lock import UNREADABLE, StoredLockBackend
from reconciler.state.entries import digest
from reconciler.state.errors import AccessDeniedError, LockedError, lost_lock, storage_error
from reconciler.state.locks import LockInfo
from reconciler.system.http import TlsOptions
from reconciler.system.http_calls import CallError, HttpCaller
from reconciler.system.retry import backoff

_Method = Annotated[str, Meta(pattern=r"\A[A-Za-z_-]+\Z")]
_Count = Annotated[int, Meta(ge=0, le=3600)]
_LOCKED = (409, 423)


class _Settings(Struct):
    address: Text
    update_method: _Method = "POST"
    lock_address: str = ""
    lock_method: _Method = "LOCK"
    unlock_address: str = ""
    unlock_method: _Method = "UNLOCK"
    username: str = ""
    password: str = ""
    headers: dict[str, str] = {}
    skip_cert_verification: bool = False
    client_ca_certificate_pem: str = ""
    client_certificate_pem: str = ""
    client_private_key_pem: str = ""
    retry_max: _Count = 2
    retry_wait_min: _Count = 1
    retry_wait_max: _Count = 30


_VARIABLES = {
    name: (f"TF_HTTP_{name.upper()}",)
    for name in _Settings.__struct_fields__
    if name not in ("headers", "skip_cert_verification")
}


class HttpBackend(StoredLockBackend):
    workspace = DEFAULT_WORKSPACE

    def __init__(self, request: BackendRequest) -> None:
        self._settings = settings = _read_settings(request)
        parts = request.url("address", settings.address)
        # A query may tell two states apart, and may also hold a secret.
        query = f" (query {digest(parts.query.encode())[:8]})" if parts.query else ""
        self.identity = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query}"
        self.location = self.identity
        self._headers = dict(settings.headers)
        if settings.username:
            secret = b64encode(f"{settings.username}:{settings.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {secret}"
        tls = TlsOptions(
            authorities=settings.client_ca_certificate_pem,
            certificate=settings.client_certificate_pem,
            key=settings.client_private_key_pem,
            insecure=settings.skip_cert_verification,
        )
        pauses = islice(
            backoff(settings.retry_wait_min, settings.retry_wait_max), settings.retry_max
        )
        self._caller = HttpCaller(request.environment, request.timeout, pauses, tls)

    def _call(
        self, verb: str, method: str, url: str, expected: tuple[int, ...], body: bytes = b""
    ) -> httpx.Response:
        headers = self._headers
        if body:
            checksum = b64encode(md5(body, usedforsecurity=False).digest()).decode()
            headers = {**headers, "Content-Type": "application/json", "Content-MD5": checksum}
        try:
            answer = self._caller.call(method.upper(), url, headers, body)
        except CallError as cause:
            raise storage_error(f"{verb} {self.identity}", cause) from None
        if answer.status_code not in expected:
            why = f"The server answered {answer.status_code} {answer.reason_phrase}"
            advice = '. Check "username" and "password"' if answer.status_code in (401, 403) else ""
            raise storage_error(f"{verb} {self.identity}", why + advice)
        return answer

    def _require_state(self, part: Part) -> None:
        if part is not Part.STATE:
            why = 'The backend "http" can store only the state itself'
            raise storage_error("store the records", why, AccessDeniedError)

    def workspaces(self) -> list[str]:
        return [DEFAULT_WORKSPACE]

    def _lists_records(self) -> bool:
        return False

    def _read(self, part: Part, known: str | None) -> Blob | None:
        self._require_state(part)
        answer = self._call("read", "GET", self._settings.address, (200, 204, 404))
        data = answer.content if answer.status_code == 200 else b""
        tag = digest(data)
        return None if tag == known else Blob(data, tag)

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self._require_state(part)
        self.check_lock()
        if self.read(part, replaces) is not None:
            raise self._overwritten()
        assert self._held is not None
        settings, url = self._settings, httpx.URL(self._settings.address)
        if settings.lock_address:
            url = url.copy_set_param("ID", self._held.id)
        expected = (200, 201, 204, *_LOCKED)
        if self._call("write", settings.update_method, str(url), expected, data).is_error:
            raise lost_lock(self.identity, "the server says that someone else holds it")
        return digest(data)

    def lock(self, info: LockInfo) -> None:
        """Puts `info.info` into the ID, since GitLab shows each caller its own as the holder's."""
        prefix = _id_prefix(info)
        ours = structs.replace(info, id=prefix + info.id[len(prefix) :])
        super().lock(ours)

    def _take(self, info: LockInfo) -> LockInfo:
        holder = self._request_lock(info)
        if holder is None:
            return info
        mark = info.info if holder.id.startswith(_id_prefix(info)) else ""
        raise LockedError(self.identity, structs.replace(holder, info=mark))

    def _request_lock(self, info: LockInfo) -> LockInfo | None:
        """Returns the holder that the server names, or None if this ID now holds the lock."""
        settings = self._settings
        if not settings.lock_address:
            return None
        url, expected = settings.lock_address, (200, *_LOCKED)
        answer = self._call("lock", settings.lock_method, url, expected, info.encode())
        holder = _decode_holder(answer.content) if answer.is_error else info
        return None if holder.id == info.id else holder

    def _stands(self, held: LockInfo) -> bool:
        """If the server names no holder, only its refusal of a write can tell."""
        return self._request_lock(held) in (None, UNREADABLE)

    def unlock(self) -> None:
        # Some servers release a lock whatever ID they are given.
        held, self._held = self._held, None
        if held is not None and self._stands(held):
            self.reclaim(held)

    def reclaim(self, dead: LockInfo) -> None:
        if self._settings.unlock_address:
            self._request_unlock(dead)

    def force_unlock(self, lock_id: str) -> None:
        if not self._settings.unlock_address:
            raise error("The state cannot be unlocked", 'The backend has no "unlock_address".')
        if not self._request_unlock(LockInfo(lock_id)):
            raise error("That is not the lock's ID", f"{self.identity} refused to release it.")

    def _request_unlock(self, holder: LockInfo) -> bool:
        method, url = self._settings.unlock_method, self._settings.unlock_address
        # Servers written in Go refuse an empty time.
        body = structs.replace(holder, created=holder.created or "0001-01-01T00:00:00Z").encode()
        return self._call("unlock", method, url, (200, *_LOCKED), body).is_success

    def close(self) -> None:
        self._caller.close()


def _id_prefix(info: LockInfo) -> str:
    """The first three groups of a UUID, which all locks of one journal share."""
    digits = digest(info.info.encode())
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}"


def _decode_holder(data: bytes) -> LockInfo:
    """Servers write the holder themselves, some with nulls or other capitals, as Go allows."""
    with suppress(ValueError, RecursionError):
        found = {name.lower(): value for name, value in json.decode(data, type=dict).items()}
        if found.get("id"):
            return LockInfo(*[str(found.get(name) or "") for name in LockInfo.__struct_fields__])
    return UNREADABLE


def _read_settings(request: BackendRequest) -> _Settings:
    settings = request.decode(_Settings, _VARIABLES)
    for name in ("lock_address", "unlock_address"):
        if url := getattr(settings, name):
            request.url(name, url)
    names = {name.lower() for name in settings.headers}
    problems = {
        f'This backend has no workspaces. In place of the workspace "{request.workspace}", use '
        'the default workspace with another "address".': (request.workspace != DEFAULT_WORKSPACE),
        'Set both "client_certificate_pem" and "client_private_key_pem", or neither.': (
            bool(settings.client_certificate_pem) != bool(settings.client_private_key_pem)
        ),
        'Set only one of "username" and the header Authorization.': (
            settings.username and "authorization" in names
        ),
        "The headers Content-Type and Content-MD5 cannot be set.": (
            names & {"content-type", "content-md5"}
        ),
        'In "headers", a name may have only letters, digits, - and _, and a value must be '
        "printable ASCII.": any(
            not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*[!-~]", value))
            for name, value in settings.headers.items()
        ),
    }
    request.check(problems)
    return settings
