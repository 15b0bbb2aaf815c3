"""State in a Kubernetes Secret, compressed and locked by a Lease as Terraform does it.

A tag is a digest of the content, so that a controller which labels the Secret is no other writer.
The API's `resourceVersion` makes each update conditional.
"""

from __future__ import annotations

import gzip
import re
import zlib
from base64 import b64decode, b64encode
from io import BytesIO
from typing import Any

from reconciler.language.diagnostics import error
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Blob, Part, check_size
from reconciler.state.backends.kubernetes_client import LEASES, SECRETS, KubernetesClient
from reconciler.state.backends.kubernetes_settings import VARIABLES, KubernetesSettings
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.backends.stored_lock import UNREADABLE, StoredLockBackend
from reconciler.state.entries import digest
from reconciler.state.errors import storage_error
from reconciler.state.locks import LockInfo
from reconciler.system.limits import MAX_STATE_BYTES

_HOLDER = "app.terraform.io/lock-info"
_MANAGER = "app.kubernetes.io/managed-by"
_KEYS = {Part.STATE: "tfstate", Part.RECORDS: "records"}
_NAME = re.compile(r"(?=.{1,240}\Z)[a-z0-9]+((-+|\.)[a-z0-9]+)*")
_TRIES = 5
"""An update is repeated if something else about the object has changed meanwhile."""


class KubernetesBackend(StoredLockBackend):
    def __init__(self, request: BackendRequest) -> None:
        self._settings = settings = request.decode(KubernetesSettings, VARIABLES)
        self.workspace = request.workspace
        name = f"tfstate-{self.workspace}-{settings.secret_suffix}"
        if not _NAME.fullmatch(name):
            raise request.invalid(
                f'The workspace and "secret_suffix" give the Secret the name "{name}". It may '
                "have only lower-case letters, digits, hyphens and dots."
            )
        self._client = client = KubernetesClient(settings, request)
        self._names, self._lease = (
            {Part.STATE: name, Part.RECORDS: f"{name}.records"},
            f"lock-{name}",
        )
        namespace, server = settings.namespace, client.server
        self.identity = f"the Secret {namespace}/{name} at {server}"
        self.location = f"the Secrets {namespace}/tfstate-*-{settings.secret_suffix} at {server}"
        state_labels = {
            "tfstate": "true",
            "tfstateSecretSuffix": settings.secret_suffix,
            "tfstateWorkspace": self.workspace,
            _MANAGER: "terraform",
        }
        # Terraform takes every Secret with the state's labels for a piece of the state.
        self._labels = {
            Part.STATE: state_labels | settings.labels,
            Part.RECORDS: {_MANAGER: "reconciler"} | settings.labels,
        }

    def workspaces(self) -> list[str]:
        selector = f"tfstate=true,tfstateSecretSuffix={self._settings.secret_suffix}"
        found = self._client.select(SECRETS, labelSelector=selector)
        names = {each["metadata"]["labels"].get("tfstateWorkspace", "") for each in found}
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE, ""})]

    def _lists_records(self) -> bool:
        found = self._client.select(
            SECRETS, fieldSelector=f"metadata.name={self._names[Part.RECORDS]}"
        )
        return any(_packed(secret, Part.RECORDS) for secret in found)

    def _read(self, part: Part, known: str | None) -> Blob | None:
        packed = _packed(self._client.get(SECRETS, self._names[part]), part)
        tag = digest(packed)
        return None if tag == known else Blob(self._unpack(packed, part), tag)

    def _unpack(self, packed: bytes, part: Part) -> bytes:
        try:
            data = gzip.GzipFile(fileobj=BytesIO(packed)).read(MAX_STATE_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise error(
                f"The Secret {self._names[part]} is not a whole gzip file",
                "It was left as it is. If Terraform has split a large state over several Secrets, "
                "move it to another backend with `terraform init -migrate-state`.",
            ) from None
        check_size(len(data), self.identity)
        return data

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        name, packed = self._names[part], gzip.compress(data, 6, mtime=0) if data else b""
        for _ in range(_TRIES):
            secret = self._client.get(SECRETS, name)
            found = _packed(secret, part)
            # When an answer is lost, the second try conflicts with what the first one wrote.
            if found == packed:
                return digest(packed)
            if digest(found) != replaces:
                raise self._overwritten()
            secret = secret or _new(name, self._labels[part], {"encoding": "gzip"})
            secret["data"] = (secret.get("data") or {}) | {_KEYS[part]: b64encode(packed).decode()}
            if self._client.put(SECRETS, secret):
                return digest(packed)
        raise storage_error(f"write the Secret {name}", "Something else keeps changing it")

    def _take(self, info: LockInfo) -> LockInfo | None:
        lease = self._client.get(LEASES, self._lease)
        if _holder(lease):
            return None
        lease = lease or _new(self._lease, self._labels[Part.STATE], {})
        lease["metadata"].setdefault("annotations", {})[_HOLDER] = info.encode().decode()
        lease.setdefault("spec", {})["holderIdentity"] = info.id
        return info if self._client.put(LEASES, lease) else None

    def holder(self) -> LockInfo | None:
        return _holder(self._client.get(LEASES, self._lease))

    def reclaim(self, dead: LockInfo) -> None:
        for _ in range(_TRIES):
            lease = self._client.get(LEASES, self._lease)
            if (holder := _holder(lease)) is None or holder.id != dead.id:
                return
            del lease["spec"]["holderIdentity"]
            lease["metadata"].get("annotations", {}).pop(_HOLDER, None)
            if self._client.put(LEASES, lease):
                return
        raise storage_error(f"release the Lease {self._lease}", "Something else keeps changing it")

    def close(self) -> None:
        self._client.close()


def _new(name: str, labels: dict[str, str], annotations: dict[str, str]) -> dict[str, Any]:
    return {"metadata": {"name": name, "labels": labels, "annotations": annotations}}


def _packed(secret: dict[str, Any], part: Part) -> bytes:
    return b64decode((secret.get("data") or {}).get(_KEYS[part]) or "")


def _holder(lease: dict[str, Any]) -> LockInfo | None:
    identity = lease.get("spec", {}).get("holderIdentity")
    if identity is None:
        return None
    info = LockInfo.decode(lease["metadata"].get("annotations", {}).get(_HOLDER, ""))
    return info if info and info.id == identity else LockInfo(identity or UNREADABLE.id)
