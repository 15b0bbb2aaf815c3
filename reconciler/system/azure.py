"""Microsoft Entra tokens, for the identity that one stack's settings and environment name.

The ways to sign in are tried in OpenTofu's order. Applications sign in through MSAL. Its managed
identities, like those of `azure-identity`, are configured by the process's environment, so that one
request is made here, and only with `use_msi`.

This module needs the extra `azurerm`, and is slow to import. Import it where it is used.
"""

from __future__ import annotations

import shutil
import time
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any, TypeVar

import httpx
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from msal import ConfidentialClientApplication
from msgspec import Struct, json

from reconciler.system import processes
from reconciler.system.files import resolve_path
from reconciler.system.http_calls import HttpCaller
from reconciler.system.sdk_session import sdk_session

AZURE_ERRORS = (OSError, ValueError)
"""What finding the cloud or getting a token may raise."""
_RENEW_SECONDS = 300
_CLI_TOKEN_SECONDS = 360
"""Older releases of `az` state no usable expiry, but renew a token that has less time left."""
_INSTANCE_METADATA = "http://169.254.169.254"
_UNSUPPORTED_IDENTITIES = {
    "IDENTITY_SERVER_THUMBPRINT": "Service Fabric",
    "IMDS_ENDPOINT": "Azure Arc",
}
"""By the variable that each service sets beside IDENTITY_ENDPOINT."""

_Shape = TypeVar("_Shape")


class AzureAuth(Struct, kw_only=True):
    """The arguments of a block that say who we are. The caller applies `AZURE_VARIABLES`."""

    environment: str = ""
    metadata_host: str = ""
    subscription_id: str = ""
    tenant_id: str = ""
    client_id: str = ""
    client_id_file_path: str = ""
    client_secret: str = ""
    client_secret_file_path: str = ""
    client_certificate: str = ""
    client_certificate_path: str = ""
    client_certificate_password: str = ""
    use_oidc: bool = False
    oidc_token: str = ""
    oidc_token_file_path: str = ""
    oidc_request_url: str = ""
    oidc_request_token: str = ""
    ado_service_connection_id: str = ""
    ado_pipeline_service_connection_id: str = ""
    """Terraform's name for the above."""
    use_msi: bool = False
    msi_endpoint: str = ""
    use_aks_workload_identity: bool = False
    use_cli: bool = True


AZURE_VARIABLES = {name: (f"ARM_{name.upper()}",) for name in AzureAuth.__struct_fields__} | {
    "oidc_token_file_path": ("ARM_OIDC_TOKEN_FILE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
    "oidc_request_url": (
        "ARM_OIDC_REQUEST_URL",
        "ACTIONS_ID_TOKEN_REQUEST_URL",
        "SYSTEM_OIDCREQUESTURI",
    ),
    "oidc_request_token": (
        "ARM_OIDC_REQUEST_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "SYSTEM_ACCESSTOKEN",
    ),
    "ado_service_connection_id": (
        "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
        "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
    ),
}


class AzureCloud(Struct, frozen=True):
    login: str
    resource_manager: str
    audience: str
    """Of tokens for the resource manager."""
    storage_suffix: str
    federation_audience: str = "api://AzureADTokenExchange"


_PUBLIC = AzureCloud(
    "https://login.microsoftonline.com",
    "https://management.azure.com",
    "https://management.core.windows.net/",
    "core.windows.net",
)
_GOVERNMENT = AzureCloud(
    "https://login.microsoftonline.us",
    "https://management.usgovcloudapi.net",
    "https://management.core.usgovcloudapi.net/",
    "core.usgovcloudapi.net",
    "api://AzureADTokenExchangeUSGov",
)
_CHINA = AzureCloud(
    "https://login.chinacloudapi.cn",
    "https://management.chinacloudapi.cn",
    "https://management.core.chinacloudapi.cn/",
    "core.chinacloudapi.cn",
    "api://AzureADTokenExchangeChina",
)
CLOUDS = {
    **dict.fromkeys(("", "public", "global", "canary"), _PUBLIC),
    **dict.fromkeys(("usgovernment", "usgovernmentl4", "usgovernmentl5", "dod"), _GOVERNMENT),
    "china": _CHINA,
}


class AzureToken(Struct, frozen=True):
    access_token: str
    expires_on: float


class _Authentication(Struct, rename="camel"):
    login_endpoint: str
    audiences: list[str]


class _CloudMetadata(Struct, rename="camel"):
    authentication: _Authentication
    resource_manager: str
    suffixes: dict[str, Any]


class AzureLogin:
    """Nothing is read or reached until it is used. Any method may raise `AZURE_ERRORS`."""

    def __init__(
        self, auth: AzureAuth, environment: Mapping[str, str], directory: Path, caller: HttpCaller
    ) -> None:
        self._auth, self._environment, self._directory = auth, environment, directory
        self._caller = caller
        self._tokens: dict[str, AzureToken] = {}

    @cached_property
    def cloud(self) -> AzureCloud:
        host = self._auth.metadata_host
        if not host:
            if self._auth.environment not in CLOUDS:
                raise ValueError(f'There is no Azure environment "{self._auth.environment}"')
            return CLOUDS[self._auth.environment]
        answer = self._caller.call(
            "GET", f"https://{host}/metadata/endpoints?api-version=2023-11-01"
        )
        found = decode_answer(answer, _CloudMetadata)
        login, storage = found.authentication, found.suffixes.get("storage")
        if not (login.audiences and storage):
            raise ValueError(f"{host} names no token audience or no storage suffix")
        manager = found.resource_manager.rstrip("/")
        return AzureCloud(login.login_endpoint.rstrip("/"), manager, login.audiences[0], storage)

    def token(self, resource: str) -> AzureToken:
        """`resource` is an audience such as `https://storage.azure.com`, without `/.default`."""
        found = self._tokens.get(resource)
        if found is None or found.expires_on - time.time() < _RENEW_SECONDS:
            found = self._tokens[resource] = self._method()(resource)
        return found

    def subscription(self) -> str:
        if self._auth.subscription_id:
            return self._auth.subscription_id
        if self._method() != self._by_cli:
            raise ValueError('Set "subscription_id", or ARM_SUBSCRIPTION_ID in the environment')
        return self._az("id", "account", "show")

    def _method(self) -> Callable[[str], AzureToken]:
        auth = self._auth
        has_client = bool(auth.tenant_id and (auth.client_id or auth.client_id_file_path))
        has_token = auth.oidc_token or auth.oidc_token_file_path
        if has_client and (auth.client_certificate or auth.client_certificate_path):
            return self._by_certificate
        if has_client and (auth.client_secret or auth.client_secret_file_path):
            return self._by_secret
        if has_client and auth.use_oidc and (has_token or auth.oidc_request_url):
            return self._by_oidc
        if auth.use_msi:
            return self._by_managed_identity
        if auth.use_aks_workload_identity:
            return self._by_workload_identity
        if auth.use_cli and shutil.which("az", path=self._environment.get("PATH", "")):
            return self._by_cli
        raise ValueError(
            'There are no Azure credentials. Set "tenant_id" and "client_id" with a secret, a '
            'certificate or "use_oidc" and a token; or "use_aks_workload_identity" or "use_msi"; '
            "or install `az` and sign in with it"
        )

    def _by_secret(self, resource: str) -> AzureToken:
        return self._as_application(resource, self._value("client_secret"))

    def _by_certificate(self, resource: str) -> AzureToken:
        auth = self._auth
        data = b64decode(auth.client_certificate) or self._read(auth.client_certificate_path)
        password = auth.client_certificate_password.encode() or None
        key, certificate, _ = pkcs12.load_key_and_certificates(data, password)
        if key is None or certificate is None:
            raise ValueError("The client certificate must be PKCS#12, with its private key")
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        thumbprint = certificate.fingerprint(hashes.SHA1()).hex()
        return self._as_application(resource, {"private_key": pem, "thumbprint": thumbprint})

    def _by_oidc(self, resource: str) -> AzureToken:
        return self._as_application(resource, {"client_assertion": lambda: self._oidc_token()})

    def _oidc_token(self) -> str:
        auth = self._auth
        connection = auth.ado_service_connection_id or auth.ado_pipeline_service_connection_id
        if not connection and (given := self._value("oidc_token")):
            return given
        url = httpx.URL(auth.oidc_request_url)
        if connection:
            method, field = "POST", "oidcToken"
            query = {"api-version": "7.1", "serviceConnectionId": connection}
        else:
            method, field = "GET", "value"
            query = {"audience": url.params.get("audience") or self.cloud.federation_audience}
        headers = {
            "Authorization": f"Bearer {auth.oidc_request_token}",
            "Content-Type": "application/json",
        }
        answer = self._caller.call(method, str(url.copy_merge_params(query)), headers)
        return str(decode_answer(answer, dict).get(field, ""))

    def _by_workload_identity(self, resource: str) -> AzureToken:
        """AKS puts these variables and the token's file into the pod."""
        variable = self._environment.get
        client = variable("AZURE_CLIENT_ID") or self._value("client_id")
        tenant = variable("AZURE_TENANT_ID") or self._auth.tenant_id
        if not (client and tenant and (path := variable("AZURE_FEDERATED_TOKEN_FILE"))):
            raise ValueError(
                '"use_aks_workload_identity" needs AZURE_CLIENT_ID, AZURE_TENANT_ID and '
                "AZURE_FEDERATED_TOKEN_FILE in the stack's environment"
            )
        assertion = {"client_assertion": lambda: self._read(path).decode().strip()}
        return self._as_application(resource, assertion, client, tenant)

    def _as_application(
        self, resource: str, credential: object, client: str = "", tenant: str = ""
    ) -> AzureToken:
        try:
            answer = ConfidentialClientApplication(
                client or self._value("client_id"),
                credential,
                authority=f"{self.cloud.login}/{tenant or self._auth.tenant_id}",
                http_client=sdk_session(self._caller),
                # These two would otherwise send requests to hosts that the stack does not name.
                azure_region=False,
                instance_discovery=False,
            ).acquire_token_for_client([f"{resource}/.default"])
        except RuntimeError as cause:
            raise ValueError(f"Microsoft Entra gave no token: {cause}") from None
        if "access_token" not in answer:
            why = str(answer.get("error_description") or answer.get("error")).splitlines()[0]
            raise ValueError(f"Microsoft Entra gave no token: {why}")
        return AzureToken(answer["access_token"], time.time() + int(answer.get("expires_in", 0)))

    def _by_managed_identity(self, resource: str) -> AzureToken:
        variable = self._environment.get
        for name, service in _UNSUPPORTED_IDENTITIES.items():
            if variable("IDENTITY_ENDPOINT") and variable(name):
                raise ValueError(
                    f"{name} is set, and the managed identities of {service} are not supported. "
                    'Sign in with a secret, a certificate or OIDC in place of "use_msi"'
                )
        if (url := variable("IDENTITY_ENDPOINT")) and (secret := variable("IDENTITY_HEADER")):
            version, headers = "2019-08-01", {"X-IDENTITY-HEADER": secret}
        else:
            host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST") or _INSTANCE_METADATA
            usual = f"{host.rstrip('/')}/metadata/identity/oauth2/token"
            url = variable("MSI_ENDPOINT") or self._auth.msi_endpoint or usual
            version, headers = "2018-02-01", {"Metadata": "true"}
        query = {"api-version": version, "resource": resource}
        if client := self._value("client_id"):
            query["client_id"] = client
        # No proxy can reach a metadata server.
        with closing(HttpCaller({}, self._caller.timeout)) as caller:
            answer = caller.call("GET", f"{url}?{httpx.QueryParams(query)}", headers)
        return decode_answer(answer, AzureToken)

    def _by_cli(self, resource: str) -> AzureToken:
        auth, arguments = self._auth, ["account", "get-access-token", "--resource", resource]
        if auth.subscription_id:
            arguments += ["--subscription", auth.subscription_id]
        elif auth.tenant_id:
            arguments += ["--tenant", auth.tenant_id]
        return AzureToken(self._az("accessToken", *arguments), time.time() + _CLI_TOKEN_SECONDS)

    def _az(self, field: str, *arguments: str) -> str:
        command, timeout = ["az", *arguments, "--output", "json"], self._caller.timeout
        try:
            done = processes.run(command, self._environment, timeout, cwd=self._directory)
        except TimeoutExpired:
            raise ValueError(f"`az` did not end within {timeout:g} seconds") from None
        if done.returncode:
            raise ValueError(f"`az` failed: {done.stderr.decode(errors='replace').strip()}")
        return str(json.decode(done.stdout, type=dict).get(field, ""))

    def _value(self, name: str) -> str:
        """Reads an argument, or its file, which may be renewed at any time."""
        given, path = getattr(self._auth, name), getattr(self._auth, f"{name}_file_path")
        stored = self._read(path).decode().strip() if path else ""
        if given and stored and given.strip() != stored:
            raise ValueError(f'"{name}" differs from the content of "{name}_file_path"')
        return stored or str(given)

    def _read(self, name: str) -> bytes:
        path = resolve_path(name, self._directory, self._environment)
        try:
            return path.read_bytes()
        except OSError as cause:
            raise ValueError(f"Cannot read {path}: {cause.strerror}") from None


def decode_answer(answer: httpx.Response, shape: type[_Shape]) -> _Shape:
    """Raises ValueError for a failure, with the reason that Azure's JSON gives."""
    host = answer.url.host
    if not answer.is_success:
        is_json = "json" in answer.headers.get("Content-Type", "")
        match json.decode(answer.content) if is_json and answer.content else None:
            case {"error": {"message": str(why)}} | {"error_description": str(why)}:
                raise ValueError(f"{host} answered {answer.status_code}: {why}")
        raise ValueError(f"{host} answered {answer.status_code} {answer.reason_phrase}")
    try:
        return json.decode(answer.content, type=shape, strict=False)
    except ValueError as cause:
        raise ValueError(f"Cannot read the answer of {host}: {cause}") from None
