"""The four calls to the Kubernetes API that the backend makes, with failures as `StorageError`.

The official client is not used. It runs credential plugins with the process's environment, and
takes the cluster and the proxies from there too.
"""

from __future__ import annotations

import math
import time
from base64 import b64encode
from contextlib import suppress
from datetime import datetime
from subprocess import TimeoutExpired
from typing import Any
from urllib.parse import urlencode

import httpx
from msgspec import Struct, json, structs

from reconciler.state.backends.kubeconfig import ClusterAccess, ExecPlugin
from reconciler.state.backends.kubernetes_settings import KubernetesSettings, find_access
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.errors import AccessDeniedError, StorageError, storage_error
from reconciler.system import processes
from reconciler.system.http_calls import HttpCaller

SECRETS = "api/v1/namespaces/{}/secrets"
LEASES = "apis/coordination.k8s.io/v1/namespaces/{}/leases"
_EXPIRY_MARGIN_SECONDS = 30


class _PluginStatus(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _PluginOutput(Struct):
    status: _PluginStatus


class _Session(Struct, frozen=True):
    caller: HttpCaller
    headers: dict[str, str]
    expires_at: float


class KubernetesClient:
    def __init__(self, settings: KubernetesSettings, request: BackendRequest) -> None:
        self._settings, self._request = settings, request
        self.server = find_access(settings, request).server
        self._session: _Session | None = None

    def get(self, kind: str, name: str) -> dict[str, Any]:
        """Empty if there is no such object."""
        return self._call("GET", kind, f"/{name}", unless="NotFound") or {}

    def select(self, kind: str, **selectors: str) -> list[dict[str, Any]]:
        found = self._call("GET", kind, "?" + urlencode(selectors))
        return list(found.get("items") or ())

    def put(self, kind: str, manifest: dict[str, Any]) -> bool:
        """Creates or updates an object. False if someone else has done so since it was read."""
        metadata, body = manifest["metadata"], json.encode(manifest)
        if "resourceVersion" in metadata:
            return bool(self._call("PUT", kind, f"/{metadata['name']}", body, unless="Conflict"))
        return bool(self._call("POST", kind, "", body, unless="AlreadyExists"))

    def _call(self, method: str, kind: str, rest: str, body: bytes = b"", unless: str = "") -> Any:
        """Returns None if the API refuses for the reason `unless`."""
        path = kind.format(self._settings.namespace) + rest
        what = f"{'read' if method == 'GET' else 'write'} {self.server}/{path}"
        try:
            answer = self._send(method, path, body)
            if answer.status_code == 401:
                # Tokens in files are rotated, and those of plugins may not say when they expire.
                self.close()
                answer = self._send(method, path, body)
            if answer.is_success:
                return json.decode(answer.content, type=dict)
        except (OSError, ValueError) as cause:
            self.close()
            raise storage_error(what, cause) from None
        status: dict[str, Any] = {}
        with suppress(ValueError):
            status = json.decode(answer.content, type=dict)
        if status.get("reason") == unless:
            return None
        why = f"The server answered {answer.status_code}: "
        why += str(status.get("message") or answer.reason_phrase)
        raise storage_error(
            what, why, AccessDeniedError if answer.status_code == 403 else StorageError
        )

    def _send(self, method: str, path: str, body: bytes) -> httpx.Response:
        if self._session is None or time.time() > self._session.expires_at:
            self.close()
            self._session = self._sign_in()
        session = self._session
        return session.caller.call(method, f"{self.server}/{path}", session.headers, body)

    def _sign_in(self) -> _Session:
        request, expires_at = self._request, math.inf
        access = find_access(self._settings, request)
        if access.server != self.server:
            raise ValueError(f"The kubeconfig now names another cluster, {access.server}")
        token, tls = access.token, access.tls
        if access.plugin and not (token or access.username or tls.certificate):
            status = self._run(access.plugin, access)
            token = status.token
            tls = structs.replace(
                tls, certificate=status.client_certificate_data, key=status.client_key_data
            )
            if status.expiration_timestamp:
                expires_at = status.expiration_timestamp.timestamp() - _EXPIRY_MARGIN_SECONDS
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        elif access.username:
            secret = b64encode(f"{access.username}:{access.password}".encode()).decode()
            headers["Authorization"] = f"Basic {secret}"
        if access.impersonate:
            headers["Impersonate-User"] = access.impersonate
        environment = dict(request.environment)
        if access.proxy:
            environment |= {
                "HTTP_PROXY": access.proxy,
                "HTTPS_PROXY": access.proxy,
                "NO_PROXY": ",",
            }
        return _Session(HttpCaller(environment, request.timeout, tls=tls), headers, expires_at)

    def _run(self, plugin: ExecPlugin, access: ClusterAccess) -> _PluginStatus:
        spec: dict[str, Any] = {"interactive": False}
        if plugin.provide_cluster_info:
            authorities = b64encode(access.tls.authorities.encode()).decode()
            spec["cluster"] = {"server": access.server, "certificate-authority-data": authorities}
        info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
        request, what = self._request, f'The credential plugin "{plugin.command}"'
        environment = {
            **request.environment,
            **{each.name: each.value for each in plugin.env or ()},
            "KUBERNETES_EXEC_INFO": json.encode(info).decode(),
        }
        command = [plugin.command, *(plugin.args or ())]
        try:
            done = processes.run(command, environment, request.timeout, cwd=request.directory)
        except TimeoutExpired:
            raise ValueError(f"{what} did not end within {request.timeout:g} seconds") from None
        except OSError as cause:
            raise ValueError(f"{what} cannot be run: {cause.strerror}") from None
        if done.returncode:
            raise ValueError(f"{what} failed: {done.stderr.decode(errors='replace')[-500:]}")
        try:
            return json.decode(done.stdout, type=_PluginOutput).status
        except ValueError:
            raise ValueError(f"{what} printed no ExecCredential") from None

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.caller.close()
