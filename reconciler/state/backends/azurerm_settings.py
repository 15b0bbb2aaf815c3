"""The arguments of `backend "azurerm"`, and the container that they give access to."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import quote

from azure.core.credentials import AccessToken, AzureSasCredential
from azure.core.pipeline.transport import RequestsTransport
from azure.storage.blob import ContainerClient, CustomerProvidedEncryptionKey
from msgspec import Meta, Struct

from reconciler.state.backends.settings import BackendRequest, Text
from reconciler.system.azure import AZURE_VARIABLES, CLOUDS, AzureAuth, AzureLogin, decode_answer
from reconciler.system.http_calls import HttpCaller
from reconciler.system.limits import MAX_STATE_BYTES
from reconciler.system.sdk_session import sdk_session

_STORAGE_AUDIENCE = "https://storage.azure.com"
_API_VERSION = "2023-11-03"
"""The SDK's default is its newest, which regions and sovereign clouds may not have yet."""
_VARIABLES = AZURE_VARIABLES | {
    "access_key": ("ARM_ACCESS_KEY",),
    "sas_token": ("ARM_SAS_TOKEN",),
    "use_azuread_auth": ("ARM_USE_AZUREAD",),
    "snapshot": ("ARM_SNAPSHOT",),
    "timeout_seconds": ("ARM_TIMEOUT_SECONDS",),
    "customer_provided_key": ("ARM_CUSTOMER_PROVIDED_KEY",),
    # OpenTofu reads the misspelt name.
    "encryption_scope": ("ARM_ENCRYPTION_SCOPE", "ARM_ENCYRPTION_SCOPE"),
}


class AzureSettings(AzureAuth, kw_only=True):
    storage_account_name: Text
    container_name: Text
    key: Text
    resource_group_name: str = ""
    access_key: str = ""
    sas_token: str = ""
    use_azuread_auth: bool = False
    snapshot: bool = False
    timeout_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 0
    customer_provided_key: str = ""
    encryption_scope: str = ""


class _AccountKey(Struct):
    value: str


class _AccountKeys(Struct):
    keys: Annotated[list[_AccountKey], Meta(min_length=1)]


def read_settings(request: BackendRequest) -> AzureSettings:
    settings = request.decode(AzureSettings, _VARIABLES)
    has_access = settings.access_key or settings.sas_token or settings.use_azuread_auth
    problems = {
        '"storage_account_name" must be 3 to 24 lower-case letters and digits.': (
            not re.fullmatch(r"[a-z0-9]{3,24}", settings.storage_account_name)
        ),
        '"container_name" must be 3 to 63 lower-case letters, digits and single hyphens.': (
            not re.fullmatch(r"(?=.{3,63}\Z)[a-z0-9]+(-[a-z0-9]+)*", settings.container_name)
        ),
        '"environment" must be public, usgovernment or china.': (
            not settings.metadata_host and settings.environment not in CLOUDS
        ),
        'Set "use_azuread_auth", "access_key" or "sas_token", or else "resource_group_name" so '
        "that the account's key can be looked up.": not (
            has_access or settings.resource_group_name
        ),
        'Set only one of "customer_provided_key" and "encryption_scope".': (
            settings.customer_provided_key and settings.encryption_scope
        ),
        '"customer_provided_key" must be 32 bytes in base64.': settings.customer_provided_key
        and not re.fullmatch(r"[A-Za-z0-9+/]{43}=", settings.customer_provided_key),
    }
    request.check(problems)
    return settings


def encryption_arguments(settings: AzureSettings) -> dict[str, Any]:
    if key := settings.customer_provided_key:
        digest = b64encode(sha256(b64decode(key)).digest()).decode()
        return {"cpk": CustomerProvidedEncryptionKey(key, digest)}
    return {"encryption_scope": settings.encryption_scope} if settings.encryption_scope else {}


def open_container(settings: AzureSettings, request: BackendRequest, caller: HttpCaller) -> Any:
    login = AzureLogin(settings, request.environment, request.directory, caller)
    return ContainerClient(
        f"https://{settings.storage_account_name}.blob.{login.cloud.storage_suffix}",
        settings.container_name,
        _credential(settings, login, caller),
        api_version=_API_VERSION,
        transport=RequestsTransport(session=sdk_session(caller), session_owner=False),
        retry_total=0,
        max_single_get_size=MAX_STATE_BYTES,
        max_single_put_size=MAX_STATE_BYTES,
    )


def _credential(settings: AzureSettings, login: AzureLogin, caller: HttpCaller) -> Any:
    if settings.sas_token and not settings.access_key:
        return AzureSasCredential(settings.sas_token)
    if settings.use_azuread_auth and not settings.access_key:
        return _Tokens(login)
    key = settings.access_key or _look_up_key(settings, login, caller)
    return {"account_name": settings.storage_account_name, "account_key": key}


def _look_up_key(settings: AzureSettings, login: AzureLogin, caller: HttpCaller) -> str:
    url = (
        f"{login.cloud.resource_manager}/subscriptions/{quote(login.subscription())}"
        f"/resourceGroups/{quote(settings.resource_group_name)}/providers/Microsoft.Storage"
        f"/storageAccounts/{settings.storage_account_name}/listKeys?api-version=2023-01-01"
    )
    headers = {"Authorization": f"Bearer {login.token(login.cloud.audience).access_token}"}
    return decode_answer(caller.call("POST", url, headers), _AccountKeys).keys[0].value


class _Tokens:
    """A login as the credential that the SDK takes."""

    def __init__(self, login: AzureLogin) -> None:
        self._login = login

    def get_token(self, *_: str, **__: Any) -> AccessToken:
        token = self._login.token(_STORAGE_AUDIENCE)
        return AccessToken(token.access_token, int(token.expires_on))
